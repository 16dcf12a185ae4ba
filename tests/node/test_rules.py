"""Nodes whose policy or builds differ."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import sayso
from sayso.node import cluster
from sayso.writes import claim
from tests.support.bank import HOUR, code_of, why
from tests.support.gates import engine_of, served, sql
from tests.support.programs import eventually

pytestmark = pytest.mark.both_databases

STRICT = {"review": "always"}
PAYMENT = {"account_id": "a", "amount": 40}
CHANGES = {
    "policy": {"policy": STRICT},
    "build": {"code": ["2"]},
    "release": {"config": {"release": "2"}},
}


def not_ready(gate):
    return gate._block(cluster.why_not_ready)


def pay_at(rig, gate, **arguments):
    return gate.client(rig.token("agent")).call("pay", PAYMENT | arguments, wait=0)


@pytest.mark.parametrize("change", CHANGES)
def test_an_old_node_stores_and_sends_nothing_and_says_so(rig, bank, change, caplog):
    old, new = rig.start(), rig.start(beside=True, **CHANGES[change])
    assert code_of(sayso.Unavailable, pay_at, rig, old) == "stale_rules"
    assert (bank.requests, sql(rig.database, "SELECT id FROM operations")) == ([], [])
    assert ("policy" if change == "policy" else "builds") in not_ready(old)
    assert not_ready(new) is None
    eventually(lambda: "Until then it sends no write" in caplog.text)


def test_rules_that_change_while_the_record_is_read_stop_the_claim(rig, bank):
    old, reading, go = rig.start(), threading.Event(), threading.Event()
    rig.token("agent")
    bank.on_read = lambda: (reading.set(), go.wait(60))
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(pay_at, rig, old)
        assert reading.wait(60)
        rig.start(beside=True, policy=STRICT)
        go.set()
        assert (code_of(sayso.Unavailable, call.result), bank.requests) == ("stale_rules", [])


def test_an_old_node_still_shows_rejects_and_halts_and_takes_no_approval(rig, bank):
    old = rig.start()
    op = rig.pay(150)
    rig.start(beside=True, policy={"quorum": 2})
    fay, admin = (old.client(rig.token(name)) for name in ("fay", "admin"))
    assert code_of(sayso.Unavailable, fay.approve, op.id, op.digest) == "stale_rules"
    assert why(fay.reject(op.id, fay.review(op.id).operation.digest)) == ("refused", "rejected")
    admin.halt("Look first")
    assert why(rig.pay()) == ("held", "halted")


def test_an_old_node_finishes_the_write_that_it_had_claimed(rig, bank):
    rig.start()
    op, go = rig.stall()
    rig.start(beside=True, code=["2"])
    go.set()
    assert (rig.reaches(op, "succeeded").id, len(bank.requests)) == (op.id, 1)


def test_two_builds_do_not_propose_each_others_work_again(rig, bank):
    old = rig.start()
    halt = rig["admin"].halt("Upgrading")
    op = rig.pay()
    new = rig.start(beside=True, code=["2"])
    with rig.frozen(new):
        sql(rig.database, "UPDATE operations SET due_at = 1")
        reads = bank.reads
        rig.gates.reverse()
        rig.pass_time(HOUR, settle=False)
        rig["admin"].resume(halt.id)
        eventually(lambda: old._running[2]._stale_because)
        assert (bank.reads, bank.requests) == (reads, [])
    rig.reaches(op, "succeeded")
    assert sql(rig.database, "SELECT proposal_number FROM operations") == [(2,)]


def test_an_old_node_that_is_restarted_does_not_bring_its_rules_back(rig, bank):
    rig.start()
    new = rig.start(policy=STRICT)
    old = rig.start(beside=True)
    assert code_of(sayso.Unavailable, pay_at, rig, old) == "stale_rules"
    assert (pay_at(rig, new).state, bank.requests) == ("pending", [])


def test_a_reload_goes_back_on_purpose(rig, bank):
    old, new = rig.start(), rig.start(beside=True, policy=STRICT)
    old.reload()
    rig.reaches(pay_at(rig, old), "succeeded")
    assert code_of(sayso.Unavailable, pay_at, rig, new, amount=41) == "stale_rules"
    events = sql(rig.database, "SELECT id FROM audit WHERE event = 'policy_loaded'")
    assert len(events) == 2


def test_a_lone_node_goes_back_by_a_restart_without_waiting(rig, monkeypatch):
    monkeypatch.setattr(cluster, "_ROLL_CALL_SECONDS", HOUR)
    rig.start()
    rig.start(policy=STRICT)
    rig.start()
    assert rig.pay().state == "succeeded"


def test_a_lone_node_goes_back_after_a_crash_too(rig, monkeypatch):
    monkeypatch.setattr(cluster, "_ROLL_CALL_SECONDS", 0.3)
    rig.start()
    with rig.frozen(rig.start(policy=STRICT)):
        rig.start(beside=True)
        assert rig.pay().state == "succeeded"


def test_a_reload_on_one_node_reaches_those_that_have_the_same_files(rig, bank, tmp_path):
    def write(folder, review):
        folder.mkdir(exist_ok=True)
        settings = f'environment = "development"\ndatabase = "{rig.database}"\n'
        pay = f'[tools.pay]\ncallers = ["support"]\nreviewers = "finance"\nreview = "{review}"\n'
        (folder / "sayso.toml").write_text(settings + pay)
        return folder

    here, there = write(tmp_path / "here", "never"), write(tmp_path / "there", "never")
    first, second, far = (sayso.Gate(f, toolsets=[bank.toolset()]) for f in (here, here, there))
    with first, second, far:
        rig.gates.append(first)
        write(here, "always")
        first.reload()
        eventually(lambda: not_ready(second) is None)
        assert pay_at(rig, second).state == "pending"
        assert code_of(sayso.Unavailable, pay_at, rig, far, amount=41) == "stale_rules"
        write(there, "always")
        far._running[2]._reread_at = 0.0
        eventually(lambda: not_ready(far) is None)
    assert bank.requests == []


def test_a_claim_that_was_queued_before_a_reload_runs_alone(postgres_url):
    """It was given the locks of the old policy, which lack those of a new limit."""
    config = {"environment": "development", "database": postgres_url}
    with sayso.Gate(config) as gate:
        engine, ran = engine_of(gate), []
        locks_held = (
            "SELECT mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
        )
        queued = claim.Transaction(
            lambda tx: (ran.extend(tx.rows(locks_held)), None), [], engine.policy
        )
        gate.reload()
        gate._block(lambda _: claim.commit(engine, queued))
    assert ran == [("ExclusiveLock",)]


def test_over_http_it_is_a_503_that_the_client_takes_to_another_node(rig, bank):
    old, new = rig.start(), rig.start(beside=True, code=["2"])
    turns = [old, old, new]

    async def balancer(scope, receive, send):
        await turns.pop(0).app(scope, receive, send)

    with served(balancer) as url, sayso.Client(url, rig.token("agent")) as agent:
        reply = httpx2.post(
            f"{url}/v1/operations",
            json={"tool": "pay", "arguments": PAYMENT},
            headers={"Authorization": f"Bearer {rig.token('agent')}"},
        )
        headers = [reply.headers[name] for name in ("retry-after", "connection")]
        assert (reply.status_code, headers) == (503, ["1", "close"])
        assert (agent.call("pay", PAYMENT).state, turns) == ("succeeded", [])
