"""Compile accepted rules for the tools as they are now, which those rules may no longer fit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from pydantic import ValidationError

from sayso.kernel.checks.policy import Answer, Question, Review
from sayso.kernel.checks.windows import Window
from sayso.kernel.model.limits import Limit
from sayso.kernel.model.principals import Principal
from sayso.policy import rules, shorthands, times
from sayso.policy.check.expressions import actions_of
from sayso.policy.compiled import Policy, ToolPolicy, compile_policy
from sayso.policy.rulebook import Rulebook
from sayso.policy.rules import Rule
from sayso.policy.settings import PolicySettings, ToolSettings
from sayso.tools.declaration import Declaration
from sayso.values.errors import ConfigError
from sayso.values.reasons import INITIATOR

Tools = Mapping[str, Declaration]


class Earlier(NamedTuple):
    settings: PolicySettings
    tools: dict[str, ToolPolicy]  # one for each of the present tools
    parts: list[Policy]  # each was compiled for some of the tools


class _Written(NamedTuple):
    settings: PolicySettings
    access: Sequence[Rule]
    review: Sequence[Rule]


class Unfit(ToolPolicy):
    """For a tool whose rules cannot be evaluated, or that the rules never knew.

    Conditions are taken at their worst for review: a write waits for everyone whom any rule
    could have asked. Callers must be among those whom the rules named, if they knew the tool.
    """

    def __init__(self, tool: Declaration, written: _Written, *, is_known: bool) -> None:
        settings = written.settings
        own = settings.tools.get(tool.name, ToolSettings())
        first = own.stages[0] if own.stages else own
        role = first.reviewers or settings.review.reviewers
        terms = {
            "reviewers": role,
            "quorum": 1 if role == INITIATOR else first.quorum or own.quorum,
        }
        # Nothing is escalated, so that nobody stands in for those who are asked.
        plain = {"escalate_to": None, "escalate_after": None}
        own, shared = own.model_copy(update=terms | plain), settings.review.model_copy(update=plain)
        super().__init__(tool, [], [], [], own, shared, settings.tenant, None, None)
        access = [*written.access, *shorthands.access_rules(tool, own)]
        permits = [it for it in access if it.covers_action(tool.name) and not it.forbids]
        self._callers, self.knows_its_tool = permits, is_known
        self.is_per_record = bool(tool.loader)
        cause = "no longer fit" if is_known else "do not know"
        why = f"The accepted rules {cause} {tool.name}, and the changed ones are not accepted yet."
        forbids = [it for it in written.review if it.forbids and it.covers_action(tool.name)]
        usual = self.demand("review_required", why)
        self._demands = [
            usual,
            *(replace(self._terms(it, why), escalate_to=None) for it in forbids),
        ]
        for number, stage in enumerate(own.stages[1:], start=2):
            quorum = 1 if stage.reviewers == INITIATOR else stage.quorum or 1
            asked = replace(usual, role=stage.reviewers, quorum=quorum, stage=number)
            self._demands.append(replace(asked, signed=stage.signed or self._signs_all))
        # A new tool's owner is asked for want of anyone else, and nobody has accepted that role.
        self.reviewing_roles = {each.role for each in self._demands if is_known}

    def might_permit(self, principal: Principal) -> bool:
        is_named = any(each.covers_principal(principal) for each in self._callers)
        is_admitted = not principal.disabled and self.serves(principal.tenant)
        return is_admitted and (is_named or not self.knows_its_tool)

    def serves(self, tenant: str) -> bool:
        return not self.knows_its_tool or super().serves(tenant)

    def access(self, principal: Principal, question: Question) -> Answer:
        return Answer(self.might_permit(principal))

    def may_read_back(self, principal: Principal, question: Question) -> bool:
        return not principal.disabled

    def review(self, principal: Principal, question: Question) -> Review:
        return Review(self._demands)


def compile_earlier(book: Rulebook, tools: Tools) -> Earlier:
    """It never fails, or a change of tools could keep the gate from starting."""
    known = [name for name in tools if name in book.owners]
    try:
        written = _read(book)
    except (ConfigError, ValidationError):  # a later Sayso may refuse what an earlier one took
        written, known = _Written(PolicySettings(tenant=book.home), [], []), []
    limits, misfits = _limits(written.settings, tools)
    parts = _fitting([name for name in known if name not in misfits], written, tools)
    fitting = {name: policy for part in parts for name, policy in part.tools.items()}
    windows, by_tool = _windows(written.settings, tools), {}
    for name, tool in tools.items():
        policy = by_tool[name] = fitting.get(name) or Unfit(tool, written, is_known=name in known)
        policy.limits, policy.window = limits.get(name, []), windows.get(name)
        policy.reviewing_roles |= {each.reviewers for each in policy.limits if each.reviewers}
    return Earlier(written.settings, by_tool, parts)


def _read(book: Rulebook) -> _Written:
    given = {name: it for name, it in book.settings.items() if name in PolicySettings.model_fields}
    settings = PolicySettings.model_validate(given)
    own = dict(settings.tools)
    for name, owner in book.owners.items():
        # Giving a tool another owner must not give it other reviewers.
        it = own.get(name, ToolSettings())
        if not (it.reviewers or it.stages or settings.review.reviewers):
            own[name] = it.model_copy(update={"reviewers": owner})
    return _Written(
        settings.model_copy(update={"tools": own}),
        rules.parse(book.cedar["access.cedar"], "access.cedar", "access"),
        rules.parse(book.cedar["review.cedar"], "review.cedar", "review"),
    )


def _fitting(names: list[str], written: _Written, tools: Tools) -> list[Policy]:
    """Compile the rules of these tools. If that fails, halve them until the misfits are alone."""
    if not names:
        return []
    actions = [action for name in names for action in actions_of(tools[name], "access")]
    access, review = (
        [rule for rule in each if any(map(rule.covers_action, actions))]
        for each in (written.access, written.review)
    )
    own = {name: it for name, it in written.settings.tools.items() if name in names}
    # The rest is compiled apart, so that one tool's misfit does not cost the others their share.
    settings = written.settings.model_copy(
        update={"tools": own, "limits": [], "windows": [], "hosts": {}, "issuers": {}, "moves": {}}
    )
    try:
        policy = compile_policy(tools, access, review, settings)
    except ConfigError:
        half = len(names) // 2
        halves = (names[:half], names[half:]) if half else ()
        return [part for each in halves for part in _fitting(each, written, tools)]
    return [replace(policy, tools={name: policy.tools[name] for name in names})]


def _limits(settings: PolicySettings, tools: Tools) -> tuple[dict[str, list[Limit]], set[str]]:
    """By tool, and the tools that one of their limits no longer fits."""
    found: dict[str, list[Limit]] = {}
    misfits = set()
    for index, given in enumerate(settings.limits):
        whole, counted = None, tuple(dict.fromkeys(given.tools))
        with suppress(ConfigError):
            whole = shorthands.limit(index, given, tools)
        for name in filter(tools.__contains__, counted):
            try:
                alone = given.model_copy(update={"tools": [name]})
                limit = whole or replace(shorthands.limit(index, alone, tools), tools=counted)
                found.setdefault(name, []).append(limit)
            except ConfigError:
                misfits.add(name)
    return found, misfits


def _windows(settings: PolicySettings, tools: Tools) -> dict[str, Window]:
    writes = {name for name, tool in tools.items() if tool.is_write}
    windows = [
        each.model_copy(update={"tools": [name for name in each.tools if name in writes]})
        for each in settings.windows
    ]
    return times.windows(settings.model_copy(update={"windows": windows}), tools)
