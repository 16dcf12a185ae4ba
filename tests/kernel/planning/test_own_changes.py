from decimal import Decimal

import pytest

from sayso.kernel.model.proposals import Snapshot
from sayso.kernel.model.steps import Step
from sayso.kernel.planning.own_changes import Change, Footprint, author, set_basis
from tests.kernel.support import stored

REFUND = Footprint({"refunded"}, {}, ["40.00"], Decimal(40), enforces_version=False)
UNDECLARED = REFUND._replace(fields=None)


def order(version, refunded="0.00", account="a"):
    return Snapshot(version, {"refunded": refunded, "account": account}, ("refunded", "account"))


@pytest.mark.parametrize(
    ("left", "now", "write", "expected"),
    [
        (None, order(1), REFUND, "plan"),
        (order(2, "40.00"), order(2, "40.00"), REFUND, "plan"),
        (None, order(2, "40.00"), UNDECLARED, "plan"),
        (None, order(2, "55.00"), UNDECLARED, "unclear"),
        (None, order(3, "40.00"), REFUND, "unclear"),
        (None, order(2, "40.00", "b"), REFUND, "other"),
        (order(2, "40.00"), order(3, "50.00"), REFUND, "other"),
        (order(1), order(2, "40.00"), REFUND, "unclear"),
        (None, order(2, "40.00"), REFUND._replace(predicted={"refunded": "45.00"}), "unclear"),
    ],
)
def test_whose_change_it_was(left, now, write, expected):
    assert author(order(1), left, now, write) == expected


@pytest.mark.parametrize(
    ("whose", "version", "asks"), [("plan", 2, False), ("other", 1, False), ("unclear", 1, True)]
)
def test_an_approval_moves_on_only_with_the_plans_own_change(whose, version, asks):
    op, change = stored(step=Step("plan", 2)), Change(stored(id="op_1"), order(1), whose)
    assert (set_basis(op, change, order(2)), op.record.version) == (asks, version)
    # A later reading must not pass off a further change as that step's.
    set_basis(op, change._replace(author="plan"), order(3))
    assert op.record.version == version
