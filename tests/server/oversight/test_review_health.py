import re

import pytest

from sayso.kernel.model.review import Demand, Requirement
from sayso.queries.oversight import review_health
from sayso.queries.oversight.review_figures import Cause, Decision, Interruption, measure
from tests.support.oversight import outsider, visit, words
from tests.support.programs import eventually

HOUR, DAY = 3_600, 86_400
NO_RULE = "Issue refund, by default"


def tables(page):
    """Each table as rows of text, having checked that its chart says the same."""
    found = []
    for chart, body in re.findall(r"<svg(.*?)</svg>.*?<tbody>(.*?)</tbody>", page.text, re.S):
        rows = [re.findall(r"<t[hd][^>]*>([^<]*)<", row) for row in body.split("<tr>")[1:]]
        assert re.findall(r">([^<]*)</text>", chart) == [it for row in rows for it in row[:2]]
        found.append([" | ".join(row) for row in rows])
    return found


def enter_run(shop, opener="clerk", name="worker"):
    run = shop[opener].open_run("agent", **{"initiator": "clerk"} if opener == "host" else {})
    shop.tokens[name] = run.token
    return run


@pytest.mark.both_databases
def test_the_figures_are_those_of_a_history_worked_out_beforehand(shop, monkeypatch):
    monkeypatch.setattr(review_health, "_BATCH", 2)

    def after(hours, op):
        assert op.state == "pending"
        shop.pass_time(hours * HOUR)
        return op

    enter_run(shop, name="old")
    shop.approve(shop.refund("110.00", "5009", caller="old"), wait=60)
    shop.pass_time(40 * DAY)

    enter_run(shop, name="busy")  # three interruptions
    shop.approve(after(2, shop.release(caller="busy")), wait=60)
    op = after(4, shop.refund("200.00", "5001", caller="busy"))
    shop["reviewer"].reject(op.id, op.digest)
    op = after(6, shop.refund("800.00", "5002", caller="busy"))
    shop.approve(op)
    shop.approve(op, "second-reviewer", wait=60)

    enter_run(shop, name="parent")  # one, in the run to which it hands the work
    enter_run(shop, "parent", "child")
    op = after(8, shop.refund("150.00", "5003", caller="child"))
    shop["second-reviewer"].edit(op.id, op.digest, {"amount": "50.00"}, wait=60)

    run = enter_run(shop, "host", "granted")  # none
    shop["host"].grant(run.id, "issue_refund", at_most={"amount": "250.00"})
    assert shop.refund("200.00", "5004", caller="granted", wait=60).state == "succeeded"

    after(0, shop.refund("120.00", "5005"))  # in no run, and undecided
    mail = {"to": "x@example.com", "subject": "Hello", "body": "Hello."}
    after(0, shop["other-agent"].call("send_email", mail))

    admin = visit(shop, "admin")
    page = admin.page("/health")
    assert "Interruptions 5 Per task 1.33 Approved 60% Typical time to decide 6.0 h" in words(page)
    spread, asked, said, took = tables(page)
    assert spread == [
        *("None | 1 | 33%", "1 | 1 | 33%", "2 | 0 | 0%"),
        *("3 | 1 | 33%", "4 | 0 | 0%", "5 or more | 0 | 0%"),
    ]
    assert asked == [
        f"{NO_RULE} | 3 | 0.67",
        "A limit was reached | 1 | 0.33",
        "hold-releases | 1 | 0.33",
        "large-refunds | 1 | 0.33",
    ]
    assert (said[0], said[3]) == (f"{NO_RULE} | 0% | 0 | 1 | 1", "large-refunds | 100% | 2 | 0 | 0")
    assert (took[0], took[2]) == (f"{NO_RULE} | 6.0 h | 8.0 h", "hold-releases | 2.0 h | 2.0 h")
    lengths = re.findall(r'class="bar" y="23" width="([\d.]+)%"', page.text)
    assert lengths[6:14] == ["100.0", "33.33", "33.33", "33.33", "0.0", "100.0", "100.0", "100.0"]
    assert "Always approved" not in page.text

    assert tables(admin.page("/health", by="reviewer"))[1:] == [
        ["reviewer | 3 | 1.00", "second-reviewer | 2 | 0.67"],
        ["reviewer | 67% | 2 | 1 | 0", "second-reviewer | 50% | 1 | 0 | 1"],
        ["reviewer | 4.0 h | 6.0 h", "second-reviewer | 7.0 h | 8.0 h"],
    ]
    assert "Interruptions 6 Per task 1.25 Approved 67%" in words(admin.page("/health", days=90))
    theirs = outsider(shop, "admin").page("/health")
    assert tables(theirs)[0] == ["Send email, by default | 1 | \u2013"]

    # The newest four begin inside the busy run, which is then left out of the figures per run.
    monkeypatch.setattr(review_health, "_MOST_OPERATIONS", 4)
    cut = words(admin.page("/health"))
    assert ("These figures start at" in cut, "Interruptions 3 Per task 0.50" in cut) == (True, True)


def test_a_rule_that_is_waved_through_is_named(shop, monkeypatch):
    monkeypatch.setattr("sayso.queries.oversight.review_figures.FLAG_DECISIONS", 2)
    monkeypatch.setattr("sayso.queries.oversight.review_figures.FLAG_SECONDS", HOUR)
    for order in ("5001", "5002"):
        shop.approve(shop.refund("120.00", order))
    shop.approve(shop.release())
    page = words(visit(shop, "investigator").page("/health"))
    assert re.findall(r"Always approved within seconds: (.*?)\.", page) == [NO_RULE]


@pytest.mark.parametrize(
    ("decisions", "is_flagged"),
    [
        ([("approved", 30)] * 10, True),
        ([("approved", 3)] * 9 + [("approved", HOUR)], True),
        ([("approved", 3)] * 8 + [("approved", 31)] * 2, False),
        ([("approved", 3)] * 9, False),
        ([("approved", 3)] * 500 + [("rejected", 3)], False),
        ([("approved", 3)] * 500 + [("edited", 3)], False),
        ([], False),
    ],
)
def test_the_flag_needs_ten_quick_approvals_and_nothing_else(decisions, is_flagged):
    rule = Cause("rule", "refunds")
    asked = Interruption(None, [rule], [Decision("fay", *each) for each in decisions])
    assert measure([asked], 0).by_cause[rule].is_waved_through is is_flagged


def test_a_requirement_names_every_rule_that_asked_and_each_other_cause():
    causes = [("repeat", "b"), ("review_required", "b"), ("review_required", "a")]
    need = Requirement.of([Demand(code, "Why.", "finance", 1, 60, rule) for code, rule in causes])
    assert (need.rules, need.other_causes) == (["a", "b"], ["repeat"])


def test_a_cause_that_no_rule_gave_is_named_in_words(shop):
    token = shop["admin"].issue_token("agent")
    shop.tokens["leaked"] = token.token
    shop.refund("200.00", caller="leaked")
    shop["admin"].revoke_token(token.id)
    admin = visit(shop, "admin")
    eventually(lambda: "A token was revoked" in words(admin.page("/health")))
