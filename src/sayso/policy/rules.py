"""One Cedar statement, with what its annotations and its syntax tree say."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import cedarpy

from sayso.kernel.model.principals import (
    NAME,
    PRINCIPAL_SPELLING,
    Principal,
    is_principal_name,
    name_of,
)
from sayso.policy import statements
from sayso.policy.settings import MAX_QUORUM, MAX_STAGES
from sayso.values import durations
from sayso.values.documents import storable
from sayso.values.errors import ConfigError, did_you_mean
from sayso.values.reasons import INITIATOR

Purpose = Literal["access", "review"]
Node = Mapping[str, Any]  # of Cedar's syntax tree, in its JSON form
# The way to a value: ("resource", "notes"), ("context", "args", "amount"), ("Order", "paid").
FactPath = tuple[str, ...]

DECIMAL_COMPARISONS = ("lessThan", "lessThanOrEqual", "greaterThan", "greaterThanOrEqual")
TENANTS = (("principal", "tenant"), ("resource", "tenant"))

_ON_ANY_RULE = ("id", "reason", "allow", "because", "exact")
_ON_A_REVIEW_FORBID = (
    "reviewers",
    "quorum",
    "valid_for",
    "stage",
    "escalate_to",
    "escalate_after",
    "signed",
)


@dataclass(frozen=True)
class Rule:
    id: str
    place: str
    text: str
    tree: Node
    reason: str | None
    reviewers: str | None
    quorum: int | None
    valid_seconds: int | None
    allowed: tuple[str, ...]  # the fields and arguments that `sayso check` accepts in it
    because: str | None
    stage: int | None
    escalate_to: str | None
    escalate_seconds: int | None
    signed: bool
    exact: bool  # it is not asked about other spellings

    @property
    def forbids(self) -> bool:
        return bool(self.tree["effect"] == "forbid")

    @property
    def is_for_any_call(self) -> bool:
        """It has no condition, and names no record."""
        return not (self.tree["conditions"] or {"entity", "in"} & self.tree["resource"].keys())

    def covers_action(self, action: str) -> bool:
        return self._actions is None or action in self._actions

    @cached_property
    def _actions(self) -> frozenset[str] | None:  # each of a thousand tools asks each rule
        scope = self.tree["action"]
        named = scope.get("entities") or [scope.get("entity", {})]
        return None if scope["op"] == "All" else frozenset(entity.get("id") for entity in named)

    def covers_resource_type(self, name: str) -> bool:
        scope = self.tree["resource"]
        return (scope.get("entity_type") or scope.get("entity", {}).get("type")) in (None, name)

    def covers_principal(self, principal: Principal) -> bool:
        """By its scope alone: its conditions may still say no."""
        scope = self.tree["principal"]
        if scope.get("entity_type", principal.kind.title()) != principal.kind.title():
            return False
        entity = scope.get("in", scope).get("entity")
        if entity is None:
            return True
        if entity["type"] == "Role":
            return entity["id"] in principal.roles
        return (entity["type"], entity["id"]) == (principal.kind.title(), principal.name)

    @cached_property
    def reads(self) -> frozenset[str]:
        """The facts that its conditions name directly, such as `context.args.amount`."""
        return frozenset(".".join(path) for node in self.nodes() if (path := path_of(node)))

    def ids_of(self, kind: str) -> list[str]:
        """Of the entities of this type that it names, in its scope or its conditions."""
        return [node["id"] for node in _nodes(self.tree) if node.get("type") == kind]

    def nodes(self) -> Iterator[Node]:
        return _nodes(self.tree["conditions"])


def _nodes(tree: Any) -> Iterator[Node]:
    unseen = [tree]
    while unseen:
        node = unseen.pop()
        if isinstance(node, dict):
            yield node
            unseen += node.values()
        elif isinstance(node, list):
            unseen += node


def path_of(node: Node) -> FactPath:
    """Empty unless it is a plain chain of attributes, such as `context.args.speed`."""
    match node:
        case {"Var": str(name)}:
            return (name,)
        case {".": {"left": holder, "attr": str(name)}} if base := path_of(holder):
            return (*base, name)
    return ()


def parse(text: str, file: str, purpose: Purpose) -> list[Rule]:
    return [rule(statement, place, purpose) for place, statement in statements.split(text, file)]


def rule(text: str, place: str, purpose: Purpose) -> Rule:
    try:
        parsed = json.loads(cedarpy.policies_to_json_str(text))
    except ValueError as error:
        raise ConfigError(f"{place}: this rule is not valid Cedar: {error}.") from None
    if parsed["templates"] or len(parsed["staticPolicies"]) != 1:
        raise ConfigError(f"{place}: templates, such as ?principal, are not supported.")
    (tree,) = parsed["staticPolicies"].values()
    notes = {name: value or "" for name, value in tree.get("annotations", {}).items()}
    _check_names(tree, place)
    decides_who = purpose == "review" and tree["effect"] == "forbid"
    for name, note in notes.items():
        if storable(note) != note:
            raise ConfigError(f"{place}: @{name} contains NUL.")
        if name in _ON_A_REVIEW_FORBID and not decides_who:
            raise ConfigError(f"{place}: @{name} belongs on a forbid in review.cedar.")
        if name not in (known := _ON_ANY_RULE + _ON_A_REVIEW_FORBID):
            raise ConfigError(f"{place}: @{name} is not an annotation.{did_you_mean(name, known)}")

    def read(name: str, convert: Any) -> Any:
        try:
            return convert(notes[name]) if name in notes else None
        except ValueError as error:
            raise ConfigError(f"{place}: @{name} {error}.") from None

    reviewers, quorum = read("reviewers", name_of), read("quorum", partial(_up_to, MAX_QUORUM))
    if reviewers == INITIATOR and quorum not in (None, 1):
        raise ConfigError(f"{place}: the initiator is one person, so @quorum cannot be {quorum}.")
    allowed, because = tuple(notes.get("allow", "").replace(",", " ").split()), notes.get("because")
    if bool(allowed) != bool(because and because.strip()):
        raise ConfigError(f'{place}: an exception is @allow("record.field") with @because("why").')
    for flag in ("signed", "exact"):
        if notes.get(flag, "") not in ("", "true"):
            raise ConfigError(f"{place}: write @{flag} by itself, or leave it out.")
    return Rule(
        id=notes.get("id") or place,
        place=place,
        text=text,
        tree=tree,
        reason=notes.get("reason"),
        reviewers=reviewers,
        quorum=quorum,
        valid_seconds=read("valid_for", durations.seconds),
        allowed=allowed,
        because=because,
        stage=read("stage", partial(_up_to, MAX_STAGES)),
        escalate_to=read("escalate_to", name_of),
        escalate_seconds=read("escalate_after", durations.seconds),
        signed="signed" in notes,
        exact="exact" in notes,
    )


def _check_names(tree: Node, place: str) -> None:
    """A forbid for `Role::"Interns"` would be valid Cedar, and never apply."""
    for node in _nodes(tree):
        kind, name = node.get("type"), node.get("id")
        if kind == "Role" and not re.fullmatch(NAME, str(name)):
            spelling = "lower-case letters, digits and _ . @ + -"
        elif kind in ("Person", "Agent", "Service") and not is_principal_name(str(name)):
            spelling = PRINCIPAL_SPELLING
        else:
            continue
        raise ConfigError(
            f"{place}: no {str(kind).lower()} can be named {name!r}. A name has {spelling}"
        )


def _up_to(most: int, text: str) -> int:
    if text not in map(str, range(1, most + 1)):
        raise ValueError(f"must be a whole number from 1 to {most}")
    return int(text)
