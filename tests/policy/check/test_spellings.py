"""Whenever Cedar's own answer turns on a value, the check says so, however the rule is spelt."""

import json
from itertools import product

import cedarpy
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.policy import rules
from sayso.policy.check.expressions import uses

ORDER = {"type": "Order", "id": "1"}
KNOWN = {"action": "refund", "resource": "Order"}

# For each type, the ways to spell a value of it. A capital in <> stands for a value of that type.
LEAVES = {
    "O": ["resource", 'Order::"1"'],
    "A": ["context.args", 'context["args"]', "{c: context}.c.args"],
    "S": ['"yes"', '"no"', "<O>.notes", '<O>["notes"]', "<O>.account"],
    "N": ["0", "1", "<O>.count"],
    "B": [
        *("true", "false", "<A>.flag", '<A>["flag"]', "<O> has notes", "<O> has inner.mark"),
        *("resource is Order", "resource is Ticket", 'action == Action::"refund"'),
        *('action != Action::"refund"', 'action in [Action::"other", Action::"refund"]'),
        "<A> == {flag: true}",
    ],
}
ANY_TYPE = ["if <B> then <T> else <T>", "{it: <T>, other: <S>}.it", '{a: {b: <T>}}["a"].b']
BRANCHES = {
    "N": ["<N> + <N>", "<N> * 2", "-<N>"],
    "B": [
        *("!<B>", "<B> && <B>", "<B> || <B>", "<B> == <B>", "<B> != <B>", "<B> == true"),
        *("false != <B>", "<S> == <S>", "<S> != <S>", '<S> like "y*"', "<N> < <N>", "<N> >= <N>"),
        *("[<S>, <S>].contains(<S>)", "[<B>].containsAll([<B>])", '[<S>].containsAny(["yes"])'),
        *("{it: <S>} == {it: <S>}", "[<B>] == [true]", "{it: <B>} has it", "<O>.tags.isEmpty()"),
        'decimal(if <B> then "1.0" else "3.0").lessThan(decimal("2.0"))',
        'principal in (if <B> then Role::"support" else Role::"other")',
        'principal is Agent in (if <B> then Role::"support" else Role::"other")',
    ],
}


def spell(random, kind, depth):
    is_leaf = depth <= 0 or random.random() < 0.15
    forms = LEAVES[kind] if is_leaf else BRANCHES.get(kind, []) + ANY_TYPE
    first, *rest = (
        random.choice(forms).replace("<T>", f"<{kind}>").replace(" < ", " \0 ").split("<")
    )
    inner = (f"({spell(random, each[0], depth - 1)}){each[2:]}" for each in rest)
    return (first + "".join(inner)).replace("\0", "<")


def allows(policies, *, notes, count, inner, tags, flag):
    fields = {"notes": notes, "count": count, "inner": inner, "tags": tags, "account": "yes"}
    agent = {"type": "Agent", "id": "a"}
    entities = [
        {"uid": ORDER, "attrs": fields, "parents": []},
        {"uid": agent, "attrs": {}, "parents": [{"type": "Role", "id": "support"}]},
    ]
    request = {"principal": agent, "action": {"type": "Action", "id": "refund"}, "resource": ORDER}
    request["context"] = {"args": {"flag": flag}}
    result = cedarpy.is_authorized(request, policies, json.dumps(entities))
    assert not result.diagnostics.errors
    return result.allowed


BASE = {"notes": "no", "count": 0, "inner": {}, "tags": [], "flag": False}
OTHER = {"notes": "yes", "count": 2, "inner": {"mark": 1}, "tags": ["x"], "flag": True}


@settings(max_examples=250)
@given(st.randoms(use_true_random=True))
def test_the_check_misses_nothing_that_changes_cedars_answer(random):
    effect = random.choice(["permit", "forbid"])
    clauses = (f"{random.choice(['when', 'unless'])} {{ {spell(random, 'B', d)} }}" for d in (3, 0))
    text = (
        f"{effect} (principal, action, resource) {' '.join(list(clauses)[: random.randint(1, 2)])};"
    )
    found = uses(rules.rule(text, "review.cedar:1", "review"), KNOWN)
    otherwise = "permit (principal, action, resource);" if effect == "forbid" else ""
    policies = cedarpy.PolicySet.from_str(text + otherwise)
    for start, name in product((BASE, OTHER), BASE):
        before, after = (allows(policies, **start | {name: it[name]}) for it in (BASE, OTHER))
        if name != "flag" and before != after:
            assert any(use.path[1:2] == (name,) for use in found), text
        elif after and not before:  # the flag lets the call through
            flags = [use for use in found if use.path[:2] == ("context", "args")]
            assert any(use.opens or use.test != "true" for use in flags), text
    assert all(use.path[-1] in text for use in found)
