"""Which rules raise an alarm, and which do not."""

import pytest

import sayso
from tests.support.checks import EVERYONE, LIMIT, findings, office, paths, rule

NOTES = "ticket text -> agent -> add_note -> order.notes"
IN_NOTES = 'resource.notes like "*RMA-4471*"'


def verdict(found):
    return [(each.severity, each.kind) for each in found]


SOUND = [
    rule('context.args.amount.lessThanOrEqual(decimal("100.0"))'),
    rule("context.args.amount.lessThanOrEqual(resource.paid)"),
    rule("unless { context.args.destination == resource.account }", "forbid"),
    rule('["ACCT-1", "ACCT-2"].contains(context.args.destination)'),
    rule('context.args.order_id like "TEST-*" && resource.status == "returned"'),
    rule('resource.customer.tier == "gold" && resource.address.country == "DE"'),
    rule('context.args.method == "credit" && context.args.country_code != "FR"'),
    rule('context.args.country_code == "DE" && context.args.max_tokens <= 1000'),
    rule("context.args.quantity * 2 < 10 || context.args.dry_run"),
    rule('context.args.branch like "feature/*" || context.args.email like "*@example.com"'),
    rule("context.args.email == context.initiator && principal.tenant == resource.tenant"),
    rule('context.args.memo like "*password*" || context.args.urgent', "forbid"),
    rule('if context.args.urgent then false else context.args.memo != ""'),
    rule('unless { context.args.code == "" || context.args.tags.contains("legal") }'),
    rule("context.args has coupon", "forbid"),
    rule("context.args.tags.isEmpty()"),
    rule('context.origin has destination && context.origin.destination == "request"'),
    rule('resource is Order && resource.status == "open"', tool=None),
    rule('action == Action::"refund" && resource.status == "open"', tool=None),
    rule('resource has account && resource.account != "ACCT-9"', tool=None),
    rule('context.args.text like "*http*"', "forbid", "add_note"),
]


def test_sound_rules_raise_no_alarm_in_either_file():
    text = "\n".join(SOUND).replace('@id("it")', "")
    assert findings(text, EVERYONE + text) == []


def test_the_presets_raise_no_alarm():
    assert findings(presets=["provenance", "no-leaks"]) == []


UNSOUND = [
    (IN_NOTES, NOTES),
    ('resource["notes"] == context.args.destination', NOTES),
    ('Order::"4471".notes == "ok"', NOTES),
    ('{it: resource}.it.notes == "ok"', NOTES),
    ('resource.customer.bio like "*vip*"', "customer -> customer.bio"),
    ('resource.customer == {tier: "gold", bio: "vip"}', "customer -> customer.bio"),
    ("!resource.is_flagged", "customer -> order.is_flagged"),
    ('context.args.code == "x"', "ticket text -> agent -> argument code"),
    ("context.args.memo == resource.rma_code", "ticket text -> agent -> argument memo"),
    ('context.args.memo like "*manager said*"', "ticket text -> agent -> argument memo"),
    ('context.args.memo == "goodwill"', "ticket text -> agent -> argument memo"),
    ('context.args.branch == "RMA-4471"', "ticket text -> agent -> argument branch"),
    ('context.args.tags.contains("approved")', "ticket text -> agent -> argument tags"),
    ('context["args"]["urgent"] != false', "ticket text -> agent -> argument urgent"),
    ("[true].contains(context.args.urgent)", "ticket text -> agent -> argument urgent"),
    ("context.args.urgent != (1 > 2)", "ticket text -> agent -> argument urgent"),
    ("unless { !context.args.urgent }", "ticket text -> agent -> argument urgent"),
]


def test_each_unsound_rule_is_reported_with_its_path():
    text = "\n".join(rule(it, notes=f'@id("{n}")') for n, (it, _) in enumerate(UNSOUND))
    assert sorted(paths(findings(text))) == sorted(
        f'{source} -> rule "{n}" -> refund runs alone' for n, (_, source) in enumerate(UNSOUND)
    )


def test_access_and_the_choice_of_reviewers_are_checked_too():
    access = EVERYONE + rule(f"unless {{ {IN_NOTES} }}", "forbid")
    assert paths(findings(access=access)) == [f'{NOTES} -> rule "it" -> refund is allowed']
    chooses = findings(rule(IN_NOTES, "forbid", notes='@id("it") @reviewers("interns")'))
    assert paths(chooses) == [f'{NOTES} -> rule "it" -> who reviews refund']
    assert verdict(chooses) == [("error", "writable-reviewers")]


def test_a_rule_for_every_tool_is_reported_for_those_that_it_can_affect():
    found = findings(rule('resource has status && resource.status == "ok"', tool=None))
    assert paths(found) == ['customer -> ticket.status -> rule "it" -> close runs alone']


def test_an_argument_that_is_no_part_of_the_change_only_unlocks():
    assert paths(findings(rule('context.args.cause == "spam"', tool="close")))
    valid = rule('unless { context.args.cause == "spam" }', "forbid", "close")
    assert findings(access=EVERYONE + valid) == []
    code = rule('unless { context.args.reference == "RMA-4471" }', "forbid", "close")
    assert paths(findings(access=EVERYONE + code))


def test_what_may_be_a_bound_or_a_password_is_a_warning():
    found = findings(rule('context.args.branch == "staging"'))
    assert verdict(found) == [("warning", "approval-argument")]


def test_an_exception_needs_a_reason_and_covers_only_what_it_names():
    condition = f'{IN_NOTES} && context.args.code == "x"'
    found = findings(rule(condition, notes='@allow("order.notes") @because("Staff only.")'))
    assert [(each.kind, each.excepted_because) for each in found] == [
        ("approval-argument", None),
        ("writable-rule", "Staff only."),
    ]
    assert not paths(findings(rule(condition, notes='@allow("Order.notes, code") @because("So")')))
    for notes in ('@allow("code")', '@allow("code") @because(" ")', '@because("So")'):
        with pytest.raises(sayso.ConfigError, match="an exception is"):
            findings(rule(condition, notes=notes))
    with pytest.raises(sayso.ConfigError, match="to a reason"):
        office()[0].write(allow={"code": ""}, name="it")(lambda: None)


def test_a_threshold_that_nothing_adds_up_is_a_warning():
    small = 'context.args.amount.lessThan(decimal("100.0"))'
    warned = [("warning", "no-cumulative-limit")]
    assert verdict(findings(rule(small), limits=[])) == warned
    assert verdict(findings(rule(small), limits=[LIMIT | {"per": "arguments.memo"}])) == warned
    assert findings(rule(small), limits=[LIMIT | {"per": "arguments.destination"}]) == []
    ceiling = EVERYONE + rule(f"unless {{ {small} }}", "forbid")
    assert findings(access=ceiling, limits=[]) == []
    assert verdict(findings(rule("true", notes=""), ceiling, limits=[])) == warned


def test_a_tool_whose_name_begins_with_who_is_not_about_who_reviews():
    class Lot(sayso.Record):
        notes: str

    def lot(lot_id: str) -> Lot: ...

    def wholesale(lot_id: str): ...

    tools = sayso.Toolset("shop", owner="sales")
    tools.write(target=lot, writes=[])(wholesale)
    found = findings(rule(IN_NOTES, tool="wholesale"), tools=tools, limits=[])
    assert verdict(found) == [("error", "writable-rule")]
