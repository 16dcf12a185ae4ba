"""Writes that add, set and remove, against a source that stores no operation id."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel

import sayso
from sayso.kernel import judge
from tests.support import plain
from tests.support.bank import HOUR, down, why

DONE = ("succeeded", None)


class Customer(sayso.Record):
    address: str = "1 Old Road"
    email: str = "ann@example.com"
    frozen: bool = False


class Line(BaseModel):
    sku: str
    price: Decimal


@pytest.fixture(autouse=True)
def _a_short_lag(monkeypatch):
    monkeypatch.setattr(judge, "USUAL_LAG_SECONDS", 0.3)


class Crm:
    """`receive` stands for the way that a write takes to `saved`."""

    def __init__(self, rig):
        self.saved = {"c1": Customer(), "theirs": Customer(tenant="acme")}
        self.requests, self.receive = [], lambda apply: apply()
        tools = plain.toolset()

        def customer(customer_id: str) -> Customer | None:
            return self.saved.get(customer_id)

        @tools.write(target=customer)
        def update(customer_id: str, address: str | None = None, mail: str | None = None):
            given = {"address": address, "email": mail and mail.lower()}
            self.send(customer_id, **{name: value for name, value in given.items() if value})

        @tools.write(target=customer)
        def freeze(customer_id: str):
            self.send(customer_id, frozen=True)

        @tools.write(target=customer)
        def erase(customer_id: str):
            self.requests.append(customer_id)
            self.receive(lambda: self.saved.pop(customer_id))

        update.sets("address", {"email": "{mail}"})
        freeze.sets({"frozen": True})
        erase.removes()
        self.call = plain.start(rig, tools)

    def send(self, name, **fields):
        self.requests.append(name)
        self.receive(lambda: self.change(name, **fields))

    def change(self, name, **fields):
        self.saved[name] = self.saved[name].model_copy(update=fields)


@pytest.fixture
def crm(rig):
    return Crm(rig)


def basis(op):
    return [each.get("basis") for each in op.evidence]


@pytest.mark.both_databases
def test_a_value_that_is_set_is_confirmed_from_the_record(crm):
    op = crm.call("update", customer_id="c1", address="2 New Road")
    assert (why(op), basis(op), crm.saved["c1"].address) == (DONE, ["state"], "2 New Road")
    assert "does not show who" in op.summary


@pytest.mark.both_databases
def test_a_value_that_was_so_already_is_done_and_locks_nothing(crm):
    op = crm.call("update", customer_id="c1", address="1 Old Road")
    assert (why(op), "Nothing had to change" in op.summary) == (DONE, True)
    assert (why(crm.call("freeze", customer_id="c1")), crm.saved["c1"].frozen) == (DONE, True)


def test_a_source_may_keep_its_own_spelling(crm):
    assert basis(crm.call("update", customer_id="c1", mail="Ann@Example.com")) == ["unchanged"]
    assert basis(crm.call("update", customer_id="c1", mail="Bob@Example.com")) == ["state"]
    assert crm.saved["c1"].email == "bob@example.com"


def test_a_lost_change_of_case_is_not_taken_for_done(crm):
    crm.receive = down
    op = crm.call("update", customer_id="c1", address="1 OLD ROAD")
    assert why(op) == ("unknown", "outcome_unknown")


@pytest.mark.parametrize("tool", ["freeze", "erase"])
def test_a_receiver_that_says_yes_and_does_nothing_is_found_out(crm, tool):
    crm.receive = lambda apply: None
    assert why(crm.call(tool, customer_id="c1")) == ("mismatch", "effect_missing")


@pytest.mark.both_databases
def test_the_same_call_runs_again_once_the_value_is_gone(crm):
    first = crm.call("freeze", customer_id="c1")
    assert crm.call("freeze", customer_id="c1").id == first.id
    crm.change("c1", frozen=False)
    again = crm.call("freeze", customer_id="c1")
    assert (why(again), again.replayed, crm.saved["c1"].frozen) == (DONE, False, True)


def test_a_retry_is_replayed_where_the_source_respells_and_not_after_a_change_of_case(crm):
    first = crm.call("update", customer_id="c1", mail="Bob@Example.com")
    assert crm.call("update", customer_id="c1", mail="Bob@Example.com").id == first.id
    for address in ("2 New Road", "2 NEW ROAD"):
        assert why(crm.call("update", customer_id="c1", address=address)) == DONE
    assert crm.call("update", customer_id="c1", address="2 New Road").state == "pending"


def test_a_value_is_set_after_a_hold_with_no_question(rig, crm):
    halt = rig["admin"].halt("Stop")
    op = crm.call("freeze", customer_id="c1")
    rig["admin"].resume(halt.id)
    assert (why(rig.reaches(op, "pending", "succeeded")), crm.saved["c1"].frozen) == (DONE, True)


@pytest.mark.both_databases
def test_a_record_that_lags_does_not_vouch_for_a_replay_after_a_later_write(rig):
    tools, door = plain.toolset(), {"saved": "locked", "shown": "locked"}

    @tools.write
    def put(door_id: str, status: str):
        door["saved"] = status
        door["shown"] = status if status == "open" else door["shown"]

    put.sets("status", read=lambda: {"status": door["shown"]})
    call = plain.start(rig, tools)
    assert why(call("put", door_id="d1", status="open")) == DONE
    door["shown"] = "locked"  # an old value, from a replica that is behind
    assert basis(call("put", door_id="d1", status="locked")) == ["unchanged"]
    door["shown"] = "open"  # and then a later one, which is still not the last
    again = call("put", door_id="d1", status="open")
    assert (why(again), door["saved"]) == (("pending", "possible_duplicate"), "locked")


def test_a_removal_is_confirmed_by_the_record_being_gone(rig, crm):
    op = crm.call("erase", customer_id="c1")
    assert (why(op), basis(op), "c1" in crm.saved) == (DONE, ["state"], False)
    assert (crm.call("erase", customer_id="c1").id, crm.requests) == (op.id, ["c1"])
    crm.saved["c1"] = Customer()
    assert (crm.call("erase", customer_id="c1").replayed, "c1" in crm.saved) == (False, False)


def test_nothing_is_sent_to_remove_a_missing_or_a_strangers_record(rig, crm):
    ends = [crm.call("erase", customer_id=name) for name in ("nobody", "theirs")]
    assert [(why(op), basis(op)) for op in ends] == [(DONE, ["unchanged"])] * 2
    assert (ends[0].summary, crm.requests, "theirs" in crm.saved) == (ends[1].summary, [], True)
    assert [each.reader for each in rig["fay"].review(ends[0].id).observations] == ["agent"]
    refused = rig["stranger"].call("erase", {"customer_id": "someone"})
    assert why(refused) == ("refused", "not_permitted")


def test_a_removal_that_someone_else_got_to_first_is_done(crm):
    def gone_meanwhile(apply):
        apply()
        raise sayso.Declined("404")

    crm.receive = gone_meanwhile
    assert (why(crm.call("erase", customer_id="c1")), "c1" in crm.saved) == (DONE, False)


@pytest.mark.both_databases
def test_a_queued_change_keeps_its_place_in_line(rig, crm):
    queue = []

    def enqueue(apply):
        queue.append(apply)
        raise sayso.Accepted

    crm.receive = enqueue
    first = crm.call("update", customer_id="c1", address="2 New Road")
    crm.receive = lambda apply: apply()
    second = rig["agent"].call("update", {"customer_id": "c1", "address": "3 Last Road"}, wait=0)
    assert [why(first), why(second)] == [("unknown", "effect_pending"), ("ready", "target_busy")]
    queue[0]()
    rig.pass_time(10)
    rig.reaches(first, "succeeded"), rig.reaches(second, "succeeded")
    assert crm.saved["c1"].address == "3 Last Road"


@pytest.fixture(params=["adds", "readback"])
def invoices(rig, request):
    """A source that respells all that it stores. The second readback is the plainest there is."""
    tools, saved = plain.toolset(), []

    @tools.write
    def bill(account: str, lines: list[Line], user_ids: list[int], due: datetime):
        rows = [{"id": 1, "sku": each.sku.upper(), "price": f"{each.price:.2f}"} for each in lines]
        utc = due.astimezone(UTC).replace(tzinfo=None, microsecond=0)
        fields = {"lines": rows[::-1], "user_ids": sorted(user_ids), "due": str(utc)}
        saved.append({"account": int(account), **fields})

    if request.param == "adds":
        bill.adds(lambda: saved)
    else:
        bill.readback(lambda: [sayso.Effect(each) for each in saved])
    call = plain.start(rig, tools)
    lines = [{"sku": "a1", "price": 12.5}, {"sku": "b2", "price": "3"}]
    given = {
        "account": "007",
        "lines": lines,
        "user_ids": [3, 1],
        "due": "2031-01-01T12:00:00.5+02:00",
    }
    return (lambda **others: call("bill", **given | others)), saved


def test_values_are_compared_and_not_their_spellings(invoices):
    bill, saved = invoices
    ends = [bill(), bill(account="8")]
    assert [(why(op), basis(op)) for op in ends] == [(DONE, ["new_item"])] * 2
    assert [each["account"] for each in saved] == [7, 8]


def test_an_item_that_is_there_already_is_a_duplicate(rig, invoices):
    bill, saved = invoices
    bill()
    saved.append(saved[0] | {"account": 8})
    op = bill(account="8")
    assert (why(op), len(saved)) == (("pending", "possible_duplicate"), 2)
    assert (why(rig.approve(op)), len(saved)) == (DONE, 3)


def test_an_item_that_staff_add_while_it_waits_sends_it_back(rig, bank):
    bank.labels_entries = bank.keeps_versions = False
    rig.start(readback={"baseline": True})
    op = rig.pay(150)
    bank.enter("a", "150.00")
    rig.approve(op)
    assert (why(rig.reaches(op, "pending")), bank.requests) == (
        ("pending", "possible_duplicate"),
        [],
    )


@pytest.mark.parametrize(
    ("said", "ending"),
    [
        ("paid", DONE),
        ("FAILED", ("failed", "declined")),
        ("in_transit", ("unknown", "effect_pending")),
    ],
)
def test_a_payments_own_status_is_heeded_with_nothing_declared(rig, said, ending):
    tools, saved = plain.toolset(), []

    @tools.write
    def pay(account: str, amount: sayso.Amount):
        saved.append({"id": 1, "account": account, "amount": amount, "status": said})

    pay.adds(lambda: saved)
    assert why(plain.start(rig, tools)("pay", account="A1", amount=40)) == ending


@pytest.mark.parametrize(
    ("is_kept", "ending"), [(True, DONE), (False, ("mismatch", "effect_missing"))]
)
def test_a_value_that_only_looks_like_the_proposed_one_is_no_success(rig, is_kept, ending):
    tools, saved = plain.toolset(), {"pin": "0042"}

    @tools.write
    def set_pin(pin: str):
        saved.update({"pin": pin} if is_kept else {})

    set_pin.sets("pin", read=lambda: saved)
    assert why(plain.start(rig, tools)("set_pin", pin="42")) == ending


def test_an_item_with_other_values_is_no_success(rig):
    tools, saved = plain.toolset(), []

    @tools.write
    async def pay(account: str, amount: sayso.Amount):
        saved.append({"id": 1, "to": account, "amount": amount / 10})

    @pay.adds(fields={"account": "to"})
    async def payments():
        for each in saved:
            yield each

    op = plain.start(rig, tools)("pay", account="A1", amount=40)
    rig.pass_time(HOUR)
    assert (why(rig.now(op)), len(saved)) == (("unknown", "outcome_unknown"), 1)


@pytest.mark.parametrize(("value", "found"), [("2 New Road", "state"), ("1 Old Road", "unchanged")])
def test_a_baseline_of_the_record_itself_confirms_a_change(rig, value, found):
    tools, saved = plain.toolset(), {"customer_id": "7", "address": "1 Old Road"}

    @tools.write
    def move(ctx: sayso.Attempt, customer_id: str, address: str):
        saved["address"] = address

    move.readback(baseline=True)(lambda: [sayso.Effect(dict(saved), id="7")])
    op = plain.start(rig, tools)("move", customer_id="7", address=value)
    assert (why(op), basis(op), saved["address"]) == (DONE, [found], value)


@pytest.mark.both_databases
def test_a_tool_without_a_target_names_the_function_that_reads_its_record(rig):
    tools, files = plain.toolset(), {}

    @tools.write
    def save(path: str, text: str):
        files[path] = {"text": text}

    @tools.write
    def delete(path: str):
        files.pop(path, None)

    save.sets("text", read=lambda path: files.get(path))
    delete.removes(lambda path: files.get(path))
    call = plain.start(rig, tools)
    for _ in range(2):
        assert (why(call("save", path="a", text="Hi")), files) == (DONE, {"a": {"text": "Hi"}})
        assert (why(call("delete", path="a")), files) == (DONE, {})


@pytest.mark.parametrize(
    ("declare", "problem"),
    [
        (lambda tool: tool.sets({"adress": "{address}"}), "Did you mean 'address'"),
        (lambda tool: tool.sets("email"), "'email', which is not an argument"),
        (lambda tool: tool.sets({"address": "At {address}"}), "an argument of its own"),
        (lambda tool: tool.sets(), "say what it sets"),
        (lambda tool: tool.adds(fields={"adress": "to"})(list), "not an argument"),
    ],
)
def test_a_mistake_in_a_shape_is_named_at_once(declare, problem):
    def customer(customer_id: str) -> Customer: ...

    def move(customer_id: str, address: str): ...

    with pytest.raises(sayso.ConfigError, match=problem):
        declare(plain.toolset().write(target=customer)(move))
