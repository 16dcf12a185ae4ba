"""What the simulation found, each as a plain test."""

import pytest

import sayso
from sayso.receiver import Entry
from sayso.tools.tool import Tool
from tests.connectors.test_http_replies import FENCE, READBACK, RECORD, SERVICE, pay
from tests.support import plain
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
@pytest.mark.short_lag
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


class Seat(sayso.Record):
    taken: bool = True


class Seats:
    """`shown` is what reads see. It follows `saved` unless the source lags."""

    def __init__(self, rig, taken):
        self.saved = self.shown = taken
        self.lags = self.is_down = self.loses_answers = False
        tools = plain.toolset()

        def seat(seat_id: str) -> Seat | None:
            if self.is_down:
                raise ConnectionError
            return Seat() if self.shown else None

        @tools.write
        def give(seat_id: str):
            self.save(True)

        @tools.write(target=seat)
        def remove(seat_id: str):
            self.save(False)

        @tools.write
        def give_logged(ctx: sayso.Attempt, seat_id: str):
            self.last = ctx.operation_id
            self.save(True)

        @give_logged.readback
        def holder(seat_id: str):
            effect = sayso.Effect({"seat_id": seat_id}, operation_id=self.last)
            return [effect] if seat(seat_id) else []

        give.sets({"taken": True}, read=seat)
        remove.removes()
        self.call = plain.start(rig, tools)

    def save(self, taken):
        self.saved = taken
        self.shown = self.shown if self.lags else taken
        if self.loses_answers:
            raise ConnectionError


@pytest.mark.parametrize("tool", ["give", "give_logged"])
def test_a_success_is_not_replayed_while_the_source_cannot_be_read(rig, tool):
    seats = Seats(rig, taken=False)
    assert seats.call(tool, seat_id="s1").state == "succeeded"
    seats.save(False)  # by hand
    seats.is_down = True
    again = seats.call(tool, seat_id="s1")
    assert (again.replayed, again.state in ("held", "pending"), seats.saved) == (False, True, False)


def test_a_finding_of_applied_is_not_replayed_once_the_value_is_gone(rig):
    seats = Seats(rig, taken=False)
    seats.lags = seats.loses_answers = True
    first = seats.call("give_logged", seat_id="s1")
    rig["owner"].resolve(first.id, applied=True, evidence="Back office")
    seats.saved = False  # by hand
    assert why(seats.call("give_logged", seat_id="s1")) == ("pending", "possible_duplicate")


def test_a_value_that_was_so_already_gives_a_request_without_an_answer_time_to_land(rig):
    seats = Seats(rig, taken=True)
    seats.loses_answers = True
    op = seats.call("give", seat_id="s1")
    later = rig["agent"].call("give", {"seat_id": "s1"}, repeat_of=op.id, wait=0)
    rig.pass_time(30)
    assert (why(rig.now(op)), rig.now(later).state) == (("unknown", "effect_pending"), "ready")
    rig.pass_time(60)
    assert (rig.reaches(op, "succeeded").evidence[0]["basis"], seats.saved) == ("unchanged", True)


@pytest.mark.parametrize("is_a_replay", [False, True])
def test_a_record_is_not_taken_for_gone_while_a_write_that_makes_it_is_unconfirmed(
    rig, is_a_replay
):
    seats = Seats(rig, taken=is_a_replay)
    if is_a_replay:
        assert seats.call("remove", seat_id="s1").state == "succeeded"
    seats.lags = seats.loses_answers = True
    assert why(seats.call("give", seat_id="s1")) == UNKNOWN
    removal = rig["agent"].call("remove", {"seat_id": "s1"}, wait=0)
    assert (why(removal), seats.saved) == (("ready", "target_busy"), True)
    seats.shown, seats.lags, seats.loses_answers = True, False, False
    rig.pass_time(HOUR)
    rig.pass_time(HOUR)
    if is_a_replay:
        rig.approve(rig.now(removal))
    assert (rig.now(removal).state, seats.saved) == ("succeeded", False)
