"""Where permits depend on the record, no answer shows whether a closed one exists."""

import pytest

import sayso
from tests.support import plain
from tests.support.bank import why

PERMIT = 'permit (principal in Role::"support", action, resource) when { resource.desk == "ours" };'


class Order(sayso.Record):
    desk: sayso.Trusted[str]
    currency: sayso.Trusted[str] = "JPY"


@pytest.fixture
def desk(rig, tmp_path):
    tools, orders = plain.toolset(), {"open": Order(desk="ours"), "closed": Order(desk="theirs")}

    def order(order_id: str) -> Order | None:
        return orders.get(order_id)

    def refund(order_id: str, amount: sayso.Amount): ...

    @tools.write(target=order, writes=["orders"])
    def erase(order_id: str):
        del orders[order_id]

    erase.removes()
    paid = plain.logged(tools, refund, target=order, currency="record.currency", writes=["refunds"])
    (tmp_path / "access.cedar").write_text(PERMIT)
    settings = {name: {"review": "never"} for name in ("refund", "erase")}
    return plain.start(rig, tools, tools=settings), orders, paid


@pytest.mark.parametrize(("tool", "more"), [("erase", {}), ("refund", {"amount": "1.50"})])
def test_a_closed_record_answers_like_a_missing_one(desk, tool, more):
    call, orders, paid = desk
    closed, missing = (call(tool, order_id=name, **more) for name in ("closed", "missing"))
    assert why(closed) == why(missing) == ("refused", "not_permitted")
    assert closed.summary.replace("closed", "missing") == missing.summary
    assert (closed.currency, "closed" in orders, paid) == (missing.currency, True, [])


def test_a_closed_record_answers_so_and_an_open_one_says_what_is_wrong(rig, desk):
    call, orders, paid = desk
    with pytest.raises(sayso.InvalidInput, match="decimal places of JPY"):
        call("refund", order_id="open", amount="1.50")
    assert (rig["agent"].operations().items, paid) == ([], [])
    done = call("erase", order_id="open")
    assert (done.state, "open" in orders) == ("succeeded", False)
    assert call("erase", order_id="open").id == done.id
