"""One Cedar statement, with what its annotations and its syntax tree say."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import cedarpy

from sayso.kernel.principals import NAME, Principal, name_of
from sayso.policy import statements
from sayso.policy.settings import MAX_QUORUM
from sayso.values import durations
from sayso.values.documents import storable
from sayso.values.errors import ConfigError, did_you_mean
from sayso.values.reasons import INITIATOR

Purpose = Literal["access", "review"]

_ON_ANY_RULE = ("id", "reason", "allow", "because")
_ON_A_REVIEW_FORBID = ("reviewers", "quorum", "valid_for")


@dataclass(frozen=True)
class Rule:
    id: str
    place: str
    text: str
    tree: Mapping[str, Any]
    reason: str | None
    reviewers: str | None
    quorum: int | None
    valid_seconds: int | None
    allowed: tuple[str, ...]  # the fields and arguments that `sayso check` accepts in it
    because: str | None

    @property
    def forbids(self) -> bool:
        return bool(self.tree["effect"] == "forbid")

    @property
    def asks_only_who(self) -> bool:
        return not self.tree["conditions"] and self.tree["resource"]["op"] == "All"

    @property
    def asks_only_context(self) -> bool:
        """As a threshold does. Cedar then needs neither the principal's roles nor the record."""
        is_for_all = self.tree["principal"]["op"] == self.tree["resource"]["op"] == "All"
        return is_for_all and not any(
            "__entity" in node or node.get("Var", "context") != "context" for node in self.nodes()
        )

    def covers_action(self, action: str) -> bool:
        scope = self.tree["action"]
        named = scope.get("entities") or [scope.get("entity", {})]
        return scope["op"] == "All" or any(entity.get("id") == action for entity in named)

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

    def reads(self) -> set[str]:
        """The facts that its conditions name directly, such as `context.args.amount`."""
        return {path for node in self.nodes() if (path := _path(node))}

    def uses_of(self, path: str) -> list[str | None]:
        """The attributes taken straight from this fact; None if it is used in any other way."""
        steps = [
            step["attr"]
            for node in self.nodes()
            if isinstance(step := node.get(".") or node.get("has"), dict)
            and isinstance(step.get("attr"), str)
            and _path(step.get("left", {})) == path
        ]
        mentions = sum(_path(node) == path for node in self.nodes())
        return steps + [None] * (mentions > len(steps))

    def nodes(self) -> Iterator[Mapping[str, Any]]:
        return _nodes(self.tree["conditions"])


def _nodes(tree: Any) -> Iterator[Mapping[str, Any]]:
    unseen = [tree]
    while unseen:
        node = unseen.pop()
        if isinstance(node, dict):
            yield node
            unseen += node.values()
        elif isinstance(node, list):
            unseen += node


def _path(node: Mapping[str, Any]) -> str | None:
    if isinstance(node.get("Var"), str):
        return str(node["Var"])
    step = node.get(".")
    base = _path(step["left"]) if isinstance(step, dict) and "left" in step else None
    return f"{base}.{step['attr']}" if base and step else None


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

    reviewers, quorum = read("reviewers", name_of), read("quorum", _quorum)
    if reviewers == INITIATOR and quorum not in (None, 1):
        raise ConfigError(f"{place}: the initiator is one person, so @quorum cannot be {quorum}.")
    valid_seconds = read("valid_for", durations.seconds)
    allowed, because = tuple(notes.get("allow", "").replace(",", " ").split()), notes.get("because")
    if bool(allowed) != bool(because and because.strip()):
        raise ConfigError(f'{place}: an exception is @allow("record.field") with @because("why").')
    identifier = notes.get("id") or place
    return Rule(
        identifier,
        place,
        text,
        tree,
        notes.get("reason"),
        reviewers,
        quorum,
        valid_seconds,
        allowed,
        because,
    )


def _check_names(tree: Mapping[str, Any], place: str) -> None:
    """A forbid for `Role::"Interns"` would be valid Cedar, and never apply."""
    for node in _nodes(tree):
        kind, name = node.get("type"), node.get("id")
        if kind in ("Role", "Person", "Agent", "Service") and not re.fullmatch(NAME, str(name)):
            raise ConfigError(
                f"{place}: no {str(kind).lower()} can be named {name!r}. A name has lower-case"
                " letters, digits and _ . @ + -"
            )


def _quorum(text: str) -> int:
    if text not in map(str, range(1, MAX_QUORUM + 1)):
        raise ValueError(f"must be a whole number from 1 to {MAX_QUORUM}")
    return int(text)
