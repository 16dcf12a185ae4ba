"""Until changed rules are accepted, a call must pass the accepted ones and the changed ones."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import BaseModel

from sayso.kernel.checks.policy import Answer, Question, Review
from sayso.kernel.checks.windows import Window
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.runs import Allowance
from sayso.policy import granters
from sayso.policy.check.influence import Influence
from sayso.policy.compiled import Policy, ToolPolicy
from sayso.policy.earlier import Tools, compile_earlier
from sayso.policy.granters import Granter, Issuer
from sayso.policy.history import History
from sayso.policy.rulebook import Rulebook
from sayso.policy.settings import HostSettings, PolicySettings
from sayso.values import amounts
from sayso.values.documents import digest
from sayso.values.errors import ConfigError

_MOST_TURNS = 100  # in the search for an hour that two windows share. They may share none.


class Both(ToolPolicy):
    """The verifier, and which roles count as reviewing, stay as they were accepted."""

    def __init__(self, old: ToolPolicy, new: ToolPolicy, window: Window | None) -> None:
        vars(self).update(vars(old))
        # A plan's steps know limits by name, so two that differ must not share one.
        added = [each for each in new.limits if each not in old.limits]
        taken, new = {each.name for each in old.limits}, copy.copy(new)
        renamed = [replace(it, name=f"{it.name}, as changed") for it in added if it.name in taken]
        own = [*renamed, *(it for it in added if it.name not in taken)]
        new.limits = [*(it for it in new.limits if it in old.limits), *own]
        self.sets = self._old, self._new = old, new
        self.limits, self.window = [*old.limits, *own], window
        self.tenants = [it for it in sorted({*old.tenants, *new.tenants}) if self.serves(it)]
        self.verifier = old.verifier if old.knows_its_tool else new.verifier
        self.local_zone = old.local_zone or new.local_zone
        self.is_per_record = old.is_per_record or new.is_per_record
        self.reads_the_time = old.reads_the_time or new.reads_the_time
        self.asks_for_signatures = old.asks_for_signatures or new.asks_for_signatures
        self.request_seconds = min(old.request_seconds, new.request_seconds)
        self.longest_approval_seconds = min(
            old.longest_approval_seconds, new.longest_approval_seconds
        )

    def serves(self, tenant: str) -> bool:
        return self._old.serves(tenant) and self._new.serves(tenant)

    def might_permit(self, principal: Principal) -> bool:
        return self._old.might_permit(principal) and self._new.might_permit(principal)

    def opens_every_record(self, principal: Principal) -> bool:
        return self._old.opens_every_record(principal) and self._new.opens_every_record(principal)

    def access(self, principal: Principal, question: Question) -> Answer:
        answers = [each.access(principal, question) for each in (self._old, self._new)]
        return min(answers, key=lambda it: it.rank)

    def asks_about(self, field: str, *, to_permit: bool = False) -> bool:
        return any(each.asks_about(field, to_permit=to_permit) for each in (self._old, self._new))

    def may_read_back(self, principal: Principal, question: Question) -> bool:
        return all(each.may_read_back(principal, question) for each in (self._old, self._new))

    def review(self, principal: Principal, question: Question) -> Review:
        return Review.of([each.review(principal, question) for each in (self._old, self._new)])


@dataclass(frozen=True, slots=True)
class _BothWindows(Window):
    pair: tuple[Window, Window]

    def is_open(self, at: float) -> bool:
        return all(each.is_open(at) for each in self.pair)

    def opens_at(self, now: float) -> float:
        at = now
        for _ in range(_MOST_TURNS):
            if self.is_open(at):
                break
            at = max(each.opens_at(at) for each in self.pair)
        return at


class _EitherInfluence(Influence):
    """A field that an agent could reach under either set of rules vouches for nothing."""

    def __init__(self, new: Influence, old: Sequence[Influence]) -> None:
        vars(self).update(vars(new))
        self._all = new, *old

    def reaches(self, model: type[BaseModel], name: str) -> bool:
        return any(each.reaches(model, name) for each in self._all)


def both(accepted: Rulebook, new: Policy, tools: Tools) -> Policy:
    old = compile_earlier(accepted, tools)
    windows: dict[tuple[Window | None, Window | None], Window | None] = {}
    by_tool = {}
    for name, policy in new.tools.items():
        # Tools that share a window must share the object, or their writes lose their order.
        pair = old.tools[name].window, policy.window
        by_tool[name] = Both(old.tools[name], policy, windows.setdefault(pair, _window(*pair)))
    hosts = {
        name: _granter(old.settings.hosts[name], each, accepted.home, tools)
        for name, each in new.hosts.items()
        if name in old.settings.hosts
    }
    return replace(
        new,
        tools=by_tool,
        digest=digest(f"{accepted.digest} {new.digest}".encode()),
        hosts=hosts,
        issuers=_issuers(accepted, old.settings, new.issuers, tools),
        influence=_EitherInfluence(new.influence, [part.influence for part in old.parts]),
        history=_history([new.history, *(part.history for part in old.parts)]),
    )


def alone(book: Rulebook, present: Policy, tools: Tools) -> Policy:
    """Those rules by themselves, for the tools that they fit. It is only for trying them out."""
    it = compile_earlier(book, tools)
    return replace(
        present,
        tools={name: it.tools[name] for part in it.parts for name in part.tools},
        history=_history([History(), *(part.history for part in it.parts)]),
    )


def _window(old: Window | None, new: Window | None) -> Window | None:
    if old is None or new is None or old == new:
        return old or new
    return _BothWindows(old.name, old.zone, old.minutes, old.closed_dates, (old, new))


def _history(parts: Sequence[History]) -> History:
    merged = History(longest_seconds=max(each.longest_seconds for each in parts))
    for part in parts:
        for own, links in ((merged.readers, part.readers), (merged.writers, part.writers)):
            for tool, some in links.items():
                own[tool] = list(dict.fromkeys([*own.get(tool, ()), *some]))
    return merged


def _granter(old: HostSettings, new: Granter, home: str, tools: Tools) -> Granter:
    allowances = {}
    for name in old.grants.keys() & new.allowances.keys():
        with suppress(ConfigError):  # an allowance that no longer fits its tool allows nothing
            before = granters.allowances((), {name: old.grants[name]}, tools)[name]
            allowances[name] = _smaller(before, new.allowances[name])
    tenants = new.tenants & frozenset(old.tenants or [home])
    return Granter(tenants, {name: each for name, each in allowances.items() if each})


def _smaller(old: Allowance, new: Allowance) -> Allowance | None:
    """None if they have no currency in common, since no ceilings would mean no bound."""
    ceilings = {
        currency: min(ceiling, old.ceilings[currency], key=amounts.parse)
        for currency, ceiling in new.ceilings.items()
        if currency in old.ceilings
    }
    smaller = Allowance(new.amount, ceilings, min(old.uses, new.uses))
    return smaller if ceilings or not new.ceilings else None


def _issuers(
    accepted: Rulebook, settings: PolicySettings, new: Mapping[str, Issuer], tools: Tools
) -> dict[str, Issuer]:
    found = {}
    for name, it in new.items():
        old = settings.issuers.get(name)
        if old is None or (old.issuer, old.audience) != (it.issuer, it.audience):
            continue
        if isinstance(it.jwks, str) and it.jwks != old.jwks:  # a file's keys are each accepted
            continue
        granter = _granter(old, it, accepted.home, tools)
        found[name] = replace(it, tenants=granter.tenants, allowances=granter.allowances)
    return found
