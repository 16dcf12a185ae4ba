"""Internal. From an `[upstreams.NAME]` table and its pin to a toolset. No server is asked."""

import inspect
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path as FilePath
from typing import Any

from sayso.connectors.http import signatures
from sayso.connectors.http.settings import Path
from sayso.connectors.http.signatures import WHO
from sayso.connectors.http.templates import ANYWHERE, Template, Use, as_text
from sayso.connectors.mcp import calls, defaults, pins, readbacks, settings
from sayso.connectors.mcp.arguments import SchemaArguments
from sayso.connectors.mcp.launch import Launch
from sayso.connectors.mcp.upstream import Upstream
from sayso.kernel.evidence import Effect
from sayso.kernel.traits import Shape
from sayso.tools.arguments import Arguments
from sayso.tools.builds import Revision
from sayso.tools.context import Attempt, Context
from sayso.tools.declaration import Declaration
from sayso.tools.fields import sensitive_fields, trusted_fields
from sayso.tools.functions import Function
from sayso.tools.readbacks import Readback
from sayso.tools.records import Loader
from sayso.tools.tool import Tool
from sayso.tools.toolset import TOOL_NAME, Toolset
from sayso.values import durations, naming
from sayso.values.errors import SettingError, did_you_mean

Locate = Callable[[Sequence[str | int]], str]

_FOR_READS = {"kind", "name", "description", "target", "timeout"}
_PASSED_ON = {
    *("says", "manual", "currency", "writes", "copies", "authority", "outside", "allow"),
    *("effect", "window", "irreversible"),
}
_OF_AN_ATTEMPT = (*WHO, "ctx.operation_id", "ctx.currency", "ctx.reader")
_ON_DISK = {"path", "paths", "file", "files", "filename", "dir", "directory", "folder"}


def arguments_of(definition: Any, tool: settings.Tool) -> SchemaArguments:
    """Raises ValueError."""
    if not isinstance(schema := definition.get("inputSchema"), dict):
        raise ValueError("it has none")
    arguments = SchemaArguments(schema, tool.amounts, tool.id_argument)
    if reserved := {"_gate", defaults.NOTE}.intersection(arguments.names):
        raise ValueError(f"the name {min(reserved)} is reserved")
    return arguments


class UpstreamTools(Toolset):
    def __init__(
        self,
        name: str,
        server: settings.Server,
        folder: FilePath,
        locate: Locate,
        pin: pins.Pin | None = None,
    ) -> None:
        super().__init__(name, owner=server.owner, currency=server.currency)
        self._server, self._locate = server, locate
        self._path: Path = ("upstreams", name)
        self._launch = Launch(name, server, folder)
        self._pin = pin or pins.read(folder, name)
        self._upstream = Upstream(self._launch, self._pin, durations.seconds(server.timeout))
        self._models = {name: self._model(name, each) for name, each in server.records.items()}
        self._prepared: tuple[Function, Arguments, Loader | None]
        for own_name, tool in server.tools.items():
            self._add(own_name, tool, (*self._path, "tools", own_name))

    def _parts(self, call: Any, target: Any) -> tuple[Function, Arguments, Loader | None]:
        return self._prepared

    def _function(self, call: Callable[..., Any], path: Path) -> Function:
        return replace(Function.of(call), place=f"{self._locate(path)}: {'.'.join(map(str, path))}")

    def _definition(self, name: str, path: Path) -> Any:
        if name not in self._pin.tools:
            hint = did_you_mean(name, self._pin.tools)
            step = f" If it is new, run: sayso upstream accept {self.name}"
            raise SettingError(path, f"the pinned server has no tool {name!r}.{hint or step}")
        return self._pin.tools[name]

    def _add(self, own_name: str, tool: settings.Tool, path: Path) -> None:
        definition, name = self._definition(own_name, path), tool.name or own_name
        if not re.fullmatch(TOOL_NAME, name) or name in (*self._declarations, "operation_status"):
            message = "needs a `name` that is not taken, of up to 64 ASCII letters, digits, _ or -."
            raise SettingError(path, message)
        if tool.kind == "read" and (extra := sorted(tool.model_fields_set - _FOR_READS)):
            raise SettingError((*path, extra[0]), "only a write has this setting.")
        try:
            arguments = arguments_of(definition, tool)
        except ValueError as error:
            problem = str(error).rstrip(".")
            raise SettingError(path, f"its input schema cannot be used: {problem}.") from None
        timeout = tool.timeout or self._server.timeout
        caller = calls.Caller(self._upstream, name, durations.seconds(timeout))

        @Revision("mcp.read")
        async def read(**values: Any) -> Any:
            return await calls.read(caller, own_name, values)

        @Revision("mcp.write")
        async def write(_gate: Attempt, **values: Any) -> Any:
            sent = arguments.for_server(values, _gate.operation_id)
            return await calls.write(caller, own_name, tool, sent)

        call: Any = read if tool.kind == "read" else write
        call.__doc__ = (
            definition.get("description") if tool.description is None else tool.description
        )
        loader = self._loader(tool, caller, arguments, path)
        self._prepared = self._function(call, path), arguments, loader
        record = self._server.records.get(tool.target or "")
        needs = [own_name, *(each.tool for each in (record, tool.readback) if each)]
        options: dict[str, Any] = {"name": name, "timeout": timeout}
        options["code"] = self._code(tool, record, needs, path)
        if tool.kind == "read":
            self.read(**options)(call)
        else:
            options |= tool.model_dump(include=_PASSED_ON)
            declared = self.write(blind=tool.readback is None, **options)(call)
            declared._declaration.is_repeatable = _is_repeatable(definition, arguments)
            self._add_readback(declared, tool, caller, arguments, (*path, "readback"))
            setting = self._add_sets(declared, tool, record, arguments, (*path, "sets"))
            self._read_back_target(declared._declaration, tool, setting, caller, path)
        made = self._declarations[name]
        made.upstream, made.definition = self._upstream, definition
        self._upstream.needs[name] = needs

    def _code(
        self, tool: settings.Tool, record: settings.Record | None, needs: list[str], path: Path
    ) -> list[str]:
        parts = [
            tool.model_dump(exclude_defaults=True, exclude={"timeout", "manual"}),
            record and record.model_dump(exclude_defaults=True),
            [self._server.currency, self._launch.pinned, self._pin.server],
            [self._definition(name, path) for name in needs],
        ]
        return ["mcp", json.dumps(parts, sort_keys=True, default=str)]

    def _model(self, name: str, record: settings.Record) -> Any:
        path = (*self._path, "records", name)
        has_currency = self._server.currency or "currency" in record.fields
        for field_name, field in record.fields.items():
            here = (*path, "fields", field_name)
            if field.minor and not (field.type == "amount" and has_currency):
                message = "needs an amount, and a currency on the server or as a field."
                raise SettingError((*here, "minor"), message)
            if record.empty and not field.optional:
                raise SettingError(here, "must be optional, since the record may be `empty`.")
        if record.empty and record.tenant:
            raise SettingError((*path, "empty"), "an empty record would have no tenant.")
        return signatures.record_model(name, record, path)

    def _sibling(
        self, declared: settings.Sibling, caller: calls.Caller, path: Path
    ) -> calls.Sibling:
        definition = self._definition(declared.tool, (*path, "tool"))
        # The gate calls it unreviewed and as often as it likes.
        if (listed := self._server.tools.get(declared.tool)) is None or listed.kind != "read":
            message = f'{declared.tool} must be among the tools, with kind = "read".'
            raise SettingError((*path, "tool"), message)
        theirs = definition["inputSchema"]
        for name in declared.arguments:
            if name not in theirs.get("properties", [name]):
                hint = did_you_mean(name, theirs["properties"])
                raise SettingError((*path, "arguments"), f"{declared.tool} takes no {name}.{hint}")
        if lacking := [n for n in theirs.get("required", ()) if n not in declared.arguments]:
            raise SettingError((*path, "arguments"), f"{declared.tool} needs {lacking[0]}.")
        return calls.Sibling(caller, declared, path)

    def _loader(
        self, tool: settings.Tool, caller: calls.Caller, arguments: SchemaArguments, path: Path
    ) -> Loader | None:
        if tool.target is None:
            return None
        records, here = self._server.records, (*path, "target")
        if tool.target not in records:
            raise SettingError(
                here, f"there is no such record.{did_you_mean(tool.target, records)}"
            )
        record, model, currency = records[tool.target], self._models[tool.target], self._currency
        sibling = self._sibling(record, caller, (*self._path, "records", tool.target))
        _check_uses([use._replace(path=here) for use in sibling.uses], arguments, WHO)
        keys = dict.fromkeys(use.name for use in sibling.uses if use.name not in WHO)
        for key in keys:
            if key in arguments.amounts or not arguments.is_always_there(key):
                raise SettingError(here, f"{key} cannot name a record: it is optional, or money.")

        @Revision("mcp.record")
        async def load(_gate: Context, **values: Any) -> Any:
            fields = await calls.record(sibling, record, currency, _gate, values)
            return None if fields is None else model(**fields)

        # Only the names count, and a server's need not be Python's.
        parameters = dict.fromkeys(keys, inspect.Parameter("key", inspect.Parameter.KEYWORD_ONLY))
        function = replace(self._function(load, here), parameters=parameters, takes_all=False)
        return Loader(tool.target, function, model, trusted_fields(model), sensitive_fields(model))

    def _add_readback(
        self,
        declared: Tool,
        tool: settings.Tool,
        caller: calls.Caller,
        arguments: SchemaArguments,
        path: Path,
    ) -> None:
        if (readback := tool.readback) is None:
            return
        sibling = self._sibling(readback, caller, path)
        _check_uses(sibling.uses, arguments, _OF_AN_ATTEMPT)
        reader = readbacks.Reader(sibling, readback, arguments)
        _check_readback(readback, reader, tool, path)

        @Revision("mcp.readback")
        async def read_back(_gate: Attempt, **values: Any) -> Any:
            return await reader.effects(_gate, values)

        passed_on = {"confirms", "shows", "reads", "permission", "lag", "watch"}
        is_marked = readback.state or readback.operation_id
        declared.readback(baseline=not is_marked, **readback.model_dump(include=passed_on))(
            read_back
        )
        made = declared._declaration
        assert made.readback
        made.readback = replace(
            made.readback,
            function=self._function(read_back, path),
            shape=_shape(tool, readback, made.is_repeatable),
            reads_before=not readback.operation_id,
        )

    def _read_back_target(
        self,
        made: Declaration,
        tool: settings.Tool,
        setting: readbacks.Setting | None,
        caller: calls.Caller,
        path: Path,
    ) -> None:
        """With `sets` or `removes`, the target's record is all the readback that is needed."""
        record = self._server.records.get(tool.target or "")
        if tool.removes and (tool.readback or tool.sets):
            raise SettingError((*path, "removes"), "it takes the place of `readback` and `sets`.")
        if tool.removes and not (record and (record.absent or record.empty)):
            message = "needs a target whose record has `absent`, which tells that it is gone."
            raise SettingError((*path, "removes"), message)
        if tool.readback or not (record and made.loader and (setting or tool.removes)):
            return
        load = made.loader.function.call
        sibling = self._sibling(record, caller, (*self._path, "records", tool.target or ""))

        async def read_target(_gate: Attempt, **values: Any) -> list[Effect]:
            if setting:
                return setting.effects(await load(_gate, **values), values)
            shown = await sibling.ask(_gate, values, record.absent, record.empty)
            return [Effect({})] if isinstance(shown, str) else []

        made.readback = Readback(
            self._function(read_target, path),
            confirms=tuple(setting.confirms if setting else ()),
            shows=setting.shows if setting else {},
            reads=(),  # it claims only a state, whoever brought it about
            baseline=False,
            permission=None,
            lag_seconds=0,
            watch_seconds=0,
            shape="sets" if setting else "removes",
            reads_before=True,
            is_implied=True,
        )

    def _add_sets(
        self,
        declared: Tool,
        tool: settings.Tool,
        record: settings.Record | None,
        arguments: SchemaArguments,
        path: Path,
    ) -> readbacks.Setting | None:
        templates = {}
        for name, value in tool.sets.items():
            if record is None or name not in record.fields:
                raise SettingError((*path, name), "is not a field of the tool's target.")
            template = Template(as_text(value), (*path, name), ANYWHERE, alone=ANYWHERE)
            _check_uses(template.uses, arguments, ())
            for use in template.uses:
                is_whole = use.stands_alone and use.name in arguments.names
                if not (is_whole or arguments.is_always_there(use.name)):
                    message = "an argument that is optional must be a whole value by itself."
                    raise SettingError((*path, name), message)
            templates[name] = template if isinstance(value, str) else value
        if not templates:
            return None
        wanted = readbacks.Setting(templates, tool.sets)
        if "record" in arguments.names:
            raise SettingError(path, "a tool with an argument named record cannot have this.")

        @Revision("mcp.preview")
        def preview(record: Any, **values: Any) -> Any:
            return wanted.after(values)

        @Revision("mcp.is_set")
        def is_set(record: Any, **values: Any) -> bool:
            return _has(record, wanted.after(values))

        declared.preview(preview)
        declared.is_set(is_set)
        return wanted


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


def _has(record: Any, after: dict[str, Any]) -> bool:
    return all(readbacks.is_same(getattr(record, name), value) for name, value in after.items())


def _check_uses(uses: Sequence[Use], arguments: SchemaArguments, context: Sequence[str]) -> None:
    forms = [f"{name}.{form}" for name in arguments.amounts for form in ("minor", "number")]
    signatures.check_uses(uses, {}, [*arguments.names, *forms, *context])


def _check_readback(
    readback: settings.Readback, reader: readbacks.Reader, tool: settings.Tool, path: Path
) -> None:
    names = reader.arguments.names
    if not any(
        (readback.operation_id, readback.id, readback.state, readback.items, readback.pattern)
    ):
        message = "say where the `items` are, or an `operation_id` or `id`, or set state = true."
        raise SettingError(path, message)
    if readback.state and (readback.operation_id or readback.items):
        raise SettingError((*path, "state"), "a state is one value: it has no `items` or marks.")
    if readback.operation_id and not tool.id_argument:
        message = "the server is never told the id. Name an `id_argument` on the tool."
        raise SettingError((*path, "operation_id"), message)
    if readback.pattern and readback.items:
        raise SettingError((*path, "items"), "give `items` or `pattern`, not both.")
    for name in reader.confirms:
        if name not in names:
            hint = did_you_mean(name, names)
            raise SettingError((*path, "confirms"), f"{name} is not an argument.{hint}")
    for name in readback.values:
        if name not in (known := [*names, *readback.shows, "currency"]):
            message = f"is not an argument, in `shows`, or currency.{did_you_mean(name, known)}"
            raise SettingError((*path, "values", name), message)
    if not (reader.compares_values or readback.status or readback.operation_id):
        message = "it must confirm an argument that is always given, or have `shows` or `status`."
        raise SettingError(path, message)
