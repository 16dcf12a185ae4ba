from dataclasses import replace
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.kernel.authorize import authorize
from sayso.kernel.checks.grants import Backing
from sayso.kernel.checks.policy import Answer
from sayso.kernel.lifecycle import State
from sayso.kernel.model.limits import Limit, Usage
from sayso.kernel.model.operations import Concern, Neighbour, Reading
from sayso.kernel.model.principals import Halt
from sayso.kernel.model.review import Requirement
from sayso.kernel.model.runs import Grant
from sayso.values import amounts
from tests.kernel.support import (
    NOW,
    PEOPLE,
    RECORD,
    TOOL,
    Table,
    facts,
    operation,
    stored,
    twin,
    yes,
)

HALT = Halt("h", None, "refund", None, None, "Stop.", "olga", "admin", 0.0, "shop")
RECONCILIATION = replace(HALT, kind="reconciliation")
LIMIT = Limit("day", ("refund",), "target", 100, None, {"USD": "100.00"}, False, None)
NEARLY_USED = {"usage": [Usage(1, amounts.units("60.01"))], "total": Decimal(40)}
CONCERN = Concern("possible_duplicate", "A copy was paid.", NOW - 2)
ASKED = Requirement("review_required", "Large.", {"finance": 1}, 60)
GRANT = Grant(
    "g",
    "run",
    "refund",
    "b1",
    {},
    {},
    {"total": "40"},
    "USD",
    1,
    0,
    "person",
    "fay",
    NOW - 5,
    NOW + 5,
)
ALTERED = operation(proposal=replace(operation().proposal, body=b"{}"))


def without_role(name, role):
    return PEOPLE | {name: PEOPLE[name].without_role(role)}


def granted(footing="stands", **changes):
    backing = Backing(replace(GRANT, **changes), footing, PEOPLE["fay"], None, {"finance"})
    return {"grants": [backing], "total": Decimal(40)}


def ending(**changes):
    stop = authorize(facts(**changes)).stop
    return f"{stop.state} {stop.reason.code}" if stop else "sent"


# What stops a write whatever anyone has approved, in the order of the checks.
OBSTACLES = [
    ({"halts": [HALT]}, "held halted"),
    ({"is_accepted": False}, "held build_not_accepted"),
    ({"reading": Reading(NOW, failure="It differs", drifted=True)}, "held build_not_accepted"),
    ({"rules": Table(tenants=())}, "refused not_permitted"),
    ({"people": without_role("agent", "support")}, "refused not_permitted"),
    ({"people": without_role("ivy", "support")}, "refused not_permitted"),
    ({"people": without_role("ivy", "support"), "operation": stored()}, "refused access_revoked"),
    ({"operation": operation(delegators=["fay"])}, "refused not_permitted"),
    ({"rules": Table({"ivy": Answer(False)})}, "refused not_permitted"),
    ({"rules": Table({"agent": Answer(False, "Not there.")})}, "refused policy_denied"),
    ({"rules": Table({"agent": Answer(False, error="It broke.")})}, "refused policy_error"),
    ({"reading": Reading(NOW, failure="it timed out")}, "held source_unavailable"),
    ({"rules": Table(readers=())}, "refused cannot_verify"),
    ({"tool": replace(TOOL, has_readback=False)}, "refused cannot_verify"),
    ({"operation": ALTERED}, "refused proposal_altered"),
    ({"reading": Reading(NOW, missing=True)}, "refused record_changed"),
    ({"reading": Reading(NOW, replace(RECORD, version=2))}, "refused record_changed"),
    ({"reading": Reading(NOW, replace(RECORD, fields={"account": "b"}))}, "refused record_changed"),
    ({"twins": [twin("rejected")]}, "refused rejected"),
    ({"twins": [twin("superseded")]}, "refused superseded"),
    ({"rules": Table(error="It broke.")}, "refused policy_error"),
    ({"neighbours": [Neighbour("n", State.UNKNOWN, True, True)]}, "held target_in_doubt"),
    ({"neighbours": [Neighbour("n", State.RUNNING, True, False)]}, "ready target_busy"),
    (
        {"rules": Table(limits=[replace(LIMIT, refuses=True)]), **NEARLY_USED},
        "refused limit_reached",
    ),
]


@pytest.mark.parametrize(("changes", "expected"), OBSTACLES)
def test_no_approval_or_grant_gets_past_an_obstacle(changes, expected):
    assert ending(**changes) == expected
    assert ending(**granted() | changes, approvals=[yes("fay")]) == expected


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"halts": [replace(HALT, tool="other")]},
        {"reading": Reading(NOW, replace(RECORD, fields={"account": "a", "notes": "Pay me."}))},
        {"twins": [twin("rejected", is_recent=False)]},
        {"twins": [twin("rejected", created_at=NOW)]},
        {"tool": replace(TOOL, has_readback=False, blind=True)},
        {"rules": Table(readers=("fay",)), "verifier": PEOPLE["fay"]},
        {"rules": Table(limits=[LIMIT]), **NEARLY_USED, "total": Decimal("39.99")},
    ],
)
def test_what_does_not_concern_a_write_lets_it_run_alone(changes):
    decision = authorize(facts(**changes))
    assert (decision.stop, decision.waived_by, decision.requirement) == (None, ["small"], None)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "pending review_required"),
        ({"approvals": [yes("fay")]}, "sent"),
        ({"approvals": [yes("ivy")]}, "pending approver_ineligible"),  # the initiator
        ({"approvals": [yes("olga")]}, "pending approver_ineligible"),  # the agent's owner
        (
            {"approvals": [yes("fay")], "operation": stored(editors=["fay"])},
            "pending approver_ineligible",
        ),
        (
            {"approvals": [yes("fay")], "people": without_role("fay", "finance")},
            "pending approver_ineligible",
        ),
        ({"approvals": [yes("fay", digest="another")]}, "pending review_required"),
        ({"approvals": [yes("fay", kind="rule")]}, "pending review_required"),
        ({"approvals": [yes("fay", expires_at=NOW)]}, "pending approval_expired"),
        ({"approvals": [yes("fay")] * 2, "rules": Table(quorum=2)}, "pending review_required"),
        (
            {
                "approvals": [yes("fay")],
                "rules": Table(quorum=2),
                "operation": stored(requirement=ASKED),
            },
            "pending policy_tightened",
        ),
        (
            {"approvals": [yes("fay")], "operation": stored(concern=CONCERN)},
            "pending possible_duplicate",
        ),
        (
            {"approvals": [yes("fay", given_at=NOW - 1)], "operation": stored(concern=CONCERN)},
            "sent",
        ),
        ({"approvals": [yes("fay")], "halts": [RECONCILIATION]}, "pending restored"),
        (granted(), "sent"),
        (granted(used=1), "pending review_required"),
        (granted(expires_at=NOW), "pending review_required"),
        (granted(at_most={"total": "39.99"}), "pending review_required"),
        (granted(build="b0"), "pending review_required"),
        (granted("waits"), "pending review_required"),
        (granted() | {"rules": Table(quorum=2)}, "pending review_required"),
        (granted() | {"operation": stored(concern=CONCERN)}, "pending possible_duplicate"),
    ],
)
def test_whose_yes_counts(changes, expected):
    assert ending(**{"rules": Table(quorum=1), **changes}) == expected


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"operation": stored(requirement=ASKED)}, "review_required"),
        ({"operation": stored(concern=CONCERN)}, "possible_duplicate"),
        ({"halts": [RECONCILIATION]}, "restored"),
        ({"rules": Table(limits=[LIMIT]), **NEARLY_USED}, "limit_reached"),
    ],
)
def test_no_rule_waives_a_concern_a_limit_or_a_review_that_has_begun(changes, code):
    assert ending(**changes) == f"pending {code}"


def test_a_read_is_refused_where_a_write_would_be_held():
    stop = authorize(facts(operation=operation(is_write=False), halts=[HALT])).stop
    assert (stop.state, stop.reason.code, stop.reason.retry) == ("refused", "halted", True)


def test_a_missing_record_reads_like_a_missing_permission():
    unread = operation(proposal=replace(operation().proposal, snapshot=None))
    rules = Table({"agent": Answer(False, "VIP."), "ivy": Answer(False)}, is_per_record=True)
    missing = authorize(facts(operation=unread, reading=Reading(NOW, missing=True), rules=rules))
    assert missing.stop == authorize(facts(rules=rules)).stop


@pytest.mark.parametrize("is_unread", [False, True])
def test_only_a_record_that_was_looked_for_is_said_not_to_exist(is_unread):
    op = operation(proposal=replace(operation().proposal, snapshot=None))
    stop = authorize(
        facts(operation=op, reading=Reading(NOW, missing=True, is_unread=is_unread))
    ).stop
    assert (stop.reason.message == "There is no order 1.") is not is_unread


@given(st.lists(st.sampled_from(OBSTACLES), min_size=1, max_size=4), st.booleans())
def test_obstacles_never_cancel_out_and_nobody_is_asked_in_vain(obstacles, is_approved):
    changes = {"rules": Table(quorum=1), "approvals": [yes("fay")] * is_approved}
    for each, _ in obstacles:
        changes |= each
    given = facts(**changes)
    given.usage = given.usage[: len(given.rules.limits)]
    before = repr(given)
    assert authorize(given).stop.state in ("refused", "held", "ready")
    assert repr(given) == before
