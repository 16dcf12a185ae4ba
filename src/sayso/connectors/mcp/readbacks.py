"""What a server's reads show of a write: a declared readback, or the target's own record."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from sayso.connectors.http.effects import status_of
from sayso.connectors.http.pages import SIGNS_OF_MORE
from sayso.connectors.http.replies import MISSING, BadReply, MalformedReply, convert
from sayso.connectors.http.settings import Value
from sayso.connectors.http.templates import Template, as_text
from sayso.connectors.mcp import defaults, priced, settings
from sayso.connectors.mcp.arguments import SchemaArguments
from sayso.connectors.mcp.calls import ErrorAnswer, Shown, Sibling, Values
from sayso.kernel.evidence import STATUS_FIELDS, Effect
from sayso.tools.context import Attempt, NotSent


@dataclass(frozen=True)
class Reader:
    """A write's `readback` table."""

    sibling: Sibling
    declared: settings.Readback
    arguments: SchemaArguments

    @property
    def confirms(self) -> list[str]:
        return self.arguments.names if self.declared.confirms is None else self.declared.confirms

    @property
    def compares_values(self) -> bool:
        return bool(self.declared.shows or any(map(self.arguments.is_always_there, self.confirms)))

    async def effects(self, attempt: Attempt, values: Values) -> list[Effect]:
        try:
            return await self._effects(attempt, values)
        except (ErrorAnswer, BadReply) as error:
            # A state is also read before the write, when there may be no such thing yet. An
            # effect without values lets the write go ahead, and afterwards proves nothing.
            if self.declared.state and self.compares_values:
                return [Effect({})]
            raise NotSent(str(error)) from None

    async def _effects(self, attempt: Attempt, values: Values) -> list[Effect]:
        shown = await self.sibling.ask(attempt, values, self.declared.absent)
        if isinstance(shown, str):
            return []
        found = (self._effect(attempt, values, shown, each) for each in self._items(shown))
        effects = [each for each in found if each]
        # Part of a list would pass for proof that the rest is not there.
        is_search = self.declared.items and not any(each.operation_id for each in effects)
        if is_search and (sign := next(filter(shown.get, SIGNS_OF_MORE), None)):
            raise MalformedReply(f"the reply has more pages ({sign}); ask for a narrower list")
        return effects

    def _items(self, shown: Shown) -> list[Any]:
        declared = self.declared
        if declared.pattern:
            return self.sibling.matches(shown)[: 1 if declared.state else None]
        if declared.items is None:
            return [MISSING]  # the result itself
        if not isinstance(items := shown.need(declared.items), list):
            raise MalformedReply(f"{declared.items} in the reply is not a list")
        return items

    def _effect(self, attempt: Attempt, given: Values, shown: Shown, item: Any) -> Effect | None:
        declared = self.declared
        if declared.operation_id and shown.get(declared.operation_id, item) != attempt.operation_id:
            return None
        status = declared.status and status_of(declared.status, shown, item)
        if status == "absent":
            return None
        values = self._values(attempt, given, shown, item)
        name = declared.id and convert(shown.need(declared.id, item), "string", declared.id)
        operation_id = attempt.operation_id if declared.operation_id else None
        if status:
            return Effect(values, operation_id=operation_id, id=name, status=status)
        # The engine knows the usual words for a payment that is pending or has failed.
        own = {n: item[n] for n in STATUS_FIELDS if isinstance(item, dict) and n in item}
        return Effect(own | values, operation_id=operation_id, id=name)

    def _values(self, attempt: Attempt, given: Values, shown: Shown, item: Any) -> dict[str, Any]:
        declared, currency, sent = self.declared, attempt.currency, defaults.as_sent(given)
        if "currency" in declared.values:
            currency = shown.need(declared.values["currency"].source or "currency", item)
        values = {}
        for name in dict.fromkeys([*self.confirms, *declared.shows, *declared.values]):
            value = declared.values.get(name, Value())
            selector, wanted = value.source or name, declared.shows.get(name, sent.get(name))
            seen = shown.get(selector, item) if wanted is None else shown.need(selector, item)
            if name in self.arguments.money.holders:
                seen = self._with_amounts(name, seen, value, currency)
            elif declared.pattern and type(wanted) in (int, bool):  # a match is always text
                seen = convert(seen, "boolean" if isinstance(wanted, bool) else "integer", selector)
            elif wanted is not None or name not in self.arguments.names:
                seen = _plain(seen)
            else:
                seen = None  # it was left to the server, so nothing was proposed
            values[name] = seen
        return values

    def _with_amounts(self, name: str, seen: Any, value: Value, currency: str | None) -> Any:
        def read(path: object, number: Any) -> Any:
            return convert(number, "amount", value.source or name, currency if is_minor else None)

        for steps, unit in self.arguments.units.items():
            if steps[0] == name:
                is_minor = value.minor if "minor" in value.model_fields_set else unit == "minor"
                seen = priced.changed(seen, steps[1:], read)
        return seen


@dataclass(frozen=True)
class Setting:
    """A write's `sets` table: for each field of its target, a template or a fixed value."""

    wanted: Mapping[str, Any]
    written: Mapping[str, Any]  # as sayso.toml has them

    def after(self, values: Values) -> dict[str, Any]:
        """An optional argument that is not given leaves its field alone."""
        return {
            field: each.value(values) if isinstance(each, Template) else each
            for field, each in self.wanted.items()
            if self._argument(field) in (None, *values)
        }

    def _argument(self, field: str) -> str | None:
        template = self.wanted[field]
        uses = template.uses if isinstance(template, Template) else []
        return uses[0].name if uses and uses[0].stands_alone else None

    @cached_property
    def confirms(self) -> dict[str, str]:
        """Each argument that is a whole field's value, and that field."""
        pairs = ((self._argument(field), field) for field in self.wanted)
        return {n: f for n, f in pairs if n and (n == f or n not in self.wanted)}

    @cached_property
    def shows(self) -> dict[str, Any]:
        return {f: each for f, each in self.written.items() if f not in self.confirms.values()}

    def effects(self, record: Any, values: Values) -> list[Effect]:
        if record is None:
            return []
        after, shown = self.after(values), {}
        for name, field in self.confirms.items():
            seen = getattr(record, field)
            shown[name] = after[field] if field in after and is_same(seen, after[field]) else seen
        for field, written in self.shows.items():
            seen = getattr(record, field)
            is_met = field not in after or is_same(seen, after[field])
            shown[field] = written if is_met else seen
        return [Effect(shown)]


def is_same(seen: Any, value: Any) -> bool:
    """A record's field has its declared type, which need not be the argument's."""
    return bool(seen == value or as_text(seen) == as_text(value))


def _plain(seen: Any) -> Any:
    """Fractions are parsed as Decimals, and arguments hold floats."""
    if isinstance(seen, dict):
        return {key: _plain(inner) for key, inner in seen.items()}
    if isinstance(seen, list):
        return [_plain(inner) for inner in seen]
    return float(seen) if isinstance(seen, Decimal) else seen
