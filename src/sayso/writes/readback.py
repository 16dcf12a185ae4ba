"""Ask the source what it has saved: the record before a write, and the effect after it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sayso.kernel import evidence
from sayso.kernel.evidence import Comparison, Effect, Expected
from sayso.kernel.judge import Look
from sayso.kernel.model.operations import Baseline, Reading, Send
from sayso.kernel.model.proposals import Content, Snapshot
from sayso.node.runtime import Engine, log
from sayso.tools.context import Context
from sayso.tools.declaration import Declaration
from sayso.tools.functions import to_json
from sayso.tools.readbacks import MOST_EFFECTS, Unlisted, Unusable
from sayso.tools.records import Record
from sayso.tools.upstream import Drifted
from sayso.values import amounts, intents, spelling
from sayso.values.documents import Document, key, storable
from sayso.writes import given, tool_code

_FOREIGN = (
    "%s returned a record whose `tenant` is not %s, so it counts as missing. That field names the"
    " organisation that owns the record. If yours means something else, rename it."
)

_MOST_NEW_ITEMS = 25  # that are read one by one, in search of a write whose reply was lost


async def before(engine: Engine, tool: Declaration, content: Content, started_at: float) -> Reading:
    """The target record, and the effects that are already there where those are needed."""
    reading = Reading(started_at)
    try:
        if tool.upstream:
            await tool.upstream.check(tool.name, afresh=tool.is_write)
        if tool.loader:
            reading = await _record(engine, tool, content, started_at)
        if tool.readback and tool.readback.reads_before and not reading.missing:
            reading = await _with_baseline(engine, tool, content, reading)
    except tool_code.FAULTS as error:
        drifted = isinstance(error, Drifted)
        return replace(reading, failure=tool_code.describe(error), drifted=drifted)
    return reading


async def record_after(engine: Engine, content: Content, look: Look) -> Snapshot | None:
    """The record as this write has just left it. None if the write does not show yet."""
    has_landed = look.shown is None or look.shown.verdict in ("present", "pending")
    with suppress(*tool_code.FAULTS):
        if has_landed:
            return (await _record(engine, engine.tools[content.tool], content, 0.0)).snapshot
    return None


def _tenant_of(engine: Engine, record: Record) -> str:
    return engine.home if record.tenant is None else record.tenant


async def _record(
    engine: Engine, tool: Declaration, content: Content, started_at: float
) -> Reading:
    assert tool.loader
    context = Context(tenant=content.tenant, initiator=content.initiator, caller=content.caller)
    values = tool.arguments.values(content.arguments, content.currency)
    record = await tool_code.invoke(engine, tool, tool.loader.function, context, values)
    if record is not None and not isinstance(record, tool.loader.model):
        raise Unusable(f"{tool.loader.name} did not return a {tool.loader.model.__name__}")
    is_foreign = record is not None and _tenant_of(engine, record) != content.tenant
    if is_foreign and engine.development:  # the caller must not hear this, so only the log says it
        log.warning(_FOREIGN, tool.loader.name, content.tenant)
    if record is None or is_foreign:
        removes = bool(tool.readback and tool.readback.shape == "removes")
        return Reading(started_at, missing=True, nothing_to_remove=removes)
    try:
        snapshot = tool.loader.snapshot(record)
    except ValueError:
        raise Unusable("the record is larger than 1 MiB, or has no JSON form") from None
    # A record that states its own id is found under that spelling alone.
    for name in tool.loader.function.names:
        if name in snapshot.fields and str(snapshot.fields[name]) != str(content.arguments[name]):
            return Reading(started_at, missing=True)
    if tool.enforces_version and record.version is None:
        raise Unusable("the record has no version, and the tool declares that one is enforced")
    test = tool.is_set
    undone = bool(test and not test.call(**test.keywords(context, values | {"record": record})))
    return Reading(started_at, snapshot, undone)


async def _with_baseline(
    engine: Engine, tool: Declaration, content: Content, reading: Reading
) -> Reading:
    assert tool.readback
    reader = engine.policy.tools[tool.name].verifier or content.caller
    if (shown := await _listed(engine, tool, content, reader)) is None:
        return reading
    wanted, values = expected(tool, content), tool.comparable(content)
    only_adds = tool.readback.shape == "adds" or tool.moves_money(content)
    # Payment 7 of order 7 is a payment. Any other item with the call's own id is the record.
    baseline = evidence.baseline(shown, wanted, () if only_adds else intents.ids(values, ()))
    if tool.readback.shape == "adds":
        baseline = dict.fromkeys(baseline, "old")
    if tool.readback.is_state:
        if tool.readback.only_given:
            baseline = given.doubted(baseline, shown, tool, content)
        is_gone = {"set", "alike"}.isdisjoint(baseline.values())
        return replace(reading, baseline=baseline, undone=is_gone or reading.undone)
    standing = (each for each in shown if each.status != "failed" and not each.operation_id)
    is_there = only_adds and any(not wanted.differences(each) for each in standing)
    return replace(reading, baseline=baseline, already_there=is_there)


def expected(tool: Declaration, content: Content) -> Expected:
    assert tool.readback
    if tool.readback.only_given:
        return given.expected(tool, content)
    proposed = tool.comparable(content)
    sent = tool.arguments.as_sent(proposed)
    # A default that was not sent promises nothing, unless there is nothing else to go by.
    names = [name for name in tool.readback.confirms if name in sent or name not in proposed]
    values = {name: sent.get(name) for name in names}
    if not (values or tool.readback.shows):
        values = {name: proposed.get(name) for name in tool.readback.confirms}
    if tool.readback.shape == "sets":
        # An optional argument that was left out leaves its field alone, unless all of them were.
        always = tool.arguments_always_there | (tool.arguments.nullable & sent.keys())
        stated = {n: v for n, v in values.items() if v is not None or n in always}
        values = stated if stated or tool.readback.shows else values
    return Expected({**values, **tool.readback.shows}, content.currency, tool.readback.is_state)


async def find(
    engine: Engine,
    tool: Declaration,
    content: Content,
    sends: Sequence[Send],
    known: list[Document] | None = None,
) -> Comparison:
    """What the source shows of these sends. `known` is what an earlier reading found of them."""
    reader = sends[-1].authority["reader"]
    if not (tool.readback and tool.readback.by_id):
        return await find_as(engine, tool, content, reader, sends[0].baseline, known)
    try:
        return await _find_by_id(engine, tool, content, sends, known)
    except tool_code.FAULTS as error:
        return Comparison("unreadable", tool_code.describe(error))


async def _find_by_id(
    engine: Engine,
    tool: Declaration,
    content: Content,
    sends: Sequence[Send],
    known: list[Document] | None,
) -> Comparison:
    """It reads the item that the reply named, or else each that is new in the list."""
    reader, before, wanted = (
        sends[-1].authority["reader"],
        sends[0].baseline,
        expected(tool, content),
    )
    named = {each.item_id for each in sends if each.item_id} or {it["id"] for it in known or ()}
    ids = sorted(named)
    if not named:
        can_compare = before is not None and wanted.values
        listed = await _listed(engine, tool, content, reader) if can_compare else None
        if listed is None:
            # After a yes, "absent" would mean that the source contradicts it.
            was_taken = any(each.outcome == "acknowledged" for each in sends)
            detail = "no reply gave its id, and no list could be compared"
            return Comparison("unreadable" if was_taken else "absent", detail)
        new = [each for each in listed if each.id not in (before or ())]
        if len(new) > _MOST_NEW_ITEMS:
            new = [each for each in new if not wanted.differences(each)][:_MOST_NEW_ITEMS]
        ids = [str(each.id) for each in new]
    shown: list[Effect] = []
    for item_id in ids:
        shown += await _listed(engine, tool, content, reader, item_id=item_id) or ()
    if named:
        shown = [replace(each, operation_id=content.operation) for each in shown]
    found = evidence.compare(shown, content.operation, wanted, {})
    # A source may answer with an item that it had already, whether or not it did anything to it.
    is_old = found.verdict == "present" and not known and not named.isdisjoint(before or ())
    return found._replace(basis="respelt" if is_old else "new_item") if shown else found


async def find_as(
    engine: Engine,
    tool: Declaration,
    content: Content,
    reader: str,
    baseline: Baseline | None,
    known: list[Document] | None = None,
) -> Comparison:
    try:
        shown = await effects(engine, tool, content, reader)
        if known:
            # What is new since then and bears no operation id may be a later operation's.
            ids = [each["id"] for each in known]
            shown = [each for each in shown if each.operation_id or each.id in ids]
        if baseline is None and tool.readback and tool.readback.is_state:
            baseline = {}  # a state counts whoever set it, also where none was read before the send
        wanted = expected(tool, content)
        found = evidence.compare(shown, content.operation, wanted, baseline)
        # With nothing to compare, a new item may be anybody's.
        is_anybodys = found.basis == "new_item" and not wanted.values
        only_given = tool.readback and tool.readback.only_given
        return found._replace(basis="respelt") if is_anybodys and only_given else found
    except tool_code.FAULTS as error:
        return Comparison("unreadable", tool_code.describe(error))


async def effects(
    engine: Engine, tool: Declaration, content: Content, reader: str, *, of_all: bool = False
) -> list[Effect]:
    """Those of this operation and those of none. With `of_all`, other operations' too."""
    return await _listed(engine, tool, content, reader, of_all=of_all) or []


async def _listed(
    engine: Engine,
    tool: Declaration,
    content: Content,
    reader: str,
    *,
    of_all: bool = False,
    item_id: str | None = None,
) -> list[Effect] | None:
    """None where only an id can find an item. With `item_id`, that item alone."""
    assert tool.readback
    values, read = (
        tool.arguments.values(content.arguments, content.currency),
        tool.readback.function,
    )
    if item_id and tool.readback.by_id:
        values, read = values | {"ctx.item_id": item_id}, tool.readback.by_id
    try:
        found = await tool_code.invoke(
            engine, tool, read, tool_code.attempt_of(content, reader), values
        )
    except Unlisted:
        return None
    # None is what a forgotten `return` gives, so it must not count as "nothing happened".
    if not isinstance(found, list | tuple) or not all(isinstance(e, Effect) for e in found):
        raise Unusable("it did not return a list of sayso.Effect")
    if len(found) > MOST_EFFECTS:
        raise Unusable(f"it returned more than {MOST_EFFECTS} effects")
    if any(effect.status not in ("applied", "pending", "failed") for effect in found):
        raise Unusable("an effect's status must be applied, pending or failed")
    wanted = (e for e in found if of_all or (e.operation_id or None) in (None, content.operation))
    plain = [_plain(each) for each in wanted]
    has_status = any(not each.values.keys().isdisjoint(evidence.STATUS_FIELDS) for each in plain)
    if has_status and _status_is_the_sources(tool, content):
        plain = [evidence.with_own_status(each) for each in plain]
    return _with_ids(plain, tool) if tool.readback.reads_before else plain


def _status_is_the_sources(tool: Declaration, content: Content) -> bool:
    """Where the call itself says what the status should be, that is a value like any other."""
    assert tool.readback
    is_stated = not {*tool.arguments.names, *tool.readback.shows}.isdisjoint(evidence.STATUS_FIELDS)
    return not (is_stated or tool.readback.is_state) and tool.moves_money(content)


def _plain(effect: Effect) -> Effect:
    values = to_json(dict(effect.values))
    for value in effect.values.values():
        if isinstance(value, amounts.Amount) and value.currency:
            values.setdefault("currency", value.currency)
    identifier = None if effect.id is None else storable(str(effect.id))
    return Effect(
        values,
        operation_id=effect.operation_id or None,
        id=identifier,
        status=effect.status,
        is_current=effect.is_current,
    )


def _with_ids(shown: list[Effect], tool: Declaration) -> list[Effect]:
    """An item without an id is known by its values, and by how many like it came before."""
    assert tool.readback
    names, counts = (*tool.readback.confirms, *tool.readback.shows), Counter[str]()
    # A record's new spelling is a change. A listed item that the source respells is not a new one.
    reading = spelling.exact if tool.readback.is_state else spelling.loose

    def named(effect: Effect) -> Effect:
        if effect.id is not None or effect.operation_id:
            return effect
        values = key([reading(effect.values.get(name)) for name in names])[:12]
        counts[values] += 1
        return replace(effect, id=f"{values}-{counts[values]}")

    return [named(each) for each in shown]
