"""The fields whose last change a rule asks about, and the tools that change them.

In `context.since_change.supplier.iban < duration("3d")`, `supplier` is a kind of record. A `Link`
says which supplier a call means, both for the call that is asked about and for those that write.

The id comes from a field of the target, or an argument, with the name of the record function's
parameter. For a parameter such as `id` or `code`, that name is `supplier_id` or `supplier_code`.
Ids that differ only in case, padding or width name the same record.

Every doubt counts as a change. If a call has no value for the id, the field counts as just changed.
A write that does not say which supplier it changes counts for all of them, and so does one that
retention erased before any rule asked about the field. A write counts even if it set the value that
was there already, or was made before the rule was written.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sayso.kernel.model.proposals import Snapshot, target_name
from sayso.policy import schema
from sayso.policy.check import expressions
from sayso.policy.check.fields import writable
from sayso.policy.check.influence import Influence, Path
from sayso.policy.check.weaknesses import Weakness, gap
from sayso.policy.rules import Node, Rule, path_of
from sayso.tools.declaration import Declaration
from sayso.tools.records import Loader
from sayso.values.documents import Document
from sayso.values.errors import ConfigError, did_you_mean

_EXAMPLE = 'context.since_change.supplier.iban < duration("3d")'
_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
# Beside another record, an id with one of these names says nothing about which record it is for.
_ANY_RECORDS = ("id", "key", "code", "name", "number", "ref", "reference", "uuid", "pk")


class Source(NamedTuple):
    is_field: bool  # of the call's target. Otherwise it is an argument.
    name: str


class Link(NamedTuple):
    field: str  # as record.field
    record: str  # the function that reads it
    # For each of that function's parameters, the places in which a call has its value.
    ids: tuple[tuple[Source, ...], ...]

    def targets(self, arguments: Document, snapshot: Snapshot | None) -> list[str]:
        """The record, by each id that the call has for it. Empty if it has none."""
        fields = snapshot.fields if snapshot else {}
        choices = []
        for sources in self.ids:
            values = ((fields if it.is_field else arguments).get(it.name) for it in sources)
            choices.append([each for each in values if isinstance(each, str | int) and each != ""])
        return sorted({target_name(self.record, *ids) for ids in itertools.product(*choices)})


class _Test(NamedTuple):
    field: str
    seconds: float
    recent_helps: bool  # a recent change can be what lets the call through


@dataclass
class History:
    readers: dict[str, list[Link]] = field(default_factory=dict)  # by the tool whose rules ask
    writers: dict[str, list[Link]] = field(default_factory=dict)  # by the tool that changes them
    longest_seconds: float = 0.0  # no rule can tell an older change from none
    findings: list[Weakness] = field(default_factory=list)


def of(
    tools: Mapping[str, Declaration],
    access: Sequence[Rule],
    review: Sequence[Rule],
    influence: Influence,
) -> History:
    """Raises ConfigError for a rule that could never apply."""
    history = History()
    writes = [tool for tool in tools.values() if tool.is_write]
    for rules, asked in ((access, list(tools.values())), (review, writes)):
        for rule in filter(_asks, rules):
            covered = [tool for tool in asked if _covers(rule, tool)]
            _refuse_for_readbacks(rule, covered, tools)
            for tool in covered:
                condition = expressions.condition(rule, expressions.known_of(tool))
                for test in _tests(rule, condition, {not rule.forbids}):
                    _add(history, rule, tool, test, tools, influence)
    history.findings = list(dict.fromkeys(history.findings))
    return history


def _asks(rule: Rule) -> bool:
    return ".".join(schema.SINCE_CHANGE) in rule.reads


def _covers(rule: Rule, tool: Declaration) -> bool:
    return rule.covers_action(tool.name) and rule.covers_resource_type(schema.resource_type(tool))


def _refuse_for_readbacks(
    rule: Rule, covered: Sequence[Declaration], tools: Mapping[str, Declaration]
) -> None:
    for tool in () if covered else tools.values():
        if (name := tool.readback and tool.readback.permission) and rule.covers_action(name):
            raise ConfigError(f"{rule.place}: context.since_change is for a tool, and not {name}.")


def _tests(rule: Rule, node: Node, helps: set[bool]) -> Iterator[_Test]:
    """`helps` says whether the node's being true helps the call, hinders it, or both."""
    ((operator, inner),) = node.items()
    if operator in ("<", "<=", ">", ">="):
        for one, other, less in (("left", "right", "<"), ("right", "left", ">")):
            path, seconds = path_of(inner[one]), _duration(inner[other])
            if path[:2] == schema.SINCE_CHANGE and len(path) == 4 and seconds > 0:
                yield _Test(".".join(path[2:]), seconds, operator.startswith(less) in helps)
                return
    if operator in ("&&", "||"):
        yield from _tests(rule, inner["left"], helps)
        yield from _tests(rule, inner["right"], helps)
    elif operator == "!":
        yield from _tests(rule, inner["arg"], {not each for each in helps})
    elif operator == "if-then-else":
        for side, each in inner.items():
            yield from _tests(rule, each, {True, False} if side == "if" else helps)
    elif any(path_of(each) == schema.SINCE_CHANGE for each in expressions.within(node)):
        raise ConfigError(
            f"{rule.place}: name a record and a field, and compare with a length of time, as in"
            f" {_EXAMPLE}."
        )


def _duration(node: Node) -> float:
    """0 unless it is a literal such as `duration("1d12h")`."""
    match node:
        case {"duration": [{"Value": str(text)}]} if not text.startswith("-"):
            parts = re.findall(r"([0-9]+)(ms|[dhms])", text)
            return float(sum(int(number) * _SECONDS[unit] for number, unit in parts))
    return 0.0


def _add(
    history: History,
    rule: Rule,
    tool: Declaration,
    test: _Test,
    tools: Mapping[str, Declaration],
    influence: Influence,
) -> None:
    record, name = test.field.split(".")
    loaders = {each.loader.name: each.loader for each in tools.values() if each.loader}
    if not (parts := influence.fields_at(record, [name])) or record not in loaders:
        hint = did_you_mean(influence.field(test.field), influence.all_fields)
        raise ConfigError(f"{rule.place}: no tool's target has the field {test.field}.{hint}")
    writers = [each for each in tools.values() if set(parts) & set(influence.writes(each))]
    if not writers:
        raise ConfigError(
            f"{rule.place}: no tool changes {test.field}, so the gate would never see a change."
            f' Declare the one that does with writes=["{test.field}"].'
        )
    loader = loaders[record]
    link = _link(tool, loader, test.field)
    if not all(link.ids):
        raise ConfigError(
            f"{rule.place}: {tool.name} does not say which {record} it is about."
            f" {_how_to_link(tool, loader)}"
        )
    _note(history.readers, tool, link)
    history.longest_seconds = max(history.longest_seconds, test.seconds)
    history.findings += _steerable(rule, tool, test, link, influence)
    for writer in writers:
        its_link = _link(writer, loader, test.field)
        _note(history.writers, writer, its_link)
        history.findings += _too_wide(writer, loader, its_link)


def _note(links: dict[str, list[Link]], tool: Declaration, link: Link) -> None:
    if link not in links.setdefault(tool.name, []):
        links[tool.name].append(link)


def _link(tool: Declaration, loader: Loader, field_name: str) -> Link:
    own = tool.loader
    # The agent could put anything into an argument that is no part of the change.
    arguments = [*(tool.effect or tool.arguments.names), *(own.function.names if own else ())]
    fields = [*own.model.model_fields, *own.model.model_computed_fields] if own else []
    ids = []
    for key in loader.function.names:
        names = _names_for(tool, loader, key)
        sources = [Source(True, name) for name in names if name in fields]
        ids.append((*sources, *(Source(False, name) for name in names if name in arguments)))
    return Link(field_name, loader.name, tuple(ids))


def _names_for(tool: Declaration, loader: Loader, key: str) -> list[str]:
    own, longer = tool.loader, f"{loader.name}_{key}"
    if own and own.model is loader.model:
        return [key]
    if key.lower() in _ANY_RECORDS or (own and list(own.function.names) == [key]):
        return [longer] if key.lower() in _ANY_RECORDS or loader.name not in key else [key]
    return [key] if loader.name in key else [key, longer]


def _how_to_link(tool: Declaration, loader: Loader) -> str:
    names = " and ".join(_names_for(tool, loader, key)[0] for key in loader.function.names)
    return f"Give its target a field, or the tool an argument, named {names}."


def _keep_it(path: Path | None) -> str:
    writer = path and path.writer
    if writer and writer.writes is None:
        return f"If {writer.name} does not change it, say what it does change, with writes=[...]."
    return "Mark it sayso.Trusted, and let no agent's tool write it."


def _steerable(
    rule: Rule, tool: Declaration, test: _Test, link: Link, influence: Influence
) -> Iterator[Weakness]:
    """An agent can make a change recent and never old, or point the rule at another record."""
    doubts = []
    if test.recent_helps:
        fix = "Let a recent change only stop a call, or put it to a person."
        path = influence.path_to(influence.field(test.field))
        doubts.append((test.field, path if path and path.writer else None, fix))
    for source in itertools.chain(*link.ids):
        # The record's own id only adds to the id by which it was read.
        if source.is_field and tool.loader and tool.loader.name != link.record:
            name = influence.field(f"{tool.loader.name}.{source.name}")
            path = influence.path_to(name)
            doubts.append((name, path, f"It says which {link.record} is meant. {_keep_it(path)}"))
    for name, path, fix in doubts:
        if path:
            yield writable(rule, name, path, f"{tool.name} goes ahead", fix, influence)


def _too_wide(writer: Declaration, loader: Loader, link: Link) -> Iterator[Weakness]:
    place, counts = writer.function.location, f"so each call counts as a change of {link.field}"
    if writer.writes is None:
        message = f"{writer.name} does not say what it writes, {counts}."
        yield gap(place, message, "Declare it with writes=[...].")
    if not all(link.ids):
        message = f"{writer.name} does not say which {loader.name} it changes, {counts} for all."
        yield gap(place, message, _how_to_link(writer, loader))
