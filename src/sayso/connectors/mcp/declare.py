"""From an `[upstreams.NAME]` table and its pin to a toolset. No server is asked."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path as FilePath
from typing import Any

from sayso.connectors.declarative import listings
from sayso.connectors.declarative.declare import Declarer, Locate, Run, Source
from sayso.connectors.declarative.sets import Sets
from sayso.connectors.declarative.settings import Path
from sayso.connectors.declarative.templates import OF_AN_ATTEMPT, WHO, Use, check_uses
from sayso.connectors.mcp import calls, defaults, pins, readbacks, settings
from sayso.connectors.mcp.arguments import SchemaArguments
from sayso.connectors.mcp.launch import Launch
from sayso.connectors.mcp.listings import McpLister
from sayso.connectors.mcp.upstream import Upstream
from sayso.kernel.model.traits import Shape
from sayso.tools.declaration import Declaration
from sayso.tools.options import ReadbackOptions
from sayso.tools.records import Loader
from sayso.tools.tool import Tool
from sayso.tools.toolset import Parts
from sayso.values import durations
from sayso.values.errors import SettingError, did_you_mean
from sayso.values.text import naming

log = logging.getLogger("sayso")

_ONLY_AS_A_TASK = "the server runs it only as an MCP task, and the gate starts none"
_FOR_READS = {"kind", "name", "description", "target", "timeout"}
_IN_A_READBACK = [each for each in OF_AN_ATTEMPT if each != "ctx.expected_version"]
_ON_DISK = {"path", "paths", "file", "files", "filename", "dir", "directory", "folder"}


def arguments_of(definition: Any, tool: settings.Tool) -> SchemaArguments:
    """Raises ValueError."""
    if fault := definition.get(pins.FAULT):
        raise ValueError(fault)
    if _needs_a_task(definition):
        raise ValueError(_ONLY_AS_A_TASK)
    try:
        schema = definition.get("inputSchema")
        if not isinstance(schema, dict) or "object" not in schema.get("type", "object"):
            raise ValueError("it does not describe an object")
        arguments = SchemaArguments(schema, tool.amounts, tool.id_argument)
        if reserved := {"_gate", defaults.NOTE}.intersection(arguments.names):
            raise ValueError(f"the name {min(reserved)} is reserved")
    except (ValueError, TypeError) as error:
        raise ValueError(f"its input schema cannot be used: {error}") from None
    return arguments


def _needs_a_task(definition: Any) -> bool:
    return bool((definition.get("execution") or {}).get("taskSupport") == "required")


class UpstreamTools(Source):
    table: settings.Server

    def __init__(
        self,
        name: str,
        server: settings.Server,
        folder: FilePath,
        locate: Locate,
        pin: pins.Pin | None = None,
    ) -> None:
        super().__init__(("upstreams", name), server, server.records, locate)
        self.launch, self.pin = Launch(name, server, folder), pin or pins.read(folder, name)
        self.upstream = Upstream(self.launch, self.pin, durations.seconds(server.timeout))
        for each, record in server.records.items():
            _check_empty(record, (*self.path, "records", each))
        for each, tool in server.tools.items():
            if _needs_a_task(self.pin.tools.get(each, {})):  # no reason to stop the whole gate
                log.warning("The tool %a of %s is left out: %s.", each, name, _ONLY_AS_A_TASK)
            else:
                _McpTool(self, each, tool).declare()

    def definition(self, name: str, path: Path) -> Any:
        if name not in self.pin.tools:
            hint = did_you_mean(name, self.pin.tools)
            step = f" If it is new, run: sayso upstream accept {self.name}"
            raise SettingError(path, f"the pinned server has no tool {name!r}.{hint or step}")
        return self.pin.tools[name]


def _check_empty(record: settings.Record, path: Path) -> None:
    for name, field in record.fields.items():
        if record.empty and not field.optional:
            message = "must be optional, since the record may be `empty`."
            raise SettingError((*path, "fields", name), message)
    if record.empty and record.tenant:
        raise SettingError((*path, "empty"), "an empty record would have no tenant.")


class _McpTool(Declarer):
    connector = "mcp"
    source: UpstreamTools
    table: settings.Tool

    def __init__(self, source: UpstreamTools, own_name: str, table: settings.Tool) -> None:
        path = (*source.path, "tools", own_name)
        self._definition = source.definition(own_name, path)
        super().__init__(source, table.name or own_name, table, path)
        self._caller = calls.Caller(source.upstream, self.name, own_name, self.timeout_seconds)
        self._target = source.table.records.get(table.target or "")
        if self.name == "operation_status":
            raise SettingError(path, "needs a `name` that is not taken.")
        if table.kind == "read" and (extra := sorted(table.model_fields_set - _FOR_READS)):
            raise SettingError((*path, extra[0]), "only a write has this setting.")
        try:
            self._arguments = arguments_of(self._definition, table)
        except ValueError as error:
            raise SettingError(path, f"{str(error).rstrip('.')}.") from None

    def declare(self) -> None:
        source, table, loader = self.source, self.table, self._loader()
        description = (
            self._definition.get("description") if table.description is None else table.description
        )
        needs = [self._caller.name, *(each.tool for each in (self._target, table.readback) if each)]
        options = self.options(
            [source.table.currency, source.launch.pinned, source.pin.server],
            [source.definition(name, self.path) for name in needs],
        )
        read = partial(calls.read, self._caller)
        write = partial(calls.write, self._caller, table, self._arguments)
        function = self.function(
            table.kind, read if table.kind == "read" else write, description=description
        )
        parts = Parts(function, self._arguments, loader)
        if table.kind == "read":
            tool = source._add(parts, options)
        else:
            tool = self.add_write(parts, options, blind=table.readback is None)
            tool.is_repeatable = _is_repeatable(self._definition, self._arguments)
            self._add_evidence(tool)
            if table.listing:
                self._add_listing(tool, (*self.path, "listing"))
        tool.upstream, tool.definition = source.upstream, self._definition
        source.upstream.needs[self.name] = needs

    def _sibling(
        self, table: settings.Sibling, path: Path, *, alone: bool = False
    ) -> calls.Sibling:
        """`alone`: it is off when its own definition changes, and this tool then stays on."""
        theirs = self.source.definition(table.tool, (*path, "tool"))["inputSchema"]
        # The gate calls it unreviewed and as often as it likes.
        if (listed := self.source.table.tools.get(table.tool)) is None or listed.kind != "read":
            message = f'{table.tool} must be among the tools, with kind = "read".'
            raise SettingError((*path, "tool"), message)
        for name in table.arguments:
            if name not in theirs.get("properties", [name]):
                hint = did_you_mean(name, theirs["properties"])
                raise SettingError((*path, "arguments"), f"{table.tool} takes no {name}.{hint}")
        if lacking := [n for n in theirs.get("required", ()) if n not in table.arguments]:
            raise SettingError((*path, "arguments"), f"{table.tool} needs {lacking[0]}.")
        tool = (listed.name or table.tool) if alone else self.name
        return calls.Sibling(replace(self._caller, tool=tool, name=table.tool), table, path)

    def _check_uses(self, uses: Sequence[Use], context: Sequence[str]) -> None:
        check_uses(uses, [*self._arguments.names, *context], self._arguments.amounts)

    def _loader(self) -> Loader | None:
        if not (self.record and self._target):
            return None
        sibling = self._sibling(self._target, self.record.path)
        self._check_uses(self.on_target(sibling.uses), WHO)
        keys = [use.name for use in sibling.uses if use.name not in WHO]
        for key in keys:
            if key in self._arguments.amounts or not self._arguments.is_always_there(key):
                message = f"{key} cannot name a record: it is optional, or money."
                raise SettingError((*self.path, "target"), message)
        return self.loader(partial(calls.record, sibling, self._target, self.record), keys)

    def _add_evidence(self, tool: Declaration) -> None:
        """With `sets` or `removes`, the target's record is all the readback that is needed."""
        table, sets = self.table, self._add_sets(tool) if self.table.sets else None
        if table.removes and (table.readback or sets):
            raise SettingError(
                (*self.path, "removes"), "it takes the place of `readback` and `sets`."
            )
        if table.readback:
            self._add_readback(tool, table.readback, (*self.path, "readback"))
        elif sets and tool.loader:
            read = partial(readbacks.state_of, tool.loader.function, sets)
            self._imply(tool, "sets", read, {"confirms": list(sets.confirms), "shows": sets.shows})
        elif table.removes:
            if not (self.record and self._target and (self._target.absent or self._target.empty)):
                message = "needs a target whose record has `absent`, which tells that it is gone."
                raise SettingError((*self.path, "removes"), message)
            sibling = self._sibling(self._target, self.record.path)
            gone = partial(readbacks.removal_of, sibling, self._target)
            self._imply(tool, "removes", gone, {"confirms": []})

    def _add_readback(self, tool: Declaration, table: settings.Readback, path: Path) -> None:
        sibling = self._sibling(table, path)
        self._check_uses(sibling.uses, _IN_A_READBACK)
        reader = readbacks.McpReader(sibling, table, self._arguments, path)
        if table.operation_id and not self.table.id_argument:
            message = "the server is never told the id. Name an `id_argument` on the tool."
            raise SettingError((*path, "operation_id"), message)
        shape = _shape(self.table, table, tool.is_repeatable)
        self.add_readback(tool, reader, shape, baseline=not (table.state or table.operation_id))

    def _add_listing(self, tool: Declaration, path: Path) -> None:
        table = listings.completed(self.table.listing, self.table.readback)
        sibling = self._sibling(table, path, alone=True)
        McpLister(tool, table, sibling, path).declare(self.source.path, sibling.uses, "cursor")

    def _imply(self, tool: Declaration, shape: Shape, read: Run, options: ReadbackOptions) -> None:
        options["reads"] = []  # it claims only a state, whoever brought it about
        readback = Tool(tool)._add_readback(self.function("readback", read), shape, **options)
        tool.readback = replace(readback, is_implied=True)

    def _add_sets(self, tool: Declaration) -> Sets:
        names, path = self._arguments.names, (*self.path, "sets")
        in_text = [name for name in names if self._arguments.is_always_there(name)]
        sets = Sets(self.table.sets, self.record, names, in_text, path)
        if "record" in names:
            raise SettingError(path, "a tool with an argument named record cannot have this.")
        tool.preview = self.function("preview", sets.after)
        tool.is_set = self.function("is_set", sets.is_set)
        return sets


def _shape(tool: settings.Tool, readback: settings.Readback, is_repeatable: bool) -> Shape | None:
    if readback.state:
        return "sets"
    # With an `id`, a single match or result may be the record itself. The engine tells which.
    is_list = readback.items or (readback.pattern and not readback.id)
    # An add answers for each later call like it, and two commits may well have one message.
    is_add = is_list and not (readback.operation_id or tool.sets or is_repeatable)
    return "adds" if is_add else None


def _is_repeatable(definition: Any, arguments: SchemaArguments) -> bool:
    """Whether the same call can be meant again, as `git add` is after another edit.

    The hint is the server's own word. That is safe, because it can only make the gate ask more.
    """
    is_idempotent = (definition.get("annotations") or {}).get("idempotentHint") is True
    # Files change without the gate's knowledge, and many servers give no hints.
    names_files = any(_ON_DISK.intersection(naming.words(n)[-1:]) for n in arguments.names)
    return (is_idempotent or names_files) and not arguments.has_money
