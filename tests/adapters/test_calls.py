"""Bad calls, a gate that is down, and the ways to wait, through each real framework."""

import asyncio

import pytest

import sayso
from sayso.adapters import StillWaiting
from tests.adapters.harness import Call, refund
from tests.support import gates
from tests.support.shop import together

pytestmark = pytest.mark.slow


def test_the_model_is_offered_the_tools_and_can_mend_each_bad_call(shop, agent):
    it = agent(
        [Call("read", "lookup_order", {"order_id": "7731"})],
        [refund("precise", "40.001")],
        [Call("missing", "issue_refund", {"order_id": "5001"})],
        [refund("misspelt", "40.00", destinatoin="ACCT-1")],
        [refund("reserved", "40.00", ctx=1, config=2, run_manager=3, self=4)],
        [refund("repeat", "40.00", repeat_of=7)],
        [refund("elsewhere", "40.00", destination="ACCT-9")],
        [refund("mended", 40.1, repeat_of="")],
    )
    outcome = it.start()
    assert outcome("read")["result"]["account"] == "ACCT-1"
    blamed = {"precise": "amount", "missing": "amount", "misspelt": "Did you mean 'destination'"}
    for call_id, words in (blamed | {"reserved": "ctx", "repeat": "repeat_of"}).items():
        assert (outcome(call_id)["state"], words in outcome(call_id)["message"]) == (
            "invalid",
            True,
        )
    assert "not the account that paid" in outcome("elsewhere")["message"]
    assert shop.refunds() == [("5001", 4010, "ACCT-5001")]
    description, schema = it.offered["issue_refund"]
    assert description == "Refund part or all of an order."
    assert list(schema["properties"]) == ["order_id", "amount", "destination", "repeat_of"]
    assert list(it.offered["lookup_order"][1]["properties"]) == ["order_id"]


def test_a_deliberate_repeat_waits_for_a_person(shop, agent):
    first = shop.refund("40.00", wait=60)
    it = agent([refund("a", "40.00", repeat_of=first.id)])
    (waiting,) = it.start().waiting
    assert len(shop.refunds()) == 1
    shop.approve(shop["reviewer"].get(waiting.operation), wait=60)
    assert (it.resume().states, len(shop.refunds())) == ([("a", "succeeded")], 2)


def test_nothing_runs_while_the_gate_is_unreachable_and_the_write_resumes_later(shop, agent):
    it = agent([Call("read", "lookup_order", {"order_id": "5001"})], [refund("a", "40.00")])

    async def bad_gateway(scope, receive, send):
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 502})
            await send({"type": "http.response.body"})

    with gates.served(bad_gateway) as url:
        it.gated.connect(url, shop.tokens["agent"])
        (waiting,) = it.start().waiting
        assert (waiting.operation, waiting.state, shop.requests()) == (None, "no_answer", 0)
        try:
            assert it.resume().waiting == [waiting]
        except StillWaiting as error:
            assert "did not answer" in str(error)  # noqa: PT017
    it.gated.connect(shop.url, shop.tokens["agent"])
    outcome = it.resume()
    assert outcome.states == [("a", "succeeded"), ("read", "no_answer")]
    assert url not in outcome("read")["message"]
    assert len(shop.refunds()) == 1


def test_without_pausing_the_model_hears_the_id_and_the_gate_acts_alone(shop, agent):
    outcome = agent([refund("a", "200.00")], pause=False).start()
    assert (outcome.waiting, outcome.states, shop.refunds()) == ([], [("a", "pending")], [])
    assert "do not say that it is done" in outcome("a")["message"]
    shop.approve(shop["reviewer"].get(outcome("a")["operation"]), wait=60)
    assert len(shop.refunds()) == 1


def test_a_held_call_pauses_and_a_call_that_stays_sees_the_halt_lifted(shop, agent):
    halt = shop["admin"].halt("Not now.")
    assert [each.state for each in agent([refund("a", "40.00")]).start().waiting] == ["held"]
    staying = agent([refund("a", "40.00")], wait=60)
    outcome, _ = together(staying.resume, lambda: shop["admin"].resume(halt.id))
    assert (outcome.states, len(shop.refunds())) == ([("a", "succeeded")], 1)


def test_an_unknown_outcome_is_not_shown_with_a_receipt(shop, agent):
    shop.fault("readback_down")
    heard = agent([refund("a", "40.00")]).start()("a")
    assert (heard["state"], "result" in heard) == ("unknown", False)
    assert "Do not repeat it." in heard["message"]


def test_runs_at_once_keep_their_own_initiator_and_scope(framework, shop, agent):
    shop.enrol("ana", "person", roles=["support"])
    gated = framework.Gated(shop.url, shop.tokens["agent"], host=shop.tokens["host"])
    both = [agent([refund("a", "40.00")], thread=name, gated=gated) for name in ("one", "two")]

    async def work(it, key, **terms):
        async with gated.run(key, **terms):
            return (await it.begin("Help."))("a")

    async def at_once():
        return await asyncio.gather(
            work(both[0], "one", scope=["lookup_order"]), work(both[1], "two", initiator="ana")
        )

    narrow, wide = asyncio.run(at_once())
    assert narrow["code"] == "out_of_scope"
    assert (shop["reviewer"].get(wide["operation"]).initiator, len(shop.refunds())) == ("ana", 1)


def test_with_a_host_no_call_is_made_outside_a_run(shop, agent):
    it = agent([refund("a", "40.00")], host=shop.tokens["host"])
    with it.gated.run("earlier"):
        pass
    with pytest.raises(Exception, match="issue_refund was called outside a run"):
        it.start()
    assert shop["agent"].operations().items == []


def test_a_revoked_token_is_the_applications_error_and_not_the_models(shop, agent):
    it = agent([refund("a", "40.00")])
    shop["admin"].disable("agent")
    with pytest.raises(Exception, match="agent is disabled") as raised:
        it.start()
    assert sayso.Unauthenticated in (raised.type, type(raised.value.__cause__))
    assert shop.requests() == 0
