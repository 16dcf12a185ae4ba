"""The records that tools act on."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError

from sayso.kernel.model.proposals import Snapshot, target_name
from sayso.tools.arguments import dump, no_json_form
from sayso.tools.context import Attempt
from sayso.tools.fields import alternatives, sensitive_fields, trusted_fields
from sayso.tools.functions import Function, to_json
from sayso.values.documents import MAX_EXACT_NUMBER, Document
from sayso.values.errors import ConfigError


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
    sensitive: tuple[str, ...]

    @classmethod
    def of(cls, read: Callable[..., Any]) -> "Loader":
        function = Function.of(read)
        choices = alternatives(function.hints.get("return"))
        models = [each for each in choices if inspect.isclass(each) and issubclass(each, Record)]
        if len(models) != 1:
            raise ConfigError(f"{function.place}: annotate it as returning one sayso.Record class.")
        if function.hints.get(function.context_name or "") is Attempt:
            raise ConfigError(
                f"{function.place}: a record is read before any attempt. Take a sayso.Context."
            )
        try:
            schema_of(models[0])
        except PydanticUserError as error:
            raise no_json_form(function, error) from None
        model = models[0]
        return cls(read.__name__, function, model, trusted_fields(model), sensitive_fields(model))

    def target(self, arguments: Mapping[str, Any]) -> str:
        return target_name(self.name, *(arguments[name] for name in self.function.names))

    def snapshot(self, record: Record) -> Snapshot:
        fields = dump(record, by_alias=False, exclude={"tenant", "version"})
        return Snapshot(record.version, to_json(fields), self.trusted)


@lru_cache(maxsize=256)
def schema_of(model: type[Record]) -> Document:
    """The JSON Schema of its snapshots. Shared, so never change it."""
    return model.model_json_schema(mode="serialization", by_alias=False)
