"""Which fields a customer or an agent can influence, and by which path."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from pydantic import BaseModel

from sayso.policy.check.expressions import condition, truth
from sayso.policy.rules import Rule
from sayso.policy.settings import MoveSettings
from sayso.tools.declaration import Declaration
from sayso.tools.fields import models_in, trusted_fields

OUTSIDE = "ticket text"

_ANYONE = "*"


@dataclass(frozen=True, slots=True)
class Path:
    steps: tuple[str, ...]
    writer: Declaration | None  # None: nothing keeps an outsider from writing the field
    copies: bool = False  # no agent may call the writer, but it may copy a field that one can write

    @property
    def who(self) -> str:
        return "an agent" if "agent" in self.steps else "a customer"


class Influence:
    """Fields are named `record.field`, by the first function that reads their class."""

    def __init__(
        self,
        tools: Mapping[str, Declaration],
        access: Sequence[Rule],
        moves: Mapping[str, Mapping[str, MoveSettings]],
    ) -> None:
        self._tools, self._access, self.declared_moves = tools, access, moves
        self._models: dict[str, type[BaseModel]] = {}
        self._names: dict[str, str] = {}
        for tool in tools.values():
            if loader := tool.loader:
                name = self._names.setdefault(_plain(loader.model.__name__), loader.name)
                self._names.setdefault(_plain(loader.name), name)
                self._models[name] = loader.model
        self.all_fields = [field for name in self._models for field in self.fields_of(name)]
        unseen = list(self._models.values())
        while unseen:  # a model within a record is named by its class
            for info in unseen.pop().model_fields.values():
                for model in models_in(info.annotation):
                    if (name := self.field(model.__name__)) not in self._models:
                        self._models[name] = model
                        unseen.append(model)
        self._callers = cache(self._find_callers)
        self._memo: dict[tuple[type[BaseModel], str], bool] = {}

    def field(self, declared: str) -> str:
        """The one name of a field that may be declared by its class or by any of its readers."""
        record, dot, rest = declared.partition(".")
        return self._names.get(_plain(record), _plain(record)) + dot + rest.partition(".")[0]

    def fields_of(self, record: str) -> list[str]:
        name = self.field(record)
        model = self._models.get(name)
        own = [*model.model_fields, *model.model_computed_fields] if model else []
        return [f"{name}.{each}" for each in own if each not in ("tenant", "version")]

    def fields_at(self, record: str, steps: Sequence[str]) -> list[str]:
        """Those that `record.step.step` passes through or holds. None, if it has no such field."""
        field = self.field(f"{record}.{steps[0]}") if steps else None
        if field is None or field not in self.fields_of(record):
            return []
        info = self._models[self.field(record)].model_fields.get(steps[0])
        found = [field]
        for model in models_in(info.annotation) if info else ():
            name = model.__name__
            inner = self.fields_at(name, steps[1:]) if steps[1:] else self.fields_of(name)
            # A model with no marks of its own is as trusted as the field that holds it.
            found += [f for f in inner if trusted_fields(model) or self._through_tools(f, set())]
        return found

    def model_of(self, record: str) -> type[BaseModel] | None:
        return self._models.get(self.field(record))

    def is_open_to_agents(self, tool: Declaration) -> bool:
        return bool(self._callers(tool, "Agent"))

    def exception(self, reasons: Mapping[str, str | None], field: str) -> str | None:
        return next((why for name, why in reasons.items() if self.field(name) == field), None)

    def writes(self, tool: Declaration) -> list[str]:
        """A write that does not say is taken to change all of its target."""
        return self._expand(tool, tool.writes) if tool.is_write else []

    def reads(self, tool: Declaration) -> list[str]:
        return self._expand(tool, tool.copies)

    def _expand(self, tool: Declaration, declared: Sequence[str] | None) -> list[str]:
        if declared is None:
            declared = [tool.loader.name] if tool.loader else []
        return self.expand(declared)

    def expand(self, declared: Sequence[str]) -> list[str]:
        """A record's name stands for all its fields."""
        return [
            f for n in declared for f in ("." not in n and self.fields_of(n)) or [self.field(n)]
        ]

    def reaches(self, model: type[BaseModel], name: str) -> bool:
        """Whether an agent or an outsider can change a field through a tool."""
        if (model, name) not in self._memo:
            fields = (self.field(f"{model.__name__}.{name}"), self.field(model.__name__))
            self._memo[model, name] = any(self._through_tools(each, set()) for each in fields)
        return self._memo[model, name]

    def path_to(
        self, field: str, exempt: Declaration | None = None, harmless: Collection[str] = ()
    ) -> Path | None:
        """`exempt` is the tool whose own readback is asking. `harmless` tools are left out."""
        if path := self._through_tools(field, {exempt.name} if exempt else set(), harmless):
            return path
        is_own = exempt is not None and exempt.writes is not None and field in self.writes(exempt)
        return None if is_own else self._from_outside(field)

    def is_trusted(self, field: str) -> bool:
        record, _, name = field.partition(".")
        model = self._models.get(record)
        return model is not None and name in ("tenant", "version", *trusted_fields(model))

    def _through_tools(
        self, field: str, seen: set[str], harmless: Collection[str] = ()
    ) -> Path | None:
        others = (t for t in self._tools.values() if t.name not in seen and t.name not in harmless)
        writers = [t for t in others if field in self.writes(t)]
        for tool in writers:
            if self._callers(tool, "Agent"):
                return Path((*self._to_agent(tool), tool.name, field), tool)
        # People and services are not steered by text, but a tool of theirs may copy a field.
        for tool in writers:
            seen.add(tool.name)
            is_callable = any(self._callers(tool, kind) for kind in ("Person", "Service"))
            for source in self.reads(tool) if is_callable else ():
                path = self._through_tools(source, seen) or self._from_outside(source)
                if path:
                    return Path((*path.steps, tool.name, field), tool, copies=True)
        return None

    def _from_outside(self, field: str) -> Path | None:
        return None if self.is_trusted(field) else Path(("customer", field), None)

    def _to_agent(self, tool: Declaration) -> tuple[str, ...]:
        """Any agent can be steered by text. If another agent can write that text, show how."""
        callers = self._callers(tool, "Agent")
        for writer, field, reader in self._relays(callers):
            who = ", ".join(sorted(callers))
            return OUTSIDE, "agent", writer.name, field, reader.name, f"another agent ({who})"
        return OUTSIDE, "agent"

    def _relays(self, callers: set[str]) -> Iterator[tuple[Declaration, str, Declaration]]:
        for writer in self._tools.values():
            theirs = self._callers(writer, "Agent")
            if not theirs or theirs & callers or _ANYONE in theirs | callers:
                continue
            for reader in self._tools.values():
                if not reader.is_write and self._callers(reader, "Agent") & {*callers, _ANYONE}:
                    shared = [each for each in self.writes(writer) if each in self.reads(reader)]
                    yield from ((writer, field, reader) for field in shared)

    def _find_callers(self, tool: Declaration, kind: str) -> set[str]:
        """The roles and names under which a principal of this kind might call the tool."""
        known, callers = {"action": tool.name, "principal": kind}, set()
        for rule in self._access:
            if not (rule.covers_action(tool.name) and _admits(rule, kind)):
                continue
            applies = truth(condition(rule, known))
            if not rule.forbids and applies is not False:
                callers.add(_whom(rule))
            elif applies and _whom(rule) == _ANYONE and rule.tree["resource"]["op"] == "All":
                return set()
        return callers


def _admits(rule: Rule, kind: str) -> bool:
    scope = rule.tree["principal"]
    named = scope.get("in", scope).get("entity", {}).get("type", "Role")
    return scope.get("entity_type", kind) == kind and named in ("Role", kind)


def _whom(rule: Rule) -> str:
    scope = rule.tree["principal"]
    return str(scope.get("in", scope).get("entity", {}).get("id", _ANYONE))


def _plain(name: str) -> str:
    return name.replace("_", "").lower()
