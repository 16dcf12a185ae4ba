"""The policy in force, for each tool."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zoneinfo import ZoneInfo

import cedarpy

from sayso.kernel.checks.policy import Answer, Question, Review, Rules
from sayso.kernel.checks.windows import Window
from sayso.kernel.model.limits import Limit
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.review import Demand
from sayso.policy import granters, history, presets, schema, shorthands, thresholds, times
from sayso.policy.check import tenants
from sayso.policy.check.influence import Influence
from sayso.policy.check.run import check
from sayso.policy.check.weaknesses import Weakness
from sayso.policy.history import History
from sayso.policy.questions import RuleSet, explain
from sayso.policy.rulebook import Rulebook
from sayso.policy.rules import Rule
from sayso.policy.settings import EVERY_TENANT, PolicySettings, ReviewSettings, ToolSettings
from sayso.tools.declaration import Declaration
from sayso.values.documents import Document, digest
from sayso.values.errors import ConfigError, SettingError
from sayso.values.reasons import INITIATOR

APPROVAL_SECONDS = 3_600
REQUEST_SECONDS = 86_400
_ESCALATE_BEFORE_SECONDS = 7_200


class ToolPolicy:
    sets: Sequence[Rules] = ()
    knows_its_tool = True

    def __init__(
        self,
        tool: Declaration,
        access: Sequence[Rule],
        review: Sequence[Rule],
        limits: Sequence[Limit],
        own: ToolSettings,
        shared: ReviewSettings,
        home: str,
        zone: ZoneInfo | None,
        window: Window | None,
    ) -> None:
        # Only a target says whose record a call touches. Without one, any tenant's caller could
        # name the home tenant's order.
        self.tenants = own.tenants or [EVERY_TENANT if tool.loader else home]
        self._access = RuleSet(access, tool, tool.name, zone)
        permits = [rule for rule in self._access.rules if not rule.forbids]
        # Any condition counts. The currency, an id and a value's origin all depend on the record.
        self.is_per_record = bool(tool.loader) and not all(it.is_for_any_call for it in permits)
        self._permits = RuleSet(permits, tool, tool.name, zone) if self.is_per_record else None
        self._review = RuleSet(review, tool, tool.name, zone)
        permission = tool.readback and tool.readback.permission
        self._readback = RuleSet(access, tool, permission, zone) if permission else None
        self.limits = [limit for limit in limits if tool.name in limit.tools]
        self.window, self.local_zone = window, zone or (window.zone if window else None)
        self.reads_the_time = any(
            map(times.reads_the_time, self._access.rules + self._review.rules)
        )
        self.verifier = own.verifier
        self.reviewers = own.reviewers or shared.reviewers or tool.owner
        named = [rule.reviewers for rule in self._review.rules]
        named += [limit.reviewers for limit in self.limits]
        self.reviewing_roles = {self.reviewers, *filter(None, named)}
        self._quorum = own.quorum or shared.quorum or 1
        self._valid_seconds = own.valid_for or shared.valid_for or APPROVAL_SECONDS
        lengths = (rule.valid_seconds or 0 for rule in self._review.rules)
        self.longest_approval_seconds = max([self._valid_seconds, *lengths])
        self.request_seconds = own.expires_after or shared.expires_after or REQUEST_SECONDS
        if self.reviewers == INITIATOR and self._quorum > 1:
            path = ("tools", tool.name, "quorum") if own.quorum else ("review", "quorum")
            raise SettingError(path, "the initiator is one person, and cannot make up a quorum.")
        self._escalate_to = own.escalate_to or shared.escalate_to
        self._escalate_after = own.escalate_after or shared.escalate_after
        roles = [self._escalate_to, *(rule.escalate_to for rule in self._review.rules)]
        self.escalation_roles = set(filter(None, roles))
        self._signs_all = bool(shared.signed if own.signed is None else own.signed)
        self._signs_first = any(stage.signed for stage in own.stages[:1])
        by_rule = any(rule.signed for rule in self._review.rules)
        self.asks_for_signatures = tool.is_write and (
            self._signs_all or self._signs_first or by_rule
        )
        self._check_escalations(tool, own)

    def _check_escalations(self, tool: Declaration, own: ToolSettings) -> None:
        """An escalation that could never happen would leave its author relying on it."""
        if not tool.is_write:
            return
        usual = self.demand("", "")
        if problem := _escalation_problem(usual, own.escalate_to, own.escalate_after):
            is_own = own.escalate_to or own.escalate_after or own.expires_after
            raise SettingError(("tools", tool.name) if is_own else ("review",), problem)
        for rule in self._review.rules:
            asked = self._terms(rule, "")
            if problem := _escalation_problem(asked, rule.escalate_to, rule.escalate_seconds):
                raise ConfigError(f"{rule.place}: {problem}")

    def serves(self, tenant: str) -> bool:
        return tenant in self.tenants or EVERY_TENANT in self.tenants

    def might_permit(self, principal: Principal) -> bool:
        """False if no record and no arguments could make this a yes."""
        is_admitted = not principal.disabled and self.serves(principal.tenant)
        return is_admitted and self._access.might_allow(principal)

    def opens_every_record(self, principal: Principal) -> bool:
        """Then they can tell which records exist, so they may be told that one does not."""
        return self.might_permit(principal) and self._access.always_permits(principal)

    def access(self, principal: Principal, question: Question) -> Answer:
        if not self.might_permit(principal):
            return Answer(False)
        verdict = self._access.ask(principal, question)
        if verdict.allowed:
            return Answer(True)
        # A forbid's reason, or its failure, shows that the record exists and something of what it
        # holds. That is only for someone whom a permit covers on this very record.
        if self._permits and not (permit := self._permits.ask(principal, question)).allowed:
            is_hidden = not self.opens_every_record(principal)
            return Answer(False, error=permit.error, is_in_a_permit=is_hidden)
        if not verdict.rules:
            return Answer(False, error=verdict.error)
        why = (_why(rule, f"The rule {rule.id!r} forbids it.", question) for rule in verdict.rules)
        return Answer(False, " ".join(why))

    def asks_about(self, field: str, *, to_permit: bool = False) -> bool:
        """Whether a rule reads this field of the record. With `to_permit`, an access permit."""
        sets = [self._permits] if to_permit else [self._access, self._review, self._readback]
        return any(each.asks_about(field) for each in sets if each)

    def may_read_back(self, principal: Principal, question: Question) -> bool:
        if principal.disabled:
            return False
        return self._readback is None or self._readback.ask(principal, question).allowed

    def review(self, principal: Principal, question: Question) -> Review:
        verdict = self._review.ask(principal, question)
        if verdict.error:
            return Review(error=verdict.error)
        if verdict.allowed:
            return Review(waived_by=[rule.id for rule in verdict.rules])
        demands = [self._rule_demand(rule, question) for rule in verdict.rules]
        # A rule may name easier reviewers than the usual ones, so a near match only adds to them.
        if verdict.is_uncovered or not demands:
            why = thresholds.no_permit(self._review.rules, self._review.money, principal, question)
            demands.append(self.demand("review_required", why))
        is_staged = any((each.stage or 1) > 1 for each in demands)
        return Review(self._with_a_first_stage(demands) if is_staged else demands)

    def _with_a_first_stage(self, demands: list[Demand]) -> list[Demand]:
        """A later stage always follows someone: the usual reviewers, if no rule names others."""
        later = {each.role for each in demands if (each.stage or 1) > 1} - {self.reviewers}
        placed = [it if it.stage or it.role in later else replace(it, stage=1) for it in demands]
        if all(each.stage != 1 for each in placed):
            placed.append(replace(self.demand("review_required", demands[0].message), stage=1))
        return placed

    def demand(self, code: str, message: str, role: str | None = None) -> Demand:
        role = role or self.reviewers
        quorum = 1 if role == INITIATOR else self._quorum
        # The role that backs up the usual reviewers must not thereby stand in for, say, the CFO.
        is_usual = role == self.reviewers and role != INITIATOR
        to, after = (self._escalate_to, self._escalate_after) if is_usual else (None, None)
        last_part = min(_ESCALATE_BEFORE_SECONDS, self.request_seconds // 4)
        return Demand(
            *(code, message, role, quorum, self._valid_seconds),
            wait_seconds=self.request_seconds,
            escalate_to=to,
            escalate_seconds=after or self.request_seconds - last_part,
            signed=self._signs_all or (self._signs_first and role == self.reviewers),
        )

    def _rule_demand(self, rule: Rule, question: Question) -> Demand:
        in_numbers = not rule.reason and thresholds.of_forbid(rule, self._review.money, question)
        message = _why(rule, in_numbers or f"The rule {rule.id!r} asks for review.", question)
        return self._terms(rule, message)

    def _terms(self, rule: Rule, message: str) -> Demand:
        usual = self.demand("review_required", message, rule.reviewers)
        quorum = 1 if usual.role == INITIATOR else rule.quorum or usual.quorum
        valid_seconds = rule.valid_seconds or usual.valid_seconds
        return replace(
            usual,
            quorum=quorum,
            valid_seconds=valid_seconds,
            rule=rule.id,
            stage=rule.stage,
            escalate_to=rule.escalate_to or usual.escalate_to,
            escalate_seconds=rule.escalate_seconds or usual.escalate_seconds,
            signed=rule.signed or self._signs_all or (usual.signed and (rule.stage or 1) == 1),
        )


def _escalation_problem(demand: Demand, to: str | None, after: int | None) -> str | None:
    """`to` and `after` are what the rule or the tool says itself, and does not inherit."""
    if demand.escalate_to == INITIATOR or (to and demand.role == INITIATOR):
        return "an escalation is from one role to another, and the initiator is no role."
    if after and not demand.escalate_to:
        return "escalate_after needs escalate_to, the role that may then decide."
    if demand.escalate_to and demand.escalate_seconds >= demand.wait_seconds:
        return "escalate_after must be shorter than expires_after, or the request expires first."
    return None


def _why(rule: Rule, otherwise: str, question: Question) -> str:
    """A reason reaches the caller, so it says of each value only what the caller may know."""
    origins = [replace(origin, explanation=origin.for_caller) for origin in question.origins]
    return explain(rule, otherwise, question._replace(origins=origins))


@dataclass(frozen=True)
class Policy:
    tools: Mapping[str, ToolPolicy]
    digest: str
    hosts: Mapping[str, granters.Granter]
    issuers: Mapping[str, granters.Issuer]
    influence: Influence
    findings: Sequence[Weakness]
    zone: ZoneInfo | None
    history: History
    book: Rulebook | None = None  # what it was compiled from, where that was a project

    @property
    def digests(self) -> list[str]:
        """Nodes know it by the first in development, and by its rulebook's in production."""
        return [self.digest, *([self.book.digest] if self.book else [])]

    @property
    def standing(self) -> list[Weakness]:
        """The findings that no exception covers."""
        return [each for each in self.findings if each.excepted_because is None]

    @property
    def warnings(self) -> list[str]:
        return [f"{each.place}: {each.message} See: sayso check" for each in self.standing]

    @property
    def reviewing_roles(self) -> set[str]:
        tools = self.tools.values()
        return {role for tool in tools for role in tool.reviewing_roles | tool.escalation_roles}


def compile_policy(
    tools: Mapping[str, Declaration],
    access: Sequence[Rule],
    review: Sequence[Rule],
    settings: PolicySettings,
    folder: Path = Path(),
    locate: Callable[[shorthands.Path], str] = lambda path: "sayso.toml",
) -> Policy:
    def at(made: Sequence[Rule], *path: str) -> list[Rule]:
        place = locate(path) if made else ""
        return [replace(rule, place=place) for rule in made]

    access, review = list(access), list(review)
    own_settings = {}
    for name, written in settings.tools.items():
        tool = shorthands.known_tool(name, tools, ("tools", name))
        own = own_settings[name] = shorthands.with_first_stage(tool, written)
        access += at(shorthands.access_rules(tool, own), "tools", name, "callers")
        review += at(shorthands.review_rules(tool, own), "tools", name, "review")
        review += at(shorthands.later_stage_rules(tool, own), "tools", name, "stages")
    for tool in tools.values():
        access += at(presets.rules(tool, settings.presets, "access"), "presets")
        review += at(presets.rules(tool, settings.presets, "review"), "presets")
    limits = [shorthands.limit(index, each, tools) for index, each in enumerate(settings.limits)]
    for index, limit in enumerate(limits):
        if any(earlier.name == limit.name for earlier in limits[:index]):
            raise SettingError(("limits", index, "name"), "another limit has this name.")
    influence, windows = Influence(tools, access, settings.moves), times.windows(settings, tools)
    asked_about = history.of(tools, access, review, influence)
    _validate([*access, *review], schema.generate(tools.values(), [*access, *review]))
    times.refuse_the_impossible([*access, *review], settings)
    for tool in tools.values():
        _check_against(tool, access, review)
    by_tool = {
        name: ToolPolicy(
            *(tool, access, review, limits, own_settings.get(name, ToolSettings())),
            *(settings.review, settings.tenant, times.zone_of(settings), windows.get(name)),
        )
        for name, tool in tools.items()
    }
    unserved = [
        weakness
        for name, policy in by_tool.items()
        for weakness in tenants.unserved(name, access, policy.serves)
    ]
    found = check(tools, {"access": access, "review": review}, limits, influence, folder)
    return Policy(
        by_tool,
        _digest(access, review, settings),
        granters.hosts(settings, tools),
        granters.issuers(settings, tools, folder),
        influence,
        [*found, *asked_about.findings, *unserved],
        times.zone_of(settings),
        asked_about,
    )


def _digest(access: Sequence[Rule], review: Sequence[Rule], settings: PolicySettings) -> str:
    # A policy that says nothing of time or moves keeps the digest that it had before it could.
    unset = [] if settings.timezone or settings.windows else ["timezone", "windows"]
    unset += [] if settings.moves else ["moves"]
    sections = [getattr(settings, it) for it in PolicySettings.model_fields if it not in unset]
    texts = [[rule.text for rule in access], [rule.text for rule in review]]
    return digest(json.dumps([texts, repr(sections)]).encode())


def _validate(rules: Sequence[Rule], described: Document) -> None:
    seen: dict[str, Rule] = {}
    for rule in rules:
        if (first := seen.setdefault(rule.id, rule)) is not rule and rule.id != rule.place:
            raise ConfigError(f"{rule.place}: the id {rule.id!r} is taken, at {first.place}.")
    # Cedar tries each rule on every action, and what `callers` writes cannot be wrong.
    actions = described[""]["actions"]
    rules = [rule for rule in rules if not shorthands.only_names_callers(rule, actions)]
    text = "\n".join(rule.text for rule in rules)
    for error in cedarpy.validate_policies(text, json.dumps(described)).errors:
        number = re.fullmatch(r"policy(\d+)", error.policy_id or "")
        place = rules[int(number[1])].place if number else "The policy schema"
        problem = re.sub(r"^for policy `\w+`, ", "", error.error)
        raise ConfigError(f"{place}: {problem}.")


def _check_against(tool: Declaration, access: Sequence[Rule], review: Sequence[Rule]) -> None:
    for rule in review:
        named = rule.tree["action"]["op"] != "All" and rule.covers_action(tool.name)
        if named and rule.forbids and not tool.is_write:
            raise ConfigError(f"{rule.place}: {tool.name} is a read, which never waits for review.")
    if tool.fixed_currency or not tool.currency:
        return
    for rule in (*access, *review):
        reads = rule.reads if rule.covers_action(tool.name) else frozenset()
        if tool.currency.startswith("arguments.") and _currency_fact(tool.currency) in reads:
            raise ConfigError(
                f"{rule.place}: a caller may spell a currency in either case, and so slip past"
                " this rule. Use context.currency, which is always in capitals."
            )
        money = [*schema.SUMS, *(f"args.{name}" for name in tool.arguments.money.holders)]
        compares = any(f"context.{each}" in reads for each in money)
        names_currency = reads & {"context.currency", _currency_fact(tool.currency)}
        if compares and not names_currency and any("decimal" in node for node in rule.nodes()):
            raise ConfigError(
                f"{rule.place}: {tool.name} takes any currency, and this rule compares its amount"
                ' with a fixed one. Add a condition such as context.currency == "USD".'
            )


def _currency_fact(declared: str) -> str:
    source, _, name = declared.partition(".")
    return f"resource.{name}" if source == "record" else f"context.args.{name}"
