"""A write's `readback` table: from the items of a reply to the effects that they show."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from sayso.connectors.declarative import settings
from sayso.connectors.declarative.replies import MalformedReply, Reply, same
from sayso.connectors.declarative.settings import Path
from sayso.connectors.declarative.templates import Values
from sayso.kernel.evidence import STATUS_FIELDS, Effect
from sayso.tools.context import Attempt
from sayso.values.errors import SettingError, did_you_mean

Status = Literal["applied", "pending", "failed", "absent"]


class Reader(ABC):
    def __init__(self, table: settings.Readback, arguments: Sequence[str], path: Path) -> None:
        self.table, self.path = table, path
        self.confirms = arguments if table.confirms is None else table.confirms
        # What is read from each item.
        self.names = list(dict.fromkeys([*self.confirms, *table.shows, *table.values]))
        check_confirms(self.confirms, arguments, path)
        for name in table.values:
            if name not in (known := [*arguments, *table.shows, "currency"]):
                message = f"is not an argument, in `shows`, or currency.{did_you_mean(name, known)}"
                raise SettingError((*path, "values", name), message)

    @abstractmethod
    async def effects(self, attempt: Attempt, arguments: Values) -> list[Effect]:
        """Asks the source."""

    def selector(self, name: str) -> str:
        return settings.selector_of(self.table.values, name)

    def identify(self, attempt: Attempt, reply: Reply, item: Any) -> Effect | None:
        """An item's effect, as yet without values. None if its status says that there is none."""
        table = self.table
        if (status := status_of(table.status, reply, item)) == "absent":
            return None
        is_own = table.operation_id and reply.get(table.operation_id, item) == attempt.operation_id
        effect = Effect(
            {},
            operation_id=attempt.operation_id if is_own else None,
            id=table.id and reply.need_text(table.id, item),
        )
        # An effect with a status is watched, so it gets one only where the source has one.
        return replace(effect, status=status) if status else effect


def check_confirms(names: Sequence[str], arguments: Sequence[str], path: Path) -> None:
    for name in names:
        if name not in arguments:
            hint = did_you_mean(name, arguments)
            raise SettingError((*path, "confirms"), f"{name} is not an argument.{hint}")


def status_words(item: Any) -> dict[str, Any]:
    """The kernel knows the usual words for a payment that is pending or has failed."""
    return {name: item[name] for name in STATUS_FIELDS if isinstance(item, dict) and name in item}


def status_of(declared: settings.Status | None, reply: Reply, item: Any) -> Status | None:
    if declared is None:
        return None
    seen = reply.find(declared.source, item)
    for status in ("applied", "pending", "failed", "absent"):
        if any(same(seen, value) for value in getattr(declared, status)):
            return status
    raise MalformedReply(f"{declared.source} in the reply is none of the declared values")
