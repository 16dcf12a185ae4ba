"""Approve one call, and allow more like it. The shop's ledger says what happened."""

import asyncio

import pytest

import sayso
from sayso.queries.review import operation_page
from sayso.runs import granting as grants
from sayso.server.inbox import granting
from tests.support.gates import served
from tests.support.inbox import send, words
from tests.support.pages import Visitor
from tests.support.programs import eventually
from tests.support.shop import together
from tests.support.web import Scripted, reply

ANY = {"at_most.amount": "200", "bound.order_id": "any", "bound.destination": "any"}


@pytest.fixture
def run(shop):
    run = shop["host"].open_run("agent", initiator="clerk", request="Refund order 5001.")
    shop.tokens["in-run"] = run.token
    return run


@pytest.fixture
def reviewer(visit):
    return visit("reviewer")


def page_of(visitor, op):
    return visitor.page(f"/operations/{op.id}")


def test_a_grant_covers_the_rest_of_the_run_within_its_bounds(shop, run, reviewer):
    op = shop.refund("150.00", caller="in-run")
    send(reviewer, page_of(reviewer, op), "grant", **ANY, uses="2")
    shop.reaches(op, "succeeded")
    assert shop.refund("200.00", "5002", caller="in-run", wait=60).state == "succeeded"
    over = shop.refund("200.01", "5003", caller="in-run")
    assert shop.refund("150.00", "5004").state == over.state == "pending"
    page = page_of(reviewer, over)
    assert "Destination: Any Used 1 of 2" in words(page)
    send(reviewer, page, "revoke", grant=shop["reviewer"].grants(run.id)[0].id)
    assert shop.refund("150.00", "5005", caller="in-run").state == "pending"
    assert [row[:2] for row in shop.refunds()] == [("5001", 150_00), ("5002", 200_00)]


def test_a_bad_form_neither_approves_nor_grants(shop, run, reviewer):
    op = shop.refund("150.00", caller="in-run")
    page = page_of(reviewer, op)
    for name, text in (("uses", "lots"), ("uses", "1001"), ("at_most.amount", "1.001")):
        bad = send(reviewer, page, "grant", **{**ANY, "uses": "2", name: text})
        assert (bad.status_code, f'value="{text}"' in bad.text) == (422, True)
    for name in ("digest", "grounds"):
        assert send(reviewer, page, "grant", **ANY, uses="2", **{name: "x"}).status_code == 409
    assert (shop["reviewer"].get(op.id).state, shop["reviewer"].grants(run.id)) == ("pending", [])


def test_a_call_that_waited_longer_cannot_take_the_place_of_the_one_shown(shop, run, reviewer):
    *others, shown = [shop.refund("150.00", f"500{n}", caller="in-run") for n in range(1, 5)]
    send(reviewer, page_of(reviewer, shown), "grant", **ANY, uses="1")
    assert shop["reviewer"].get(shown.id, wait=10).state == "succeeded"

    def states():
        return sorted(shop["reviewer"].get(op.id).state for op in others)

    eventually(lambda: states() == ["pending", "pending", "succeeded"])
    assert len(shop.refunds()) == 2


def test_a_form_that_is_sent_several_times_at_once_grants_once(shop, run, reviewer):
    page = page_of(reviewer, shop.refund("150.00", caller="in-run"))
    together(*[lambda: send(reviewer, page, "grant", uses="2", **{"at_most.amount": "120"})] * 6)
    (made,) = shop["reviewer"].grants(run.id)
    assert made.arguments == {"order_id": "5001", "destination": "ACCT-5001"}


def test_a_rejection_at_the_last_moment_stops_the_grant(shop, run, reviewer, monkeypatch):
    op = shop.refund("150.00", caller="in-run")
    page, look = page_of(reviewer, op), operation_page.of

    async def look_then_reject(*arguments):
        found = await look(*arguments)
        monkeypatch.setattr(operation_page, "of", look)
        await asyncio.to_thread(shop["second-reviewer"].reject, op.id, op.digest)
        return found

    monkeypatch.setattr(operation_page, "of", look_then_reject)
    assert send(reviewer, page, "grant", **ANY, uses="2").status_code == 409
    assert (shop["reviewer"].grants(run.id), shop.refunds()) == ([], [])


def test_the_page_says_when_only_the_approval_counted(shop, run, reviewer, monkeypatch):
    op = shop.refund("150.00", caller="in-run")
    page = page_of(reviewer, op)
    shop["admin"].halt("Stocktaking.")  # so that it is still unsent when the page comes back
    monkeypatch.setattr(grants, "_MOST_GRANTS", 0)
    said = words(send(reviewer, page, "grant", **ANY, uses="2"))
    assert "You approved this one, but no more were allowed. A run holds 0 grants" in said


def test_whoever_can_withdraw_is_told_that_another_grant_may_still_send_it(shop, run, reviewer):
    op = shop.refund("150.00", caller="in-run")
    shop["admin"].halt("Stocktaking.")
    page = send(reviewer, page_of(reviewer, op), "grant", **ANY, uses="2")
    assert "It allows nothing until the request that was approved with it is done" in words(page)
    assert "may still let it through" not in words(page)
    shop["host"].grant(run.id, "issue_refund", at_most={"amount": "200"})
    assert "may still let it through" in words(page_of(reviewer, op))


def test_no_grant_is_made_when_the_record_changed_under_the_page(shop, run, reviewer, monkeypatch):
    monkeypatch.setattr(granting, "_WAIT_SECONDS", 50)  # so that a slow machine sees the same
    op = shop.refund("600.00", caller="in-run")
    page = page_of(reviewer, op)
    decide = granting.decide.decide

    async def at_the_last_moment(*arguments):
        shop.ledger("UPDATE orders SET version = version + 1 WHERE id = '5001'")
        return await decide(*arguments)

    monkeypatch.setattr(granting.decide, "decide", at_the_last_moment)
    page = send(reviewer, page, "grant", uses="2", **{"at_most.amount": "600"})
    assert "no more were allowed. It was not carried out on your approval" in words(page)
    assert shop["agent"].get(op.id).reason.code == "record_changed"
    assert shop.refund("600.00", caller="in-run").state == "pending"
    assert (shop["reviewer"].grants(run.id), shop.refunds()) == ([], [])


@pytest.fixture
def held(shop, run, reviewer):
    """Approved with a grant during a halt. Gives the operation, and what lifts the halt."""
    op = shop.refund("150.00", caller="in-run")
    halt = shop["admin"].halt("Stocktaking.")
    send(reviewer, page_of(reviewer, op), "grant", **ANY, uses="2")
    shop.reaches(op, "held")
    return op, lambda: shop["admin"].resume(halt.id)


def footing(shop, run):
    (made,) = shop["reviewer"].grants(run.id)
    return made.footing


def test_a_grant_falls_when_the_approved_call_is_refused_later(shop, run, reviewer, held):
    op, resume = held
    shop.ledger("UPDATE orders SET version = version + 1 WHERE id = '5001'")
    resume()
    shop.reaches(op, "refused")
    for order in ("5001", "5002"):
        assert shop.refund("150.00", order, caller="in-run").state == "pending"
    assert (footing(shop, run), shop.refunds()) == ("fallen", [])
    assert "was not done on that approval" in words(page_of(reviewer, op))


@pytest.mark.parametrize("approver", ["reviewer", "second-reviewer"])
def test_a_grant_falls_with_a_withdrawal_whoever_approves_next(shop, run, held, approver):
    op, resume = held
    shop["reviewer"].withdraw(op.id)
    assert footing(shop, run) == "fallen"
    resume()
    shop.approve(shop.reaches(op, "pending"), approver)
    shop.reaches(op, "succeeded")
    assert shop.refund("150.00", "5002", caller="in-run").state == "pending"
    assert [row[0] for row in shop.refunds()] == ["5001"]


def test_a_grant_falls_when_the_approved_write_fails(shop, run, held):
    op, resume = held

    def decline(ask, method, *steps, **more):
        if (method, *steps) == ("POST", "refunds"):
            raise sayso.Declined("Not today.")
        return ask(method, *steps, **more)

    with shop.intercepted(decline):
        resume()
        shop.reaches(op, "failed")
    assert shop.refund("150.00", caller="in-run").state == "pending"
    assert (footing(shop, run), shop.refunds()) == ("fallen", [])


def test_a_grant_allows_nothing_while_the_approved_write_is_in_doubt(shop, run, held):
    op, resume = held
    shop.fault("readback_down")
    resume()
    shop.reaches(op, "unknown")
    other = shop.refund("150.00", "5002", caller="in-run")
    assert (other.state, footing(shop, run)) == ("pending", "waits")
    shop.fault("none")
    shop.reaches(other, "succeeded")
    assert shop.refund("150.00", caller="in-run", key="again").state == "pending"
    assert [row[0] for row in shop.refunds()] == ["5001", "5002"]


def test_what_the_approved_call_left_out_must_be_left_out_again(tmp_path):
    toml = """
        environment = "development"
        tools.edit = { callers = ["staff"], review = "always", reviewers = "finance" }
        [http.api]
        url = "%s"
        owner = "ops"
        [http.api.writes.edit]
        arguments.n = "integer"
        arguments.iban = { type = "string", optional = true, nullable = true }
        guarantee = "blind"
        request = "PATCH /suppliers/{n}"
        json.iban = "{iban}"
    """
    with Scripted() as api:
        api.routes["*"] = reply(204)
        (tmp_path / "sayso.toml").write_text(toml % api.url)
        with sayso.Gate(tmp_path) as gate, served(gate.app) as url:
            gate.enrol("fay", "person", roles=["finance"])
            clerk = gate.client(gate.enrol("clerk", "person", roles=["staff"]))
            gate.enrol("agent", "agent", roles=["staff"], owner="clerk")
            agent = gate.client(clerk.open_run("agent", initiator="clerk").token)
            with Visitor(gate, url, "fay") as fay:
                page = page_of(fay, agent.call("edit", {"n": 1}))
                send(fay, page, "grant", **{"bound.n": "any"}, uses="5")
            assert agent.call("edit", {"n": 2}, wait=60).state == "unverified"
            for iban in ("DE89", None):
                assert agent.call("edit", {"n": 3, "iban": iban}).state == "pending"
    assert [each.body for each in api.seen] == [b"{}", b"{}"]
