"""Paths through tools, and what the check sees in a tool's declaration and code."""

import hmac

import pytest

import sayso
from tests.support.checks import EVERYONE, findings, office, paths, rule

RETURNED = rule('resource.status == "returned"')
ENDING = 'order.status -> rule "it" -> refund runs alone'


def may(who, *names, condition=""):
    actions = ", ".join(f'Action::"{name}"' for name in names)
    return f"permit (principal {who}, action in [{actions}], resource) {condition};"


def with_set_status(**declared):
    tools, order = office()

    @tools.write(target=order, **{"writes": ["order.status"]} | declared)
    def set_status(order_id: str, status: str) -> None: ...

    return tools


@pytest.mark.parametrize("writes", [["order.status"], ["Order.status"], ["order"], None])
def test_a_trusted_field_that_a_reviewed_tool_writes_still_counts(writes):
    review = RETURNED + rule("true", "forbid", "set_status", "")
    found = findings(review, tools=with_set_status(writes=writes))
    assert paths(found) == [f"ticket text -> agent -> set_status -> {ENDING}"]


def test_a_chain_through_two_agents_is_shown_whole():
    access = may('in Role::"intake"', "add_note")
    access += may('in Role::"billing"', "lookup", "set_status", "refund")
    assert paths(findings(RETURNED, access, with_set_status())) == [
        "ticket text -> agent -> add_note -> order.notes -> lookup -> another agent (billing)"
        f" -> set_status -> {ENDING}"
    ]


@pytest.mark.parametrize(
    "access",
    [
        may("is Person", "set_status"),
        may('== Service::"sync"', "set_status"),
        may('in Role::"ops"', "set_status", condition="when { principal is Person }"),
        may("", "set_status") + rule("unless { principal is Service }", "forbid", "set_status", ""),
    ],
)
def test_a_tool_that_no_agent_may_call_passes_on_only_what_it_copies(access):
    access += may("", "add_note", "refund")
    assert findings(RETURNED, access, with_set_status(copies=["order.paid"])) == []
    for reads in (["order.notes"], None):
        assert paths(findings(RETURNED, access, with_set_status(copies=reads))) == [
            f"ticket text -> agent -> add_note -> order.notes -> set_status -> {ENDING}"
        ]


def test_a_forbid_that_stops_only_some_agents_hides_no_path():
    some = rule('principal is Agent && principal.name == "bot"', "forbid", "set_status", "")
    assert paths(findings(RETURNED, EVERYONE + some, with_set_status(copies=[])))


def test_a_write_to_a_model_within_a_record_counts():
    tools = with_set_status(writes=["address.country"])
    found = findings(rule('resource.address.country == "DE"'), tools=tools)
    assert paths(found) == [
        'ticket text -> agent -> set_status -> address.country -> rule "it" -> refund runs alone'
    ]


def test_a_readback_may_read_only_what_its_own_tool_writes():
    def check(reads, **declared):
        tools, order = office()

        @tools.write(target=order, writes=["credits"], **declared)
        def credit(order_id: str) -> None: ...

        @credit.readback(reads=reads)
        def saved() -> list[sayso.Effect]: ...

        return findings(tools=tools)

    assert check(["credits", "order.paid"]) == []
    assert paths(check(["order.notes"])) == [
        "ticket text -> agent -> add_note -> order.notes -> readback -> credit succeeded"
    ]
    assert paths(check(["inbox"])) == ["customer -> inbox -> readback -> credit succeeded"]
    assert paths(check(["refunds"], allow={"refunds": "Rows carry the operation's id."})) == []
    assert [each.kind for each in check(None)] == ["undeclared"]


@pytest.mark.parametrize("name", ["order.staus", "orders.status"])
def test_a_misspelt_write_is_a_warning_with_a_hint(name):
    (finding,) = findings(RETURNED, tools=with_set_status(writes=[name]))
    assert (finding.kind, finding.severity) == ("undeclared", "warning")
    assert "'order.status'" in finding.fix


def test_a_code_that_the_tool_itself_compares_is_found():
    tools, order = office()

    @tools.write(target=order, writes=[], allow={"is_admin": "The role to give."})
    def pay(
        ctx: sayso.Attempt,
        order_id: str,
        approval_code: str,
        confirmed: bool,
        is_admin: bool,
        rma: str,
        pin: str,
        token: str,
        country_code: str,
    ) -> None:
        if rma.strip() != "RMA-4471" or not hmac.compare_digest(ctx.arguments["pin"], "1234"):
            raise sayso.Declined("wrong code")
        if country_code not in ("DE", "FR") or token == "":
            raise sayso.Declined("incomplete")
        if "approved" not in order(order_id).notes.lower():
            raise sayso.Declined("not approved")

    found = [each for each in findings(tools=tools) if not each.excepted_because]
    assert sorted((each.severity, each.path[2]) for each in found) == [
        *(("error", f"argument {name}") for name in ("approval_code", "confirmed", "pin", "rma")),
        ("warning", "add_note"),
    ]
