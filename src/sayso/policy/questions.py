"""Ask the rules of one action about one call."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cedarpy
from pydantic_core import to_json

from sayso.kernel.policy import Question
from sayso.kernel.principals import Principal
from sayso.policy import schema
from sayso.policy.rules import Rule
from sayso.tools.declaration import Declaration
from sayso.values import amounts, provenance
from sayso.values.documents import Document

_REMEMBERED = 4096


class Verdict(NamedTuple):
    allowed: bool
    rules: Sequence[Rule] = ()  # the permits that allowed it, or the forbids that did not
    error: str | None = None


class RuleSet:
    """Parsed once, and holding only the rules that can apply: every other one would cost time."""

    def __init__(self, rules: Sequence[Rule], tool: Declaration, action: str) -> None:
        self.rules = [rule for rule in rules if rule.covers_action(action)]
        self._money = tool.arguments.money
        self._action = {"type": "Action", "id": action}
        self._policies = cedarpy.PolicySet.from_str("\n".join(rule.text for rule in self.rules))
        described = schema.generate([tool])
        self._resource_type = schema.resource_type(tool)
        self._resource_shape = schema.resource_shape(tool)
        applies_to = described[""]["actions"][action]["appliesTo"]
        self._context_shape = applies_to["context"] = _needed(applies_to["context"], self.rules)
        self._schema = cedarpy.Schema.from_json_str(json.dumps(described))
        self._asks_only_who = all(rule.asks_only_who for rule in self.rules)
        asks_only_context = all(rule.asks_only_context for rule in self.rules)
        self._no_entities = cedarpy.Entities.from_json_str("[]") if asks_only_context else None
        self._verdicts: dict[Principal, Verdict] = {}
        # By the principal as just read, roles and all, so it cannot go stale.
        self.might_allow = lru_cache(_REMEMBERED)(self._might_allow)

    def _might_allow(self, principal: Principal) -> bool:
        return any(not rule.forbids and rule.covers_principal(principal) for rule in self.rules)

    def ask(self, principal: Principal, facts: Question) -> Verdict:
        if not self._asks_only_who:
            return self._evaluate(principal, facts)
        # The key is the principal as just read, roles and all, so this cannot go stale.
        verdict = self._verdicts.get(principal) or self._evaluate(principal, facts)
        if len(self._verdicts) >= _REMEMBERED:
            self._verdicts.clear()
        if not verdict.error:
            self._verdicts[principal] = verdict
        return verdict

    def _evaluate(self, principal: Principal, facts: Question) -> Verdict:
        try:
            request, entities = self._request(principal, facts)
        except (ValueError, TypeError, AttributeError):
            return Verdict(False, error="The record or the arguments do not fit the policy schema.")
        result = cedarpy.is_authorized(request, self._policies, entities, self._schema)
        # Cedar skips a forbid that fails to evaluate, and may then say Allow.
        if result.diagnostics.errors or result.decision == cedarpy.Decision.NoDecision:
            return Verdict(False, error=self._describe(result.diagnostics.errors))
        numbers = sorted(int(name.removeprefix("policy")) for name in result.diagnostics.reasons)
        return Verdict(result.allowed, [self.rules[number] for number in numbers])

    def _request(
        self, principal: Principal, facts: Question
    ) -> tuple[Document, str | cedarpy.Entities]:
        content = facts.content
        who = {"type": principal.kind.title(), "id": principal.name}
        target = content.target.partition(":")[2] if content.target else content.tool
        what = {"type": self._resource_type, "id": target}
        context: Document = {
            "caller": content.caller,
            "initiator": content.initiator,
            "args": content.arguments,
            "currency": content.currency,
        }
        if "total" in self._context_shape["attributes"]:
            context["total"] = self._money.total(content.arguments)
        if "largest" in self._context_shape["attributes"]:
            found = self._money.found(content.arguments).values()
            context["largest"] = max(map(amounts.parse, found), default=None)
        if {"origin", "text"} & self._context_shape["attributes"].keys():
            context["origin"] = provenance.weakest(facts.origins)
            context["text"] = {
                "new_link": bool(provenance.new_links(facts.origins)),
                "sensitive": bool(provenance.leaks(facts.origins)),
            }
        request = {
            "principal": who,
            "action": self._action,
            "resource": what,
            "context": to_json(schema.fit(context, self._context_shape)).decode(),
        }
        if self._no_entities is not None:
            return request, self._no_entities
        fields = (facts.snapshot.fields if facts.snapshot else {}) | {"tenant": content.tenant}
        entities = [
            {
                "uid": who,
                "attrs": {"name": principal.name, "tenant": principal.tenant},
                "parents": [{"type": "Role", "id": role} for role in principal.roles],
            },
            {"uid": what, "attrs": schema.fit(fields, self._resource_shape), "parents": []},
        ]
        return request, to_json(entities).decode()

    def _describe(self, errors: Sequence[str]) -> str:
        # Cedar's own text quotes the record's values, which the caller may not be allowed to see.
        text = " ".join(errors)
        failed = [rule.id for index, rule in enumerate(self.rules) if f"`policy{index}`" in text]
        if failed:
            return f"The rule {failed[0]!r} could not be evaluated for this call."
        return "The policy could not be evaluated for this call."


def _needed(shape: Document, rules: Sequence[Rule], path: str = "context") -> Document:
    """Only the attributes that a rule names: Cedar would otherwise parse a whole mail's body."""
    uses = [name for rule in rules for name in rule.uses_of(path)]
    if shape["type"] != "Record" or None in uses:
        return shape
    kept = {name: inner for name, inner in shape["attributes"].items() if name in uses}
    inners = {name: _needed(inner, rules, f"{path}.{name}") for name, inner in kept.items()}
    return shape | {"attributes": inners}


def explain(rule: Rule, otherwise: str, facts: Question) -> str:
    """A rule's reason, followed by where the values that it asked about came from."""
    reads, weakest = rule.reads(), provenance.weakest(facts.origins)
    asked = [
        origin
        for origin in facts.origins
        if f"context.origin.{origin.argument}" in reads
        and origin.source == weakest.get(origin.argument) != "request"
    ]
    asked += provenance.new_links(facts.origins) * ("context.text.new_link" in reads)
    asked += provenance.leaks(facts.origins) * ("context.text.sensitive" in reads)
    return " ".join([rule.reason or otherwise, *(origin.explanation for origin in asked[:3])])
