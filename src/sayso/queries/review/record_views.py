"""A record as reviewers see it, with the currency of each amount where that is known."""

from sayso.kernel.model.proposals import Snapshot
from sayso.node.runtime import Engine
from sayso.queries.views import shown
from sayso.tools.records import schema_of
from sayso.values import currencies
from sayso.values.money import Money
from sayso.wire import replies


def of(engine: Engine, tool: str, record: Snapshot) -> replies.RecordView:
    return shown(replies.RecordView, record, currencies=currencies_of(engine, tool, record))


def currencies_of(engine: Engine, tool: str, record: Snapshot) -> dict[str, str]:
    """By field. A currency that a caller chose says nothing of the record, so it is not used."""
    declared = engine.tools.get(tool)
    if not (declared and (loader := declared.loader)):
        return {}
    # A tool that takes no amount has no currency, but another on the same record may.
    sources = {it.currency for it in engine.tools.values() if it.loader == loader and it.currency}
    found = {
        str(record.fields.get(each.removeprefix("record."), each)).upper()
        for each in sources
        if not each.startswith("arguments.")
    }
    if "currency" in record.fields:
        found = {str(record.fields["currency"]).upper()}
    if len(found) != 1 or (code := found.pop()) not in currencies.PLACES:
        return {}
    return dict.fromkeys(Money(schema_of(loader.model)).plain, code)
