"""What the simulation found, each as a plain test."""

import pytest

import sayso
from sayso.receiver import Entry
from sayso.tools.tool import Tool
from tests.connectors.test_http_replies import FENCE, READBACK, RECORD, SERVICE, pay
from tests.support.bank import HOUR, down, lose_answer, why
from tests.support.web import Scripted, agent_of, reply

UNKNOWN = ("unknown", "outcome_unknown")


@pytest.mark.parametrize(
    ("guard", "ending"), [("receiver", ("failed", "not_applied")), ("another", UNKNOWN)]
)
def test_a_guarded_attempt_is_still_closed_after_a_new_build(rig, guard, ending):
    rig.start(guarded_by="receiver", fence=True)
    rig.bank.next(down)
    rig.bank.on_readback = down
    op = rig.pay()
    assert why(op) == UNKNOWN
    rig.start(guarded_by=guard, fence=True, code=["a newer build"])
    rig.bank.on_readback = lambda effects: effects
    rig.pass_time(HOUR)
    assert (why(rig.now(op)), rig.bank.paid) == (ending, [])
    assert (op.id in rig.bank.fenced) == (guard == "receiver")


@pytest.mark.parametrize("answer", [{"state": "applied"}, Entry("op", "applied", None, None)])
def test_an_overwritten_readback_is_not_absence_when_the_fence_says_applied(rig, answer):
    tools = rig.bank.toolset(enforces_version=True)
    Tool(tools._declarations["pay"]).fence(lambda: answer)
    rig.start(toolsets=[tools])
    rig.bank.next(lose_answer)
    rig.bank.on_readback = lambda effects: []
    op = rig.pay()
    assert (why(op), rig.bank.paid) == (UNKNOWN, [("a", "40.00")])
    rig.bank.on_readback = lambda effects: effects
    rig.pass_time(HOUR)
    assert rig.now(op).state == "succeeded"


@pytest.mark.parametrize(("doubled", "ending"), [(True, "succeeded"), (False, "failed")])
def test_a_moved_record_proves_nothing_while_the_readback_lags(rig, doubled, ending):
    def second_copy_is_declined(apply):
        if doubled:
            apply()
        raise sayso.RecordChanged("it moved")

    rig.start(enforces_version=True, readback={"lag": "1m"})
    rig.bank.next(second_copy_is_declined)
    rig.bank.on_readback = lambda effects: []
    op = rig.pay()
    assert (why(op), len(rig.bank.paid)) == (UNKNOWN, doubled)
    rig.bank.on_readback = lambda effects: effects
    rig.pass_time(HOUR)
    assert rig.now(op).state == ending


@pytest.fixture
def service(monkeypatch):
    with Scripted() as service:
        monkeypatch.setenv("BANK_URL", service.url + "/")
        monkeypatch.setenv("BANK_TOKEN", "secret")
        yield service


@pytest.mark.parametrize(("said", "state"), [("fenced", "failed"), ("applied", "unknown")])
def test_an_http_fence_that_says_applied_closes_nothing(service, tmp_path, said, state):
    service.routes["POST /payments"] = b""
    service.routes["GET /payments"] = reply(200, {"data": []})
    service.routes["POST /fence"] = reply(200, {"closed": True, "state": said})
    toml = SERVICE + 'guarantee = "observable"\n' + READBACK + FENCE
    with agent_of(tmp_path, toml, "pay") as agent:
        assert pay(agent).state == state


@pytest.mark.parametrize("version", [8, 9])
def test_a_moved_version_and_an_overwritten_readback_prove_nothing(service, tmp_path, version):
    record = {"tenant": "default", "version": 7, "open": True}
    service.routes["GET /payee"] = lambda _: reply(200, record)
    service.routes["GET /latest"] = reply(200, {"key": "op_other"})
    service.routes["POST /payments"] = lambda _: record.update(version=version) or b""
    toml = """
        guarantee = "observable"
        target = "payee"
        enforces_version = true
        readback = { request = "GET /latest", operation_id = "key" }
    """
    with agent_of(tmp_path, SERVICE + toml + RECORD, "pay") as agent:
        assert pay(agent).state == "unknown"
