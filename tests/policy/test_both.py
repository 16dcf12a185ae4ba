"""Until changed rules are accepted, a call passes the old ones and the new."""

import json
import time

import pytest
from joserfc import jws
from joserfc.jwk import ECKey

import sayso
from tests.support.bank import DAY, Account, code_of, why
from tests.support.live import LARGE, OPEN, RAISE, SETTINGS

LIMIT = '[[limits]]\nname = "daily"\ntools = ["pay"]\nwindow = "1d"\n'
WINDOW = '[[windows]]\nname = "hours"\ntools = ["pay"]\ntimezone = "UTC"\n'
HOST = '[hosts.receiver]\ngrants.pay = { at_most = "500.00" }\n'
ISSUER = '[issuers.desk]\nissuer = "desk"\naudience = "sayso"\njwks = "keys.json"\n'
ONLY_FINANCE = '[review]\nreviewers = "finance"\n'
ASK_PAYMENTS = '@reviewers("payments") forbid (principal, action == Action::"pay", resource);'
FROZEN = (
    '@quorum("2") forbid (principal, action == Action::"pay", resource) when { resource.frozen };'
)


def change(live, settings, **cedar):
    live.write(settings, **cedar)
    live.reload()


def test_a_caller_is_added_only_once_accepted_and_removed_at_once(live):
    live.open()
    live.token("ivy")
    change(live, SETTINGS.replace('["support"]', '["finance"]'))
    for name in ("agent", "fay"):
        assert why(live.pay(by=name)) == ("refused", "not_permitted")
        assert live[name].call("holder", {"account_id": "a"}).result is None
    live.reaches(live.pay(by="ivy"), "succeeded")
    assert live.bank.paid == [("a", "40.00")]


def test_other_reviewers_are_asked_as_well_and_not_instead(live):
    live.open()
    change(live, SETTINGS.replace('"finance"', '"payments"'))
    op = live.approve(live.pay(150), "owner")
    assert (op.state, live.bank.paid) == ("pending", [])
    live.reaches(live.approve(op, "fay"), "succeeded")


def test_a_role_that_unaccepted_rules_escalate_to_already_needs_a_second_person(live):
    live.open()
    live.gates[-1].enrol("second", "person", roles=["admin"])
    more = 'reviewers = "finance"\nescalate_to = "controller"\nescalate_after = "1h"'
    change(live, SETTINGS.replace('reviewers = "finance"', more))
    live.token("fay")
    with pytest.raises(sayso.ChangeWaits):
        live["admin"].add_role("fay", "controller")


def test_a_role_that_only_unaccepted_rules_ask_gains_nothing_beyond_its_seat(live):
    live.open(SETTINGS + HOST + ONLY_FINANCE)
    live.token("ivy"), live.token("agent")
    run = live["receiver"].open_run("agent", initiator="ivy", request="Pay Ann.")
    change(live, SETTINGS + HOST + ONLY_FINANCE, review=ASK_PAYMENTS)
    op, newcomer = live.pay(), live["owner"]
    attempts = [
        (sayso.NotFound, lambda: newcomer.get_run(run.id)),
        (sayso.Forbidden, lambda: newcomer.add_deputy("ivy", valid_for="1d")),
        (sayso.Forbidden, lambda: newcomer.edit(op.id, op.digest, {"amount": 99})),
    ]
    for error, attempt in attempts:
        assert code_of(error, attempt)
    assert live["fay"].get_run(run.id).request == "Pay Ann."
    live.accept()
    for _, attempt in attempts:
        attempt()


def test_the_owner_of_a_tool_that_the_accepted_rules_never_knew_sees_no_runs(live):
    live.open(f'{OPEN}reviewers = "finance"\n{HOST}')
    live.token("ivy"), live.token("agent")
    run = live["receiver"].open_run("agent", initiator="ivy")
    live.write(OPEN.replace("tools.pay", "tools.pay2"))
    live.start(toolsets=till(live, name="pay2"))
    assert code_of(sayso.NotFound, live["owner"].get_run, run.id)


def test_an_approval_under_unaccepted_rules_vouches_for_no_later_call(live):
    by_name = ASK_PAYMENTS.replace('@reviewers("payments")', "").replace(
        ");",
        ') when { context.args.memo == "again" } unless { context.origin has account_id'
        ' && context.origin.account_id == "approved" };',
    )
    live.open(SETTINGS + HOST, review=by_name)
    live.token("ivy"), live.token("agent")
    agent = live.gates[-1].client(live["receiver"].open_run("agent", initiator="ivy").token)
    at_first = ASK_PAYMENTS.replace(");", ') when { context.args.memo == "" };')
    change(live, SETTINGS + HOST, review=at_first)
    first = agent.call("pay", {"account_id": "a", "amount": 1})
    live.reaches(live.approve(first, "owner"), "succeeded")
    again = agent.call("pay", {"account_id": "a", "amount": 2, "memo": "again"})
    assert why(again) == ("pending", "review_required")


def test_a_new_escalation_lets_nobody_stand_in(live):
    live.open()
    more = 'reviewers = "finance"\nescalate_to = "payments"\nescalate_after = "1s"'
    change(live, SETTINGS.replace('reviewers = "finance"', more))
    op = live.pay(150)
    live.pass_time(60)
    assert code_of(sayso.Forbidden, live.approve, op, "owner")
    assert live.bank.paid == []


def test_the_limits_of_both_count_even_under_one_name(live):
    live.open(f'{SETTINGS}{LIMIT}amount = "100.00"\nper = "target"\nthen = "refuse"')
    change(live, f'{SETTINGS}{LIMIT}count = 2\nthen = "refuse"')
    calls = [(60, "a"), (61, "a"), (62, "b"), (1, "c")]
    assert [live.pay(*each).state for each in calls] == ["succeeded", "refused"] * 2
    assert live.bank.paid == [("a", "60.00"), ("b", "62.00")]


def test_an_old_limit_does_not_borrow_the_reviewers_of_a_new_rule(live):
    live.open(f'{OPEN}{LIMIT}amount = "100.00"')
    change(live, SETTINGS.replace('"finance"', '"payments"'))
    op = live.approve(live.pay(9_000), "owner")
    assert (op.state, live.bank.paid) == ("pending", [])


def test_a_plan_is_counted_whole_against_the_old_limit(live):
    live.open(f'{OPEN}{LIMIT}amount = "100.00"')
    change(live, f'{OPEN}{LIMIT}amount = "100000.00"')
    steps = [{"tool": "pay", "arguments": {"account_id": it, "amount": 60}} for it in "ab"]
    assert (live["agent"].propose_plan("Pay two", steps).state, live.bank.paid) == ("pending", [])


@pytest.mark.parametrize("is_removed", [True, False])
def test_a_window_stays_closed(live, is_removed):
    days = [time.strftime("%Y-%m-%d", time.gmtime(time.time() + n * DAY)) for n in range(2)]
    live.open(f"{SETTINGS}{WINDOW}closed = [{', '.join(days)}]")
    change(live, SETTINGS if is_removed else SETTINGS + WINDOW)
    op = live.pay()
    assert (why(op), live.bank.paid) == (("held", "window_closed"), [])
    live.accept()
    live.reaches(op, "succeeded")


def test_a_host_grants_no_more_than_both_allow(live):
    live.open(SETTINGS + HOST)
    live.token("ivy"), live.token("agent")
    change(live, SETTINGS + HOST.replace("500.00", "50000.00") + "[hosts.other]")
    host, other = live["receiver"], live.gates[-1].client(live.gates[-1].enrol("other", "service"))
    run = host.open_run("agent", initiator="ivy")
    assert code_of(sayso.Forbidden, host.grant, run.id, "pay", {}, at_most={"amount": "9000.00"})
    assert code_of(sayso.Forbidden, other.open_run, "agent", initiator="ivy")
    host.grant(run.id, "pay", {}, at_most={"amount": "500.00"})
    live.gates[-1].client(run.token).call("pay", {"account_id": "a", "amount": 400})
    assert live.bank.paid == [("a", "400.00")]


def test_a_key_that_is_added_to_an_issuer_s_file_counts_only_once_accepted(live):
    def publish(*keys):
        listed = [key.as_dict(private=False) for key in keys]
        (live.folder / "keys.json").write_text(json.dumps({"keys": listed}))

    def exchange(key):
        claims = {"iss": "desk", "aud": "sayso", "exp": time.time() + 600, "run": run.id}
        claims |= {"jti": key.kid, "tool": "pay", "at_most": {"amount": "200.00"}}
        token = jws.serialize_compact({"alg": "ES256", "kid": key.kid}, json.dumps(claims), key)
        return live["receiver"].exchange(run.id, token)

    old, new = (ECKey.generate_key("P-256", {"kid": kid}) for kid in ("old", "new"))
    publish(old)
    live.open(f'{SETTINGS}{HOST}{ISSUER}grants.pay = {{ at_most = "300.00" }}')
    live.token("ivy"), live.token("agent")
    run = live["receiver"].open_run("agent", initiator="ivy")
    publish(old, new)
    assert code_of(sayso.Forbidden, exchange, new) == "bad_signature"
    live.reload()
    assert code_of(sayso.Forbidden, exchange, new) == "bad_signature"
    assert exchange(old).maker == "desk"
    live.accept()
    assert exchange(new).maker == "desk"


def till(live, *, owner="payments", model=Account, name="pay"):
    """The bank's tools, declared afresh."""
    tools = sayso.Toolset("bank", owner=owner, currency="USD")

    def account(account_id: str) -> model:
        return model(version=1)

    def pay(ctx: sayso.Attempt, account_id: str, amount: sayso.Amount):
        live.bank.enter(account_id, amount, ctx.operation_id)

    def holder(account_id: str):
        return "ann"

    def entries(account_id: str):
        return [sayso.Effect(it, operation_id=it["operation_id"]) for it in live.bank.entries]

    pay.__name__ = name
    write = tools.write(target=account, writes=["payments"])(pay)
    write.readback(confirms=["account_id", "amount"])(entries)
    tools.read(target=account)(holder)
    return [tools]


class Bare(sayso.Record):
    holder: sayso.Trusted[str] = "ann"


def test_where_the_old_rules_no_longer_fit_a_write_waits_for_all_whom_they_could_ask(live):
    live.open(f'{OPEN}{LIMIT}amount = "500.00"\nthen = "refuse"', review=FROZEN)
    live.write(OPEN.replace('["support"]', '["support", "finance"]'), review="")
    live.start(toolsets=till(live, model=Bare))
    assert why(live.pay(by="fay")) == ("refused", "not_permitted")
    assert why(live.pay(501)) == ("refused", "limit_reached")
    assert live["agent"].call("holder", {"account_id": "a"}).result == "ann"
    op = live.approve(live.pay(1))
    assert (op.state, "no longer fit" in op.reason.message, live.bank.paid) == ("pending", True, [])
    live.reaches(live.approve(op, "finn"), "succeeded")


def test_a_tool_that_the_old_rules_never_knew_waits_for_its_owner(live):
    live.open(OPEN, review=LARGE)
    live.write(
        OPEN.replace("tools.pay", "tools.pay2").replace('reviewers = "finance"', ""), review=""
    )
    live.start(toolsets=till(live, name="pay2"))
    op = live["agent"].call("pay2", {"account_id": "a", "amount": 1})
    assert (op.state, op.reason.responsible, live.bank.paid) == ("pending", "payments", [])
    live.accept()
    live.reaches(live["agent"].call("pay2", {"account_id": "b", "amount": 2}), "succeeded")


def test_another_owner_does_not_replace_the_reviewers(live):
    live.write(SETTINGS.replace('reviewers = "finance"', ""))
    live.start(toolsets=till(live))
    live.start(toolsets=till(live, owner="finance"))
    assert (live.approve(live.pay(9_000)).state, live.bank.paid) == ("pending", [])


def test_a_tool_keeps_its_owner_until_another_is_accepted(live):
    live.open(OPEN.replace('reviewers = "finance"', ""))
    op = live.pay()
    live.start(toolsets=till(live, owner="finance"))
    (tool,) = (each for each in live["admin"].tools() if each.name == "pay")
    attempts = [
        (sayso.Forbidden, lambda it: it.accept_build("pay", tool.build, not_drilled="A sample.")),
        (sayso.Forbidden, lambda it: it.halt("Stop", tool="pay")),
        (sayso.NotFound, lambda it: it.get(op.id)),
    ]
    for newcomer, owner in (("fay", "owner"), ("owner", "fay")):
        for error, attempt in attempts:
            assert code_of(error, attempt, live[newcomer])
            attempt(live[owner])
        if newcomer == "fay":
            live.accept()


def test_a_write_under_accepted_rules_is_asked_of_one_set(live):
    live.open()
    live.edit(*RAISE)
    live.reload()
    live.accept()
    assert not live.gates[-1]._home()[1].policy.tools["pay"].sets


def test_a_record_is_said_to_be_missing_only_if_both_sets_open_every_record(live):
    live.open()
    assert live.pay(40, "nobody").reason.message == "There is no account nobody."
    only_one = """permit (principal in Role::"support", action, resource == Account::"a");"""
    change(live, SETTINGS.replace('["support"]', '["finance"]'), access=only_one)
    closed, missing = (live.pay(40, name).reason.message for name in ("b", "nobody"))
    assert closed.replace("account b", "account nobody") == missing
