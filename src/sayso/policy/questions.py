"""Ask the rules of one action about one call."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import cedarpy
from pydantic_core import to_json

from sayso.kernel.checks.policy import Question
from sayso.kernel.model.principals import Principal
from sayso.policy import clock, schema
from sayso.policy.inputs import Inputs
from sayso.policy.respelling import Readings, Respelling
from sayso.policy.rules import Rule
from sayso.tools.declaration import Declaration
from sayso.values import amounts, provenance
from sayso.values.documents import Document
from sayso.values.errors import InvalidInput
from sayso.values.money import TOTAL

_REMEMBERED = 1024
_NEVER_SECONDS = 10**12  # since a field was changed. No rule's length of time comes near it.
_NO_ENTITIES = cedarpy.Entities.from_json_str("[]")


class Verdict(NamedTuple):
    allowed: bool
    rules: Sequence[Rule] = ()  # the permits that allowed it, or the forbids that did not
    error: str | None = None
    is_uncovered: bool = False  # no rule applies to the call as it is spelt


class RuleSet:
    """The rules that can apply to one action, parsed once."""

    def __init__(
        self, rules: Sequence[Rule], tool: Declaration, action: str, zone: ZoneInfo | None = None
    ) -> None:
        self.rules = [rule for rule in rules if rule.covers_action(action)]
        self._zone, self._fields_asked = zone, schema.fields_asked(self.rules)
        self.money, self._currency_of = tool.arguments.money, tool.currency_of
        self._action = {"type": "Action", "id": action}
        self._policies = cedarpy.PolicySet.from_str("\n".join(rule.text for rule in self.rules))
        self._respellings = [
            (rule, cedarpy.PolicySet.from_str(rule.text), respelling)
            for rule in self.rules
            if not rule.exact and (respelling := Respelling(rule, tool))
        ]
        self._resource_type = schema.resource_type(tool)
        self._inputs = inputs = Inputs(self.rules, self._resource_type)
        described = schema.generate([tool], self.rules)
        applies_to = described[""]["actions"][action]["appliesTo"]
        applies_to["context"] = inputs.narrow(applies_to["context"], ("context",))
        resource = described[""]["entityTypes"][self._resource_type]
        if not inputs.names_a_record:
            resource["shape"] = inputs.narrow(resource["shape"], ("resource",))
        self._context_shape, self._record_shape = applies_to["context"], resource["shape"]
        self._schema = cedarpy.Schema.from_json_str(json.dumps(described))
        self._verdicts: dict[bytes, Verdict] = {}
        # The key is the principal as just read, with its roles, so an answer cannot go stale.
        self.might_allow = lru_cache(_REMEMBERED)(self._might_allow)

    def asks_about(self, field: str) -> bool:
        """Whether a rule may read this field of the call's record."""
        return field in self._record_shape["attributes"]

    def _might_allow(self, principal: Principal) -> bool:
        return any(not rule.forbids and rule.covers_principal(principal) for rule in self.rules)

    def always_permits(self, principal: Principal) -> bool:
        """Whether a permit covers them on every record. A forbid may apply too."""
        plain = (it for it in self.rules if it.is_for_any_call and not it.forbids)
        own = (it for it in plain if it.covers_resource_type(self._resource_type))
        return any(it.covers_principal(principal) for it in own)

    def ask(self, principal: Principal, question: Question) -> Verdict:
        """A role that has lapsed permits nothing, and still forbids: they may well hold it yet."""
        now = self._ask(principal, question)
        if not principal.lapsed_roles or now.error:
            return now
        held = replace(principal, roles=principal.roles | principal.lapsed_roles)
        before = self._ask(held, question)
        if before.allowed:
            return now
        if now.allowed or before.error:
            return before
        rules = [it for it in self.rules if it in before.rules or it in now.rules]
        return Verdict(False, rules, is_uncovered=now.is_uncovered and before.is_uncovered)

    def _ask(self, principal: Principal, question: Question) -> Verdict:
        """A verdict is kept under all that the rules can see, so it is the one Cedar would give."""
        content, inputs = question.content, self._inputs
        target = content.target.partition(":")[2] if content.target else content.tool
        fields = question.snapshot.fields if question.snapshot else {}
        try:
            context = schema.fit(self._context(question), self._context_shape)
            record = schema.fit(fields | {"tenant": content.tenant}, self._record_shape)
            who = principal.kind, principal.name, principal.tenant, principal.roles
            seen = who, inputs.names_a_record and target, record, context
            key = hashlib.sha256(to_json(seen)).digest()  # the values may be long, or private
        except (ValueError, TypeError, AttributeError, ArithmeticError, InvalidInput):
            return Verdict(False, error="The record or the details do not fit the rules.")
        if (verdict := self._verdicts.get(key)) is None:
            if len(self._verdicts) >= _REMEMBERED:
                self._verdicts.clear()
            person = {"name": principal.name, "tenant": principal.tenant}
            facts = {"principal": person, "id": target, "resource": record, "context": context}
            verdict = self._verdicts[key] = self._in_any_spelling(principal, facts)
        return verdict

    def _in_any_spelling(self, principal: Principal, facts: Document) -> Verdict:
        """Each rule is asked again by itself, so that its spelling upsets no other rule."""
        verdict = self._evaluate(principal, facts, self._policies, self.rules)
        forbids, permits = ([], [*verdict.rules]) if verdict.allowed else ([*verdict.rules], [])
        is_uncovered, readings = not verdict.rules, Readings()
        for rule, alone, respelling in self._respellings:
            is_open = rule in permits or (rule.forbids and rule not in forbids)
            respelt = respelling.of(facts, readings) if is_open and not verdict.error else facts
            if respelt != facts:
                verdict = self._evaluate(principal, respelt, alone, [rule])
                if rule.forbids:
                    forbids += verdict.rules
                elif not verdict.allowed:
                    permits.remove(rule)
        if verdict.error:
            return verdict
        return Verdict(bool(permits and not forbids), forbids or permits, None, is_uncovered)

    def _context(self, question: Question) -> Document:
        content, origins = question.content, question.origins
        wanted = self._context_shape["attributes"]
        context: Document = {
            "caller": content.caller,
            "initiator": content.initiator,
            "args": content.arguments,
        }
        if "currency" in wanted:  # a call lacks it if its amounts do not fit the record's
            named = content.currency or self._currency_of(content.arguments, question.snapshot)
            context["currency"] = named
        if "total" in wanted:
            context["total"] = self.money.total(content.arguments)
        if "largest" in wanted:
            found = self.money.found(content.arguments).values()
            context["largest"] = max(map(amounts.parse, found), default=None)
        if sums := question.sums:
            plain = {name: sums[name] for name in self.money.plain if name in sums}
            context |= {"args": content.arguments | plain, "total": sums.get(TOTAL)}
            context |= {} if self.money.is_itemised else {"largest": sums.get(TOTAL)}
        if "origin" in wanted:
            context["origin"] = provenance.weakest(origins)
        if "text" in wanted:
            new_links, leaks = provenance.new_links(origins), provenance.leaks(origins)
            context["text"] = {"new_link": bool(new_links), "sensitive": bool(leaks)}
        if "time" in wanted and question.time is not None:
            # Without a zone, only a rule that takes the context whole can come here.
            context["time"] = clock.for_rules(question.time, self._zone or clock.zone("UTC"))
        if "since_change" in wanted:
            context["since_change"] = {
                record: {name: _since_change(question, f"{record}.{name}") for name in names}
                for record, names in self._fields_asked.items()
            }
        return context

    def _evaluate(
        self, principal: Principal, facts: Document, parsed: cedarpy.PolicySet, rules: list[Rule]
    ) -> Verdict:
        who = {"type": principal.kind.title(), "id": principal.name}
        what = {"type": self._resource_type, "id": facts["id"]}
        request = {"principal": who, "action": self._action, "resource": what}
        roles = [{"type": "Role", "id": role} for role in principal.roles]
        entities = [
            {"uid": who, "attrs": facts["principal"], "parents": roles},
            {"uid": what, "attrs": facts["resource"], "parents": []},
        ]
        result = cedarpy.is_authorized(
            {**request, "context": to_json(facts["context"]).decode()},
            parsed,
            _NO_ENTITIES if self._inputs.is_only_context else to_json(entities).decode(),
            self._schema,
        )
        # Cedar skips a forbid that fails to evaluate, and may then say Allow.
        if result.diagnostics.errors or result.decision == cedarpy.Decision.NoDecision:
            return Verdict(False, error=_describe(result.diagnostics.errors, rules))
        numbers = sorted(int(name.removeprefix("policy")) for name in result.diagnostics.reasons)
        return Verdict(result.allowed, [rules[number] for number in numbers])


def _describe(errors: Sequence[str], rules: Sequence[Rule]) -> str:
    # Cedar's own text quotes the record's values, which the caller may not be allowed to see.
    text = " ".join(errors)
    failed = (f"rule {it.id!r}" for index, it in enumerate(rules) if f"`policy{index}`" in text)
    return f"The {next(failed, 'rules')} could not be evaluated for this request."


def _since_change(question: Question, field: str) -> str:
    return f"{int(question.since_change.get(field, _NEVER_SECONDS) * 1000)}ms"


def explain(rule: Rule, otherwise: str, question: Question) -> str:
    """A rule's reason, followed by where the values that it asked about came from."""
    reads, weakest = rule.reads, provenance.weakest(question.origins)
    asked = [
        origin
        for origin in question.origins
        if f"context.origin.{origin.argument}" in reads
        and origin.source == weakest.get(origin.argument) != "request"
    ]
    asked += provenance.new_links(question.origins) * ("context.text.new_link" in reads)
    asked += provenance.leaks(question.origins) * ("context.text.sensitive" in reads)
    return " ".join([rule.reason or otherwise, *(origin.explanation for origin in asked[:3])])
