"""The records that tools act on."""

import inspect
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from sayso.core.documents import MAX_EXACT_NUMBER
from sayso.core.errors import ConfigError
from sayso.core.proposals import Snapshot, target_name
from sayso.tools.functions import Function, to_json

_T = TypeVar("_T")
_TRUSTED = "sayso:trusted"

Trusted: TypeAlias = Annotated[_T, _TRUSTED]
"""Marks a record's field that no outsider and no agent can write."""


class Record(BaseModel):
    """Base class for a tool's target, with the fields that policy and reviewers may see."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tenant: str | None = None
    """Whose record it is. None is the gate's home tenant."""
    version: Annotated[int, Field(ge=0, le=MAX_EXACT_NUMBER)] | str | None = None
    """Changes whenever the record does. None if the source keeps no versions."""


@dataclass(frozen=True)
class Loader:
    """Reads one kind of record. Its parameters are filled from the tool's arguments by name."""

    name: str
    function: Function
    model: type[Record]
    trusted: tuple[str, ...]

    @classmethod
    def of(cls, read: Callable[..., Any]) -> "Loader":
        function = Function.of(read)
        returned = function.hints.get("return")
        is_union = typing.get_origin(returned) in (typing.Union, types.UnionType)
        choices = typing.get_args(returned) if is_union else (returned,)
        models = [each for each in choices if inspect.isclass(each) and issubclass(each, Record)]
        if len(models) != 1:
            raise ConfigError(f"{function.place}: annotate it as returning one sayso.Record class.")
        fields = models[0].model_fields
        trusted = tuple(name for name, field in fields.items() if _TRUSTED in field.metadata)
        return cls(read.__name__, function, models[0], trusted)

    def target(self, arguments: Mapping[str, Any]) -> str:
        return target_name(self.name, *(arguments[name] for name in self.function.names))

    def snapshot(self, record: Record) -> Snapshot:
        fields = to_json(record.model_dump(mode="json", exclude={"tenant", "version"}))
        return Snapshot(record.version, fields, self.trusted)
