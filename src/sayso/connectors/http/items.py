"""A readback that compares only what a call gives, on the record that it changed or made.

A service fills in what a call leaves out, so those fields say nothing about the call.
"""

import time
from contextlib import suppress
from typing import Any

from sayso.connectors.declarative.readbacks import Reader, status_of, status_words
from sayso.connectors.declarative.replies import MISSING, MalformedReply, explained, same, typed
from sayso.connectors.declarative.settings import Argument, Path
from sayso.connectors.declarative.templates import Values
from sayso.connectors.http import settings
from sayso.connectors.http.caller import Caller
from sayso.connectors.http.replies import ReplyTooLarge, Response
from sayso.kernel.evidence import Effect
from sayso.kernel.model.traits import Shape
from sayso.tools.context import Attempt
from sayso.tools.readbacks import MARKED, Unlisted
from sayso.values.errors import SettingError, did_you_mean


class ItemReader(Reader):
    table: settings.Readback

    def __init__(
        self,
        tool: settings.Write,
        table: settings.Readback,
        shape: Shape | None,
        callers: tuple[Caller | None, Caller | None],  # for its `request`, and for `by_id`
        path: Path,
    ) -> None:
        super().__init__(table, list(tool.arguments), path)
        self._tool, self._shape, (self._caller, self._by_id) = tool, shape, callers
        self.unseen = tuple(map(self._steps, table.unseen))
        if not (self.names or table.by_id or shape == "removes"):
            raise SettingError(path, "it must confirm an argument, or have `shows` or `by_id`.")

    def _steps(self, place: str) -> tuple[str, ...]:
        """An argument's own name may have a dot in it."""
        names = [name for name in self._tool.arguments if f"{place}.".startswith(f"{name}.")]
        if not names:
            message = f"{place} is not an argument.{did_you_mean(place, self._tool.arguments)}"
            raise SettingError((*self.path, "unseen"), message)
        name = max(names, key=len)
        return name, *place.removeprefix(name).split(".")[1:]

    async def effects(self, attempt: Attempt, arguments: Values) -> list[Effect]:
        if self._caller is None:
            raise Unlisted("no list shows it")
        with explained():
            if self._shape != "adds":
                return await self._state(self._caller, attempt, arguments)
            try:
                return await self._listed(self._caller, attempt, arguments)
            except (MalformedReply, ReplyTooLarge) as error:
                if self._by_id is None:
                    raise
                raise Unlisted(str(error)) from None

    async def by_id(self, attempt: Attempt, arguments: Values) -> list[Effect]:
        assert self._by_id
        with explained():
            found = await self._one(self._by_id, attempt, arguments)
            return self._effects(attempt, *found, arguments["ctx.item_id"]) if found else []

    async def _one(
        self, caller: Caller, attempt: Attempt, arguments: Values
    ) -> tuple[Response, Values] | None:
        if (reply := await caller.record(attempt, arguments)) is None:
            return None
        if self._shape == "removes" and not self.table.marks:
            return reply, {}
        if not isinstance(item := reply.need(self.table.item or "."), dict):
            raise MalformedReply("the reply is not one record")
        return reply, item

    async def _state(self, caller: Caller, attempt: Attempt, arguments: Values) -> list[Effect]:
        found = await self._one(caller, attempt, arguments)
        if self._shape == "removes":
            if found is None:
                return [Effect({})]
            marks = [name for name in self.table.marks if self._is_marked(*found, name)]
            return [Effect({}, id=f"{MARKED}{', '.join(marks)}")] if marks else []
        if found is None and self._tool.target:
            # It was there for the send, and this very write may have renamed it.
            raise MalformedReply("the record is no longer at its address")
        return self._effects(attempt, *found, None) if found else []

    def _is_marked(self, reply: Response, item: Values, selector: str) -> bool:
        seen, marks = reply.get(selector, item), self.table.marks[selector]
        return bool(seen) if marks == "set" else any(same(seen, each) for each in marks)

    async def _listed(self, caller: Caller, attempt: Attempt, arguments: Values) -> list[Effect]:
        deadline = time.monotonic() + caller.timeout_seconds / 2
        last = await caller.ask(attempt, arguments)
        if last.status in self.table.absent:
            return []
        if self._by_id and last.status in (400, 403, 404, 405, 422):
            raise Unlisted(f"the list answered HTTP {last.status}")
        found: dict[object, Effect] = {}
        async for page, item in caller.items(last):
            if page is not last and self.table.pages and page.body == last.body:
                break  # the service has gone no further, whatever it was asked
            if self._by_id and time.monotonic() > deadline:
                raise Unlisted("the list takes too long to read")
            if not isinstance(item, dict):
                raise MalformedReply("an item in the reply is not an object")
            last, own = page, page.get(self.table.id or "id", item)
            if own is None and self._by_id:
                raise MalformedReply("an item in the reply has no id")
            for effect in self._effects(attempt, page, item, None if own is None else str(own)):
                found[effect.id or len(found)] = effect
        return list(found.values())

    def _effects(
        self, attempt: Attempt, reply: Response, item: Values, item_id: str | None
    ) -> list[Effect]:
        """One, unless its status says that there is none."""
        if (status := status_of(self.table.status, reply, item)) == "absent":
            return []
        values = status_words(item) if self._shape == "adds" else {}
        for name in self.names:
            argument, given = self._tool.arguments.get(name), attempt.arguments.get(name, MISSING)
            if self.table.omits and self._is_omitted(reply, item, name, given):
                continue  # the kernel then calls it unreadable, and not different
            seen = reply.get(self.selector(name), item)
            if argument is None:
                values[name] = seen
            elif given is not MISSING and (given is not None or argument.nullable):
                is_minor = name in self.table.values and self.table.values[name].minor
                values[name] = _like(given, seen, argument, attempt.currency if is_minor else None)
        return [Effect(values, id=item_id, status=status) if status else Effect(values, id=item_id)]

    def _is_omitted(self, reply: Response, item: Values, name: str, given: Any) -> bool:
        if self.selector(name) != "." or not isinstance(given, dict):
            return reply.find(self.selector(name), item) is MISSING
        return any(each not in item and (name, each) not in self.unseen for each in given)


def _like(given: Any, seen: Any, declared: Argument, minor_of: str | None) -> Any:
    """What was seen, in the argument's types, without the members that the call did not give."""
    if seen is None:
        return given if given in ([], {}) else None  # many services have one word for both
    if declared.members and isinstance(given, dict) and isinstance(seen, dict):
        kinds = {name: declared.members.get(name) or declared.other_members for name in given}
        return {n: _like(given[n], seen.get(n), it, minor_of) for n, it in kinds.items() if it}
    if declared.type in ("list", "set") and isinstance(given, list) and isinstance(seen, list):
        tables = [each for each in given if isinstance(each, dict)]
        model = {name: value for each in tables for name, value in each.items()} or MISSING
        return [_like(model, each, declared.item, minor_of) for each in seen]
    with suppress(MalformedReply):  # then it differs, which is for the kernel to say
        return typed(seen, declared, "", minor_of) if declared.is_single else seen
    return seen
