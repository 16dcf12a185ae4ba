"""Where permits depend on the record, no answer shows whether a closed one exists."""

import pytest

import sayso
from tests.support import plain
from tests.support.bank import why

PERMIT = 'permit (principal in Role::"support", action, resource) when { resource.desk == "ours" };'
IN_DOLLARS = (
    'permit (principal in Role::"support", action == Action::"refund", resource)'
    ' when { context.currency == "USD" };'
)
FOR_PEOPLE = PERMIT.replace('resource.desk == "ours"', "principal is Person")
BREAKS = PERMIT.replace('== "ours"', '== "ours" || 9223372036854775807 + 1 > 0')
FOR_EVERY_RECORD = 'permit (principal in Role::"support", action, resource);'


class Order(sayso.Record):
    desk: sayso.Trusted[str]
    currency: sayso.Trusted[str] = "JPY"


@pytest.fixture
def permit():
    return PERMIT


@pytest.fixture
def desk(rig, tmp_path, permit):
    tools, orders = plain.toolset(), {"open": Order(desk="ours"), "closed": Order(desk="theirs")}

    def order(order_id: str) -> Order | None:
        return orders.get(order_id)

    def refund(order_id: str, amount: sayso.Amount): ...

    @tools.write(target=order, writes=["orders"])
    def erase(order_id: str):
        del orders[order_id]

    erase.removes()
    paid = plain.logged(tools, refund, target=order, currency="record.currency", writes=["refunds"])
    (tmp_path / "access.cedar").write_text(permit)
    settings = {name: {"review": "never"} for name in ("refund", "erase")}
    return plain.start(rig, tools, tools=settings), orders, paid


@pytest.mark.parametrize(
    "permit",
    [
        PERMIT,
        PERMIT.replace('resource.desk == "ours"', 'context.args.order_id == "open"'),
        PERMIT + FOR_EVERY_RECORD.replace('in Role::"support"', "is Agent"),
        PERMIT + FOR_EVERY_RECORD.replace('in Role::"support"', "is Person"),
    ],
    ids=["by a field", "by its id", "to the initiator", "to the caller"],
)
@pytest.mark.parametrize(("tool", "more"), [("erase", {}), ("refund", {"amount": "1.50"})])
def test_a_closed_record_answers_like_a_missing_one(rig, desk, tool, more):
    _, orders, paid = desk
    call = rig["ivys-agent"].call
    closed, missing = (call(tool, {"order_id": name, **more}) for name in ("closed", "missing"))
    assert why(closed) == why(missing) == ("refused", "not_permitted")
    assert closed.summary.replace("closed", "missing") == missing.summary
    assert (closed.currency, "closed" in orders, paid) == (missing.currency, True, [])


@pytest.mark.parametrize("amount", ["1.50", "150"])
@pytest.mark.parametrize(
    "permit",
    [IN_DOLLARS, IN_DOLLARS + " forbid (principal, action, resource);", BREAKS],
    ids=["by its currency", "and a forbid", "by a rule that breaks"],
)
def test_no_error_or_reason_shows_that_a_closed_record_exists(desk, amount):
    call, _, _ = desk
    closed, missing = (call("refund", order_id=it, amount=amount) for it in ("closed", "missing"))
    assert closed.summary.replace("closed", "missing") == missing.summary
    assert (closed.currency, closed.arguments["amount"]) == (None, missing.arguments["amount"])


@pytest.mark.parametrize("permit", [FOR_PEOPLE])
def test_a_permit_that_never_holds_lets_no_removal_show_what_is_missing(desk):
    call, _, _ = desk
    assert {why(call("erase", order_id=it)) for it in ("open", "missing")} == {
        ("refused", "not_permitted")
    }


@pytest.mark.parametrize("permit", [IN_DOLLARS])
def test_a_record_in_the_permitted_currency_says_what_is_wrong_with_the_amount(desk):
    call, orders, _ = desk
    orders["open"] = Order(desk="ours", currency="USD")
    with pytest.raises(sayso.InvalidInput, match="decimal places of USD"):
        call("refund", order_id="open", amount="1.505")


@pytest.mark.parametrize("permit", [BREAKS])
def test_staff_still_hear_that_a_permit_broke(rig, desk):
    op = desk[0]("refund", order_id="closed", amount="150")
    assert "could not be evaluated" in rig["investigator"].review(op.id).operation.reason.message


@pytest.mark.parametrize("amount", ["1.50", "150"])
def test_a_closed_record_answers_like_a_missing_one_after_an_outage(rig, desk, amount):
    call, orders, _ = desk
    there, orders["closed"], orders["missing"] = orders["closed"], "unreadable", "unreadable"
    held = [call("refund", order_id=it, amount=amount) for it in ("closed", "missing")]
    orders |= {"closed": there, "missing": None}
    rig.pass_time(60)
    closed, missing = (rig["agent"].get(rig.reaches(op, "refused").id) for op in held)
    assert closed.summary.replace("closed", "missing") == missing.summary
    assert (closed.currency, closed.digest) == (None, held[0].digest)


def test_nor_does_it_show_to_a_caller_who_lost_the_role_during_the_outage(rig, desk):
    call, orders, _ = desk
    there, orders["closed"], orders["missing"] = orders["closed"], "unreadable", "unreadable"
    held = [call("refund", order_id=it, amount="150") for it in ("closed", "missing")]
    rig["admin"].remove_role(held[0].caller, "support")
    orders |= {"closed": there, "missing": None}
    rig.pass_time(60)
    closed, missing = (rig["agent"].get(rig.reaches(op, "refused").id) for op in held)
    assert closed.summary.replace("closed", "missing") == missing.summary
    assert (closed.currency, closed.digest) == (None, held[0].digest)


def test_a_closed_record_answers_so_and_an_open_one_says_what_is_wrong(rig, desk):
    call, orders, paid = desk
    with pytest.raises(sayso.InvalidInput, match="decimal places of JPY"):
        call("refund", order_id="open", amount="1.50")
    assert (rig["agent"].operations().items, paid) == ([], [])
    done = call("erase", order_id="open")
    assert (done.state, "open" in orders) == ("succeeded", False)
    assert call("erase", order_id="open").id == done.id


@pytest.mark.parametrize("permit", [FOR_EVERY_RECORD, PERMIT + FOR_EVERY_RECORD])
def test_whoever_may_use_every_record_hears_that_this_one_is_missing(desk):
    call, _, paid = desk
    op = call("refund", order_id="missing", amount="150")
    assert (why(op), paid) == (("refused", "not_permitted"), [])
    assert (op.reason.message, op.reason.responsible) == ("There is no order missing.", "caller")
    assert "access" not in op.summary


def test_another_tenants_record_is_missing_in_the_same_words(rig):
    rig.start()
    theirs, missing = (rig.pay(40, name).reason for name in ("acme-1", "nobody"))
    assert (theirs.message, missing.message) == tuple(
        f"There is no account {name}." for name in ("acme-1", "nobody")
    )
    assert (theirs.responsible, theirs.next_step) == (missing.responsible, missing.next_step)


def test_whoever_may_use_no_record_hears_only_that(rig):
    rig.start()
    there, missing = (rig.pay(40, name, by="fay").reason for name in ("a", "nobody"))
    assert (there, there.message) == (missing, "fay may not use “Pay”.")
