"""From the reply to a readback's request to the effects that it shows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from sayso.connectors.declarative.readbacks import Reader, status_words
from sayso.connectors.declarative.replies import MISSING, MalformedReply, explained, typed
from sayso.connectors.declarative.settings import Path
from sayso.connectors.declarative.templates import Values
from sayso.connectors.http import settings, shapes
from sayso.connectors.http.caller import Caller
from sayso.connectors.http.replies import MorePages, Response
from sayso.kernel.evidence import Effect
from sayso.kernel.model.traits import Shape
from sayso.tools.context import Attempt
from sayso.values import spelling
from sayso.values.errors import SettingError


class HttpReader(Reader):
    table: settings.Readback

    def __init__(
        self,
        caller: Caller,
        tool: settings.Write,
        table: settings.Readback,
        shape: Shape | None,
        path: Path,
    ) -> None:
        super().__init__(table, list(tool.arguments), path)
        self._caller, self._arguments, self._shape = caller, tool.arguments, shape
        self._edited_by = shapes.edited_by(tool, table)
        for name, value in table.values.items():
            if value.minor and not (name in tool.arguments and tool.arguments[name].has_amounts):
                raise SettingError((*path, "values", name), "`minor` is only for an amount.")
        if not (self.names or table.status or shape == "removes"):
            raise SettingError(path, "it must confirm an argument, or have `shows` or `status`.")

    async def effects(self, attempt: Attempt, arguments: Values) -> list[Effect]:
        with explained():
            if self._shape not in ("sets", "removes"):
                first = await self._caller.ask(attempt, arguments)
                is_empty = first.status in self.table.absent
                return [] if is_empty else await self._listed(attempt, first)
            if (reply := await self._caller.record(attempt, arguments)) is None:
                return [Effect(attempt.arguments)] if self._shape == "removes" else []
            if self._shape == "removes":
                return []
            if isinstance(reply.document, list):
                raise MalformedReply('the reply is a list, not one record; declare items = "."')
            effect = self._effect(attempt, reply, reply.document)
            return [effect] if effect else []

    async def _listed(self, attempt: Attempt, reply: Response) -> list[Effect]:
        found: dict[object, Effect] = {}
        try:
            async for page, item in self._caller.items(reply):
                if effect := self._effect(attempt, page, item):
                    # A list that grew while it was being paged shows some items twice.
                    found[repr(effect) if effect.id else len(found)] = effect
        except MorePages:
            # Part of a list cannot show what is new, or missing. An operation id speaks for itself.
            if not any(each.operation_id for each in found.values()):
                raise
        effects = list(found.values())
        if self._edited_by is None or any(each.operation_id for each in effects):
            return effects
        # `PATCH /cards/{card_id}` changes one item of a list of cards, and adds none.
        own = spelling.loose(attempt.arguments[self._edited_by])
        return [each for each in effects if spelling.loose(each.id) == own] or effects

    def _effect(self, attempt: Attempt, reply: Response, item: Any) -> Effect | None:
        if not isinstance(item, dict):
            raise MalformedReply("an item in the reply is not an object")
        if self._is_anothers(attempt, reply, item):
            return None
        if (effect := self.identify(attempt, reply, item)) is None:
            return None
        needs_an_id = not (self.table.id or self.table.operation_id or self._shape == "sets")
        if needs_an_id and type(item.get("id")) in (str, int):
            effect = replace(effect, id=str(item["id"]))
        return replace(effect, values=self._values(attempt, reply, item, effect))

    def _is_anothers(self, attempt: Attempt, reply: Response, item: Values) -> bool:
        selector = self.table.operation_id
        claimed = reply.find(selector, item) if selector else MISSING
        if claimed in (MISSING, attempt.operation_id):
            return False
        if not isinstance(claimed, str | None):
            raise MalformedReply(f"{selector} in the reply is not a string")
        return bool(claimed) or not self.table.baseline

    def _values(self, attempt: Attempt, reply: Response, item: Values, effect: Effect) -> Values:
        absent = [name for name in self.names if reply.find(self.selector(name), item) is MISSING]
        implied = self._implied(attempt, absent, effect.id)
        names = [name for name in self.names if name not in implied]
        implied = {n: word for n, word in status_words(item).items() if n not in names} | implied
        if effect.operation_id:
            return {name: self._value(attempt, reply, item, name) for name in names} | implied
        if names and effect.id is None and "id" not in item and set(names) <= set(absent):
            raise MalformedReply(f"the reply has no {self.selector(names[0])}")
        # It may be anybody's, and an old item that lacks a value must not make the list unreadable.
        values = {}
        for name in names:
            with suppress(MalformedReply):
                is_null = reply.find(self.selector(name), item) is None
                values[name] = None if is_null else self._value(attempt, reply, item, name)
        if self._shape == "sets":  # many services leave out a field that has never been set
            values |= dict.fromkeys(absent)
        return values | implied

    def _implied(self, attempt: Attempt, absent: list[str], item_id: str | None) -> dict[str, Any]:
        """An item seldom repeats what its address says, as in `GET /orders/{order_id}/refunds`.

        A query implies nothing, because a service may ignore a filter that it does not know.
        """
        implied = {}
        for name in (each for each in absent if each not in self.table.values):
            if f"{{{name}}}" in self.table.request:
                implied[name] = attempt.arguments[name]
            elif name == self._edited_by and item_id:
                implied[name] = item_id
        return implied

    def _value(self, attempt: Attempt, reply: Response, item: Values, name: str) -> Any:
        mapping, selector = self.table.values, self.selector(name)
        argument = self._arguments.get(name)
        may_lack = argument and (argument.optional or argument.nullable)
        if may_lack and reply.get(selector, item) is None:
            return None
        seen = reply.need(selector, item)
        if argument is None:
            return seen
        currency = attempt.currency if name in mapping and mapping[name].minor else None
        if currency and "currency" in mapping:
            currency = reply.need(self.selector("currency"), item)
        return typed(seen, argument, selector, currency)
