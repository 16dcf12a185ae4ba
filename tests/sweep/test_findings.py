"""Who may sweep and explain, how long a finding lasts, and what a period comes to."""

from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

import pytest

import sayso
from sayso.audit import retention
from sayso.kernel.model.operations import FOREVER
from sayso.statements import sources
from sayso.statements.period import Period
from sayso.statements.sums import Total
from sayso.sweep import findings_sql, lists
from sayso.values.moments import utc
from tests.support.bank import DAY, HOUR
from tests.support.gates import contents
from tests.support.sweeps import now, outcome


def planted(rig, **more):
    rig.start()
    rig.bank.enter("a-secret-account", "9.00", **more)
    return rig.sweep().unexplained[0]


@pytest.mark.parametrize("who", ["agent", "fay", "admin", "nobody"])
def test_only_investigators_and_the_owner_may_sweep_or_see_findings(rig, who):
    rig.start()
    swept = rig.sweep(by="owner")
    for tool in ("pay", "holder", "no-such"):
        with pytest.raises(sayso.Forbidden):
            rig[who].sweep(tool)
        with pytest.raises(sayso.Forbidden):
            rig[who].findings(tool)
    with pytest.raises(sayso.NotFound):
        rig[who].get_sweep(swept.id)


@pytest.mark.parametrize(
    ("tool", "period", "problem"),
    [
        ("pya", {}, "no tool is named"),
        ("holder", {}, "has no listing"),
        ("pay", {"since": "yesterday"}, "since: must be a day or a time"),
        ("pay", {"since": "2020-02-01", "until": "2020-01-01"}, "must be later"),
    ],
)
def test_a_sweep_that_cannot_be_made_says_why(rig, tool, period, problem):
    rig.start()
    with pytest.raises(sayso.InvalidInput, match=problem):
        rig.sweep(tool, **period)


@pytest.mark.both_databases
def test_an_explanation_is_on_record_and_lasts_until_the_item_changes(rig):
    found = planted(rig)
    with pytest.raises(sayso.Forbidden):
        rig["investigator"].explain("pay", found.id, comment="Fine")
    with pytest.raises(sayso.Conflict):
        rig["owner"].explain("pay", [found.id, "finding_other"], comment="Both")
    rig["owner"].explain("pay", found.id, comment="Ann paid it at the till")
    swept = rig.sweep()
    assert (swept.clean, swept.explained) == (True, 1)
    (kept,) = rig["investigator"].findings("pay", explained=True).items
    assert (kept.explained_by, kept.explanation) == ("owner", "Ann paid it at the till")
    (entry,) = [it for it in rig["investigator"].audit().items if it.event == "explained"]
    assert (entry.actor, entry.detail["findings"]) == ("owner", [found.id])
    rig.bank.entries[0]["amount"] = "9000.00"
    assert outcome(rig.sweep()) == (0, {"unexplained": ["e1"]})


def test_what_came_before_the_gate_is_explained_at_once(rig):
    planted(rig, made_at=now() - 9 * DAY)
    rig.bank.enter("a", "1.00", made_at=now() - 8 * DAY), rig.bank.enter("a", "1.00")
    rig.sweep()
    assert rig["owner"].explain("pay", before=utc(now() - DAY), comment="Old").explained == 2
    assert rig.open_findings() == [("unexplained", "e3")]


def test_deleting_an_item_does_not_close_its_finding_but_a_write_that_is_back_does(rig):
    planted(rig)
    rig.pay(40)
    real, rig.bank.entries = rig.bank.entries[1], []
    assert outcome(rig.sweep()) == (0, {"missing": ["e2"]})
    rig.bank.entries.append(real)
    assert outcome(rig.sweep()) == (1, {})
    (left,) = rig["owner"].findings("pay").items
    assert (left.item_id, bool(left.gone_at)) == ("e1", True)
    rig.bank.entries.clear()
    assert outcome(rig.sweep()) == (0, {"missing": ["e2"]})


@pytest.mark.both_databases
def test_findings_come_in_pages_also_if_they_have_the_same_time(rig):
    rig.start()
    moment = now()
    for _ in range(5):
        rig.bank.enter("a", "1.00", made_at=moment)
    rig.sweep()
    first = rig["owner"].findings("pay", limit=3)
    rest = rig["owner"].findings("pay", cursor=first.next)
    assert sorted(it.item_id for it in first.items + rest.items) == ["e1", "e2", "e3", "e4", "e5"]


@pytest.mark.both_databases
def test_retention_erases_a_finding_once_it_is_explained(rig):
    def erased():
        rig.pass_time(2 * HOUR), rig.swept()
        rig.gates[-1]._block(lambda engine: retention.erase_some(engine, HOUR))
        rig.sweep()
        return "a-secret" not in str(contents(rig.database))

    found = planted(rig)
    assert not erased()
    rig["owner"].explain("pay", found.id, comment="a-secret reason")
    assert erased()
    assert rig.open_findings() == []


@pytest.mark.both_databases
def test_a_finding_that_is_back_after_its_erasure_has_its_values_and_is_erased_again(rig):
    def erase():
        closed_before = partial(findings_sql.erase_some, closed_before=FOREVER, most=10)
        rig.gates[-1]._block(lambda engine: engine.store.write(closed_before))

    rig.start()
    rig.pay(40)
    real = rig.bank.entries.pop()
    (first,) = rig.sweep().missing
    rig.bank.entries.append(real)
    assert outcome(rig.sweep()) == (1, {})
    erase()
    rig.bank.entries.clear()
    (again,) = rig.sweep().missing
    assert (again.id, again.values) == (first.id, first.values)
    rig["owner"].explain("pay", again.id, comment="a-secret reason")
    erase()
    assert "a-secret" not in str(contents(rig.database))


@pytest.mark.both_databases
def test_a_period_has_its_sums_and_its_findings(rig):
    def read(engine):
        period = Period(engine.home, since, until, ZoneInfo("UTC"), is_cut_short=False)
        return sources.read(engine, period, lists.find(engine, "pay"))

    rig.start(lists={"staff": "ann"})
    since = now()
    rig.pay(10), rig.pay(20, "b"), rig.pay(30, "c")
    rig.sweep()
    rig.bank.entries[1]["amount"] = "21.00"
    del rig.bank.entries[2]
    rig.bank.enter("a", "5.00", currency="eur"), rig.bank.enter("a", "0.50", made_by="ann")
    until = now()
    rig["owner"].explain("pay", rig.sweep().altered[0].id, comment="A fee")
    period = rig.gates[-1]._block(read)
    assert period.in_source == Total(4, {"USD": Decimal("31.50"), "EUR": Decimal(5)})
    assert period.through_gate == Total(3, {"USD": Decimal(60)})
    assert period.by_staff == Total(1, {"USD": Decimal("0.50")})
    kinds = {each.kind: each.explanation for each in period.shown.findings}
    assert kinds == {"unexplained": None, "missing": None, "altered": "A fee"}
