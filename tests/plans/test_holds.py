"""While one step is on hold, so are those behind it, and staff may make any of them by hand."""

import pytest

from tests.plans.support import codes, move, refund
from tests.support.bank import why


def held(desk, *steps, versions="counter", **options):
    """The plan, and what ends its hold."""
    desk.store.versions = versions
    desk.start()
    halt = desk["admin"].halt("Checking")
    plan = desk.reaches(desk.propose(*steps, **options), "held")

    def resume():
        desk["admin"].resume(halt.id)
        desk.rig.idle()
        return desk.now(plan)

    return plan, resume


def test_a_later_step_whose_record_moved_meanwhile_waits_for_a_person(desk):
    _, resume = held(desk, refund(1, 10), refund(2, 20), refund(3, 30))
    desk.store.change("2", refunded=20)
    plan = resume()
    assert (codes(plan), len(desk.store.made)) == ([None, "possibly_done", "in_line"], 1)
    assert desk.approve(plan).state == "succeeded"


def test_it_goes_on_alone_if_only_the_plan_has_moved_its_records(desk):
    _, resume = held(desk, refund(1, 10), refund(1, 20), move(1, "B"), refund(2, 30))
    assert resume().state == "succeeded"


@pytest.mark.both_databases
def test_where_the_gate_cannot_tell_every_step_says_so_for_one_decision(desk):
    _, resume = held(desk, refund(1, 10), refund(2, 20), refund(3, 30), versions=None)
    plan = resume()
    assert codes(plan) == ["possibly_done"] * 3
    assert desk.approve(plan).state == "succeeded"


@pytest.mark.parametrize("ending", ["cancelled", "taken over"])
def test_calling_a_later_step_again_does_not_shed_the_doubt(desk, ending):
    plan, resume = held(desk, refund(1, 10), refund(2, 20))
    if ending == "cancelled":
        desk["agent"].cancel_plan(plan.id)
    else:
        desk["owner"].take_over(plan.steps[0].id)
    desk.reaches(plan, "refused")
    resume()
    assert why(desk["agent"].call(**refund(2, 20))) == ("pending", "possibly_done")
