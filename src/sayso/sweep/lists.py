"""The lists that can be swept, and their items and operations in the form that is compared."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from sayso.db.base import Tx
from sayso.kernel import evidence
from sayso.kernel.evidence import Effect, Expected
from sayso.kernel.matching import Item, Write
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Principal
from sayso.node.runtime import Engine
from sayso.sweep import sweeps_sql
from sayso.tools.declaration import Declaration
from sayso.tools.functions import to_json
from sayso.tools.listings import Listing
from sayso.tools.readbacks import Unusable
from sayso.values import amounts, moments, spelling
from sayso.values.documents import Document, key, storable
from sayso.values.errors import InvalidInput
from sayso.values.reasons import INVESTIGATOR

_LONGEST_ID = 255


class _Overseen:
    @property
    def owners(self) -> list[str]:
        raise NotImplementedError

    def is_owned_by(self, who: Principal) -> bool:
        return any(map(who.acts_as, self.owners))

    def is_open_to(self, who: Principal) -> bool:
        return who.acts_as(INVESTIGATOR) or self.is_owned_by(who)


@dataclass(frozen=True)
class FormerList(_Overseen):
    """One that was swept, and that no tool declares now. Its findings still need answering."""

    name: str
    tools: Mapping[str, Declaration | None]  # None for a tool that is gone
    last_owners: list[str]

    @property
    def owners(self) -> list[str]:
        return sorted({tool.owner for tool in self.tools.values() if tool}) or self.last_owners


@dataclass(frozen=True)
class SourceList(_Overseen):
    """One list, and the tools that write to it. It goes by the first one's name and options."""

    tools: Mapping[str, Declaration]

    @cached_property
    def first(self) -> Declaration:
        return next(iter(self.tools.values()))

    @property
    def name(self) -> str:
        return self.first.name

    @property
    def listing(self) -> Listing:
        assert self.first.listing
        return self.first.listing

    @property
    def owners(self) -> list[str]:
        return sorted({tool.owner for tool in self.tools.values()})

    @cached_property
    def _names(self) -> list[str]:
        """Of the values that are kept."""
        every = (name for tool in self.tools.values() for name in _confirms(tool))
        return list(dict.fromkeys((*every, "currency")))

    @cached_property
    def _always(self) -> list[str]:
        """Those that every call of every tool gives, so that every item must have them."""
        needs = [
            {*_confirms(tool)} & {*tool.arguments.schema.get("required", ())}
            for tool in self.tools.values()
        ]
        return sorted(set.intersection(*needs))

    @cached_property
    def _has_own_status(self) -> bool:
        return set(self._names).isdisjoint(evidence.STATUS_FIELDS) and self.first.irreversible

    def item(self, given: Any, sweep_id: str, now: float) -> Item:
        """Raises unless the listing has said enough about it."""
        effect = self.listing.effect(given)
        effect = evidence.with_own_status(effect) if self._has_own_status else effect
        if effect.status not in ("applied", "pending", "failed"):
            raise Unusable("an item's status must be applied, pending or failed")
        if not (item_id := _text(effect.id)) or len(item_id) > _LONGEST_ID:
            raise Unusable(f"each item needs an id, of at most {_LONGEST_ID} characters")
        if lacking := [name for name in self._always if name not in effect.values]:
            advice = "`fields` can rename it, and `confirms` can leave it out"
            raise Unusable(f"the item {item_id} has no {lacking[0]}; {advice}")
        try:
            made_at = moments.seconds(effect.made_at)
        except ValueError as error:
            raise Unusable(f"made_at of the item {item_id} {error}") from None
        values, made_by = self._values(effect), _text(effect.made_by)
        is_spoken_for = effect.operation_id or (made_by or "").casefold() in self.listing.staff
        return Item(
            id=item_id,
            made_at=made_at,
            made_by=made_by,
            status=effect.status,
            tenant=_text(effect.tenant),
            operation_id=_text(effect.operation_id),
            content=values,
            digest=key(sorted(values.items()))[:24],
            likeness="" if is_spoken_for else self._likeness(values),
            amount=_amount(self.first, values),
            currency=(_text(values.get("currency")) or "").upper() or self.first.fixed_currency,
            first_seen_at=now,
            seen_in=sweep_id,
            counted_at=made_at,
        )

    def _values(self, effect: Effect) -> Document:
        values = {name: effect.values[name] for name in self._names if name in effect.values}
        for value in list(values.values()):
            if isinstance(value, amounts.Amount) and value.currency:
                values.setdefault("currency", value.currency)
        return dict(to_json(values))

    def write(self, op: Operation) -> Write:
        tool, content = self.tools.get(op.tool), op.content
        if tool is None:
            return Write(op, is_of_this_list=False)
        is_labelled = bool(tool.readback and not tool.readback.reads_before)
        write = Write(op, True, is_labelled=is_labelled)
        if content is None:
            return write
        try:
            sent = tool.arguments.as_sent(tool.comparable(content))
        except (InvalidInput, ValueError, TypeError, LookupError):  # an earlier build's arguments
            sent = content.arguments
        values = {name: sent[name] for name in _confirms(tool) if sent.get(name) is not None}
        return write._replace(
            expected=Expected(values, content.currency),
            likeness=self._likeness(sent),
            amount=_amount(tool, content.arguments),
        )

    def values_sent(self, write: Write) -> Document:
        arguments = write.op.content.arguments if write.op.content else {}
        return {name: arguments[name] for name in self._names if name in arguments}

    def _likeness(self, values: Document) -> str:
        return key([_roughly(values.get(name)) for name in self._always])[:16]


AnyList = SourceList | FormerList


def of(engine: Engine) -> list[SourceList]:
    sharing: dict[Hashable, dict[str, Declaration]] = {}
    for tool in engine.tools.values():
        if tool.listing:
            sharing.setdefault(tool.listing.source, {})[tool.name] = tool
    return [SourceList(tools) for tools in sharing.values()]


def find(engine: Engine, tool: str) -> SourceList | None:
    return next((each for each in of(engine) if tool in each.tools), None)


def former(tx: Tx, engine: Engine) -> list[FormerList]:
    current = {each.name for each in of(engine)}
    return [
        FormerList(
            it.list_name,
            {name: engine.tools.get(name) for name in it.tools.split()},
            it.owners.split(),
        )
        for it in sweeps_sql.schedules(tx)
        if it.list_name not in current
    ]


def named(tx: Tx, engine: Engine, name: str) -> AnyList | None:
    """Where two lists were merged, the name of the one that ended still leads to its findings."""
    return next((it for it in former(tx, engine) if it.name == name), None) or find(engine, name)


def _confirms(tool: Declaration) -> tuple[str, ...]:
    if tool.listing and tool.listing.confirms is not None:
        return tool.listing.confirms
    return tool.readback.in_a_listing if tool.readback else tuple(tool.arguments.names)


def _text(value: object) -> str | None:
    return None if value is None else storable(str(value)).strip()[: _LONGEST_ID + 1] or None


def _roughly(value: Any) -> Any:
    """Only what a source cannot respell: it adds fields to a structure, and rounds a time."""
    is_plain = isinstance(value, str | int | float | Decimal) and not isinstance(value, bool)
    return spelling.loose(value) if is_plain and not spelling.as_time(value) else None


def _amount(tool: Declaration, values: Document) -> str | None:
    total = tool.arguments.money.total(values)
    if not tool.arguments.has_money:
        with suppress(ValueError):  # a tool may take `amount: float`
            total = amounts.parse(values.get("amount"))
    return None if total is None else f"{total:f}"
