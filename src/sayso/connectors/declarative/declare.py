"""From a tool's table to its declaration. Each mistake is reported with its line."""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sayso.connectors.declarative import settings
from sayso.connectors.declarative.readbacks import Reader
from sayso.connectors.declarative.records import RecordType
from sayso.connectors.declarative.settings import Path
from sayso.connectors.declarative.templates import Use, Values
from sayso.kernel.model.traits import Shape
from sayso.tools.builds import Revision
from sayso.tools.context import Context
from sayso.tools.declaration import Declaration
from sayso.tools.fields import sensitive_fields, trusted_fields
from sayso.tools.functions import Function
from sayso.tools.options import ListOptions, ToolOptions, WriteOptions, defaults, picked
from sayso.tools.records import Loader
from sayso.tools.tool import Tool
from sayso.tools.toolset import TOOL_NAME, Parts, Toolset
from sayso.values import durations
from sayso.values.errors import SettingError, did_you_mean

Locate = Callable[[Sequence[str | int]], str]  # a setting's place, as file:line
Run = Callable[[Any, Values], Any]  # takes a call's context and its arguments


class Source(Toolset):
    """The tools of one `[http.NAME]` or `[upstreams.NAME]` table."""

    def __init__(
        self,
        path: tuple[str, str],
        table: settings.Source,
        records: Mapping[str, settings.Record],
        locate: Locate,
    ) -> None:
        super().__init__(path[1], owner=table.owner, currency=table.currency)
        self.path, self.table, self.locate = path, table, locate
        self.records = {
            name: RecordType(name, each, table.currency, (*path, "records", name))
            for name, each in records.items()
        }


class _ByKeyword:
    """The gate calls a tool's functions with keywords. This hands them on as a mapping."""

    def __init__(self, run: Run, name: str, description: str | None) -> None:
        self._run, self.__name__, self.__doc__ = run, name, description

    def __call__(self, /, _gate: Context, **arguments: Any) -> Any:
        return self._run(_gate, arguments)


class Declarer:
    """Declares one tool of a source. A connector's subclass says how each request is made."""

    connector: str  # its name in builds

    def __init__(self, source: Source, name: str, table: settings.Tool, path: Path) -> None:
        if not re.fullmatch(TOOL_NAME, name) or name in source._declarations:
            message = "needs a name that is not taken, of up to 64 ASCII letters, digits, _ or -."
            raise SettingError(path, message)
        if table.target is not None and table.target not in source.records:
            hint = did_you_mean(table.target, source.records)
            raise SettingError((*path, "target"), f"there is no such record.{hint}")
        self.source, self.name, self.table, self.path = source, name, table, path
        self.record = source.records.get(table.target or "")
        self.timeout = table.timeout or source.table.timeout
        self.timeout_seconds = durations.seconds(self.timeout)

    def function(
        self, step: str, run: Run, path: Path | None = None, description: str | None = None
    ) -> Function:
        """`step` names its revision, which stands for it in the tool's build."""
        call = Revision(f"{self.connector}.{step}")(_ByKeyword(run, self.name, description))
        path = path or self.path
        return Function(
            call,
            is_async=inspect.iscoroutinefunction(run),
            context_name="_gate",
            parameters={},
            takes_all=True,
            hints={},
            place=f"{self.source.locate(path)}: {'.'.join(map(str, path))}",
        )

    def on_target(self, uses: Iterable[Use]) -> list[Use]:
        """A mistake is the tool's, not the record's: another tool may well have that argument."""
        return [use._replace(path=(*self.path, "target")) for use in uses]

    def loader(self, run: Run, keys: Iterable[str]) -> Loader:
        """`keys` are the arguments that name the record."""
        assert self.record
        # Only the names count, and a server's need not be Python's.
        parameters = dict.fromkeys(keys, inspect.Parameter("key", inspect.Parameter.KEYWORD_ONLY))
        function = self.function("record", run, (*self.path, "target"))
        function = replace(function, parameters=parameters, takes_all=False)
        name, model = self.record.name, self.record.model
        return Loader(name, function, model, trusted_fields(model), sensitive_fields(model))

    def options(self, *more: Any) -> ToolOptions:
        """The build covers the tool's table, its record's, and `more`: never an address or key."""
        parts = [
            self.table.model_dump(exclude_defaults=True, exclude={"timeout", "manual", "listing"}),
            self.record and self.record.table.model_dump(exclude_defaults=True),
            *more,
        ]
        code = [self.connector, json.dumps(parts, sort_keys=True, default=str)]
        return {"target": None, "name": self.name, "timeout": self.timeout, "code": code}

    def add_write(self, parts: Parts, options: ToolOptions, *, blind: bool) -> Declaration:
        given = defaults(WriteOptions) | dict(self.table) | options | {"blind": blind}
        return self.source._add_write(parts, picked(WriteOptions, given))

    def add_readback(
        self, tool: Declaration, reader: Reader, shape: Shape | None, *, baseline: bool
    ) -> None:
        options = picked(ListOptions, reader.table)
        function = self.function("readback", reader.effects, reader.path)
        readback = Tool(tool)._add_readback(function, shape, baseline=baseline, **options)
        if not reader.table.operation_id:
            tool.readback = replace(readback, reads_before=True)
