"""The queue holds what this person may decide, and nothing else."""

import pytest

import sayso
from bench.inbox import command
from sayso.approvals import queue
from sayso.identity import credentials
from sayso.queries.review import operation_page
from tests.support.bank import DAY, HOUR
from tests.support.gates import sql


def use(rig, use_case, argument, name="fay", tenant=None):
    token = rig.token(name, tenant)

    async def work(engine):
        who = await engine.store.read(lambda tx: credentials.authenticate(tx, token, "access"))
        return await use_case(engine, who, argument)

    return rig.gates[-1]._block(work)


def waiting(rig, name="fay", tenant=None, **wanted):
    found = use(rig, queue.waiting, queue.Wanted(**wanted), name, tenant)
    return [each.operation.id for each in found.items]


def test_it_lists_what_the_engine_would_let_them_approve(rig):
    rig.start(policy={"quorum": 2})
    plain, ivys, half, gone = rig.pay(150), rig.pay(151, by="ivys-agent"), *map(rig.pay, (152, 153))
    rig.approve(half)
    rig["finn"].reject(gone.id, gone.digest)
    assert waiting(rig, "finn") == [plain.id, ivys.id, half.id]
    assert waiting(rig) == [plain.id, ivys.id]
    for name in ("ivy", "olga", "admin", "investigator", "nobody"):
        decidable = rig[name].operations(decidable=True).items
        assert waiting(rig, name) == [each.id for each in reversed(decidable)]
    assert waiting(rig, "fay", "acme") == []
    approved = use(rig, queue.waiting, queue.Wanted()).approved
    assert [each.operation.id for each in approved] == [half.id]
    assert use(rig, queue.waiting, queue.Wanted(), "fay", "acme").approved == []
    rig["fay"].withdraw(half.id)
    assert half.id in waiting(rig)
    rig.pass_time(2 * DAY)
    assert (waiting(rig), sql(rig.database, "SELECT * FROM queue")) == ([], [])


def test_an_initiator_sees_what_waits_for_them_alone(rig):
    rig.start(policy={"reviewers": "initiator"})
    op = rig.pay(150, by="ivys-agent")
    assert (waiting(rig, "ivy"), waiting(rig)) == ([op.id], [])


@pytest.mark.both_databases
def test_search_and_filters_take_text_as_text(rig):
    rig.start()
    old = rig.pay(150, memo="x" * 5000 + " Straße 100%")
    rig.pass_time(DAY - HOUR / 2)
    new = rig.pay(151, memo="1000 it's")
    searches = {"STRASSE": [old.id], "100%": [old.id], "it's 151": [new.id], new.id: [new.id]}
    searches |= {"1_0": [], "\x00": [], "!": [], "pay": [old.id, new.id]}
    assert {search: waiting(rig, search=search) for search in searches} == searches
    assert waiting(rig, within_seconds=HOUR) == [old.id]
    assert (waiting(rig, tool="pay"), waiting(rig, tool="holder")) == ([old.id, new.id], [])
    for wanted in ({"cursor": "nan~x"}, {"cursor": "x"}, {"search": "x" * 201}):
        with pytest.raises(sayso.InvalidInput):
            waiting(rig, **wanted)


def test_paging_misses_nothing_even_past_a_stretch_that_is_not_theirs(rig, monkeypatch):
    monkeypatch.setattr(queue, "PAGE_SIZE", 2)
    monkeypatch.setattr(queue, "_MOST_SCANNED", 3)
    rig.start(policy={"quorum": 2})
    ops = [rig.pay(amount) for amount in range(150, 159)]
    for op in ops[:4]:
        rig.approve(op)
    pages, cursor = [], ""
    while cursor is not None:
        found = use(rig, queue.waiting, queue.Wanted(cursor=cursor))
        pages.append([each.operation.id for each in found.items])
        cursor = found.next
    assert pages == [[], [ops[4].id, ops[5].id], [ops[6].id, ops[7].id], [ops[8].id]]


def test_similar_operations_are_only_those_that_the_reader_may_see(rig):
    rig.start()
    sent, elsewhere = rig.pay(40, wait=60), rig.pay(150, "b")
    op = rig.pay(160, by="ivys-agent")
    similar = use(rig, operation_page.of, op.id).similar
    assert [each.operation.id for each in similar] == [sent.id, elsewhere.id]
    assert use(rig, operation_page.of, op.id, "ivys-agent").similar == []


@pytest.mark.slow
def test_the_benchmark_runs(capsys):
    assert command.main(["--few", "35", "--many", "40", "--rounds", "1"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 2 + len(command.VIEWS)
