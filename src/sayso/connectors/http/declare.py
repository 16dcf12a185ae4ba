"""Internal. From an `[http.NAME]` table to a toolset. Whatever can be wrong is found here."""

import inspect
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sayso.connectors.http import calls, settings, shapes, signatures
from sayso.connectors.http.caller import Caller
from sayso.connectors.http.endpoint import Endpoint
from sayso.connectors.http.settings import Path
from sayso.connectors.http.signatures import OF_AN_ATTEMPT, WHO, signed, template_values
from sayso.connectors.http.templates import (
    ANYWHERE,
    IN_JSON,
    RequestTemplate,
    Template,
    Use,
    as_text,
)
from sayso.kernel.traits import Shape
from sayso.tools.builds import Revision
from sayso.tools.context import Attempt, Context
from sayso.tools.functions import place_of, to_json
from sayso.tools.tool import Tool
from sayso.tools.toolset import Toolset
from sayso.tools.values import comparable
from sayso.values import durations, spelling
from sayso.values.errors import ConfigError, SettingError, did_you_mean


def toolset_of(name: str, service: settings.Service) -> Toolset:
    """Each tool's `place` is the path of its table, for errors that are found later."""
    return _Builder(name, service).toolset


class _Builder:
    def __init__(self, name: str, service: settings.Service) -> None:
        self._path: Path = ("http", name)
        self._service = service
        self._endpoint = Endpoint(service, self._path)
        self.toolset = Toolset(name, owner=service.owner, currency=service.currency)
        self._models = {
            name: self._check_record(name, each) for name, each in service.records.items()
        }
        for name, read in service.reads.items():
            self._read(name, read, (*self._path, "reads", name))
        for name, write in service.writes.items():
            self._write(name, write, (*self._path, "writes", name))

    def _caller(self, declared: settings.Request, tool: settings.Tool | None, path: Path) -> Caller:
        template = RequestTemplate(declared, path)
        for header in declared.headers:
            if header.lower() in map(str.lower, (*self._service.headers, "Idempotency-Key")):
                raise SettingError((*path, "headers", header), "it is set already.")
        seconds = durations.seconds(self._timeout(tool))
        return Caller(self._endpoint, self._service, declared, template, seconds)

    def _reader(self, declared: settings.Request, tool: settings.Tool | None, path: Path) -> Caller:
        caller = self._caller(declared, tool, path)
        if caller.template.method not in ("GET", "POST"):
            raise SettingError((*path, "request"), "a request that only reads is GET or POST.")
        if isinstance(declared, settings.Listing) and declared.next and declared.cursor:
            raise SettingError((*path, "cursor"), "give `next` or `cursor`, not both.")
        return caller

    def _timeout(self, tool: settings.Tool | None) -> str:
        return (tool and tool.timeout) or self._service.timeout

    def _check_record(self, name: str, declared: settings.Record) -> Any:
        path = (*self._path, "records", name)
        self._reader(declared, None, path)
        has_currency = self._service.currency or "currency" in declared.fields
        for field_name, field in declared.fields.items():
            if field.minor and not (field.has_amounts and has_currency):
                message = "needs an amount, and a currency on the service or as a field."
                raise SettingError((*path, "fields", field_name, "minor"), message)
        return signatures.record_model(name, declared, path)

    def _target(
        self, tool: settings.Tool, path: Path
    ) -> tuple[Callable[..., Any] | None, Sequence[Use]]:
        if tool.target is None:
            return None, ()
        records = self._service.records
        if tool.target not in records:
            hint = did_you_mean(tool.target, records)
            raise SettingError((*path, "target"), f"there is no such record.{hint}")
        declared, model = records[tool.target], self._models[tool.target]
        caller = self._reader(declared, tool, (*self._path, "records", tool.target))
        uses = caller.template.uses
        # Reported where the tool names the record: another tool may well have that argument.
        signatures.check_uses(
            [u._replace(path=(*path, "target")) for u in uses], tool.arguments, WHO
        )
        names = dict.fromkeys(use.name.partition(".")[0] for use in uses if use.name not in WHO)

        @Revision("http.record")
        async def load(ctx: Context, **arguments: Any) -> Any:
            fields = await calls.record(caller, declared, template_values(ctx, arguments))
            return None if fields is None else model(**fields)

        keys = [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, annotation=Any) for n in names]
        return signed(load, tool.target, keys, model | None), uses

    def _signed(
        self, call: Any, name: str, tool: settings.Tool, uses: Sequence[Use], path: Path
    ) -> Callable[..., Any]:
        call.__doc__ = tool.description
        parameters = [
            signatures.parameter(each, declared, uses, (*path, "arguments", each))
            for each, declared in tool.arguments.items()
        ]
        return signed(call, name, parameters)

    def _code(self, tool: settings.Tool) -> list[str]:
        """For the build: all that shapes a request or reads a reply, but no address or secret."""
        service = self._service
        parts = [
            tool.model_dump(exclude_defaults=True, exclude={"timeout", "manual"}),
            tool.target and service.records[tool.target].model_dump(exclude_defaults=True),
            service.model_dump(exclude_defaults=True, include={"errors", "currency"}),
            {name: [each.prefix, each.value] for name, each in service.headers.items()},
        ]
        return ["http", json.dumps(parts, sort_keys=True)]

    @contextmanager
    def _declaring(self, name: str, call: Callable[..., Any], path: Path) -> Iterator[None]:
        try:
            yield
        except SettingError:
            raise
        except ConfigError as error:
            message = error.message.removeprefix(f"{place_of(call)}: ")
            raise SettingError(path, message) from None
        tool = self.toolset._declarations[name]
        tool.function = replace(tool.function, place=".".join(map(str, path)))

    def _read(self, name: str, tool: settings.Read, path: Path) -> None:
        caller = self._reader(tool, tool, path)
        if (tool.next or tool.cursor) and not tool.items:
            raise SettingError(path, "a read with pages needs `items`.")
        for argument, declared in tool.arguments.items():
            if declared.has_amounts and not self._service.currency:
                message = "an amount in a read needs a currency on the service."
                raise SettingError((*path, "arguments", argument), message)
        signatures.check_uses(caller.template.uses, tool.arguments, WHO)
        target, uses = self._target(tool, path)

        @Revision("http.read")
        async def read(ctx: Context, **arguments: Any) -> Any:
            return await calls.read(caller, tool, template_values(ctx, arguments))

        call = self._signed(read, name, tool, [*uses, *caller.template.uses], path)
        with self._declaring(name, call, path):
            timeout, code = self._timeout(tool), self._code(tool)
            self.toolset.read(target=target, timeout=timeout, code=code)(call)

    def _write(self, name: str, tool: settings.Write, path: Path) -> None:
        tool = shapes.with_guarantee(tool, path)
        shape = shapes.shape_of(tool, self._service)
        shapes.check(tool, shape, path)
        caller = self._caller(tool, tool, path)
        if caller.template.method == "GET":
            raise SettingError((*path, "request"), "a GET may be repeated on its way.")
        target, record_uses = self._target(tool, path)
        record = self._service.records.get(tool.target or "")
        if tool.enforces_version and not (record and record.version):
            message = "needs a target whose record has a version."
            raise SettingError((*path, "enforces_version"), message)
        for header, value in tool.headers.items():
            is_lax = header.lower() == "if-match" and "{ctx.expected_version}" not in value
            if tool.enforces_version and is_lax:
                raise SettingError((*path, "headers", header), "enforces_version sets it.")
        reader = None
        if tool.readback and tool.readback.request:
            reader = self._reader(tool.readback, tool, (*path, "readback"))
        fencer = tool.fence and self._caller(tool.fence, tool, (*path, "fence"))
        uses = [use for each in (caller, reader, fencer) if each for use in each.template.uses]
        absent = {
            "ctx.expected_version": not (record and record.version),
            "ctx.currency": not tool.currency
            and not any(each.has_amounts for each in tool.arguments.values()),
        }
        context = [each for each in (*WHO, *OF_AN_ATTEMPT) if not absent.get(each)]
        signatures.check_uses(uses, tool.arguments, context)

        @Revision("http.write")
        async def write(ctx: Attempt, **arguments: Any) -> Any:
            return await calls.write(caller, tool, ctx, template_values(ctx, arguments))

        call = self._signed(write, name, tool, [*record_uses, *uses], path)
        with self._declaring(name, call, path):
            declared = self.toolset.write(
                target=target,
                says=tool.says,
                manual=tool.manual,
                currency=tool.currency,
                writes=tool.writes,
                copies=tool.copies,
                authority=tool.authority,
                outside=tool.outside,
                allow=tool.allow,
                effect=tool.effect,
                window=tool.window,
                irreversible=tool.irreversible,
                keyed_for=tool.keyed_for,
                enforces_version=tool.enforces_version,
                guarded_by=tool.guarded_by,
                blind=tool.guarantee == "blind",
                timeout=self._timeout(tool),
                code=self._code(tool),
            )(call)
        if reader:
            completed = shapes.completed(tool, shape, record, path)
            _add_readback(declared, completed, shape, reader, (*path, "readback"))
        elif shape and record:
            _read_back_target(declared, tool, record, path)
        if fencer:
            _add_fence(declared, fencer, (*path, "fence"))
        # Beside a readback of changes, or none, `sets` only tells a retry from a new change.
        if tool.sets and (shape is None or (tool.readback and tool.readback.baseline)):
            _add_is_set(declared, tool, record, (*path, "sets"))


def _add_readback(
    declared: Tool, tool: settings.Write, shape: Shape | None, caller: Caller, path: Path
) -> None:
    readback = tool.readback
    assert readback
    for name in readback.confirms or ():
        if name not in tool.arguments:
            hint = did_you_mean(name, tool.arguments)
            raise SettingError((*path, "confirms"), f"{name} is not an argument.{hint}")
    for name, value in readback.values.items():
        argument, known = tool.arguments.get(name), [*tool.arguments, *readback.shows, "currency"]
        if name not in known:
            message = f"is not an argument, in `shows`, or currency.{did_you_mean(name, known)}"
            raise SettingError((*path, "values", name), message)
        if value.minor and not (argument and argument.has_amounts):
            raise SettingError((*path, "values", name), "`minor` is only for an amount.")
    if not (shapes.reported(tool) or readback.status or shape == "removes"):
        raise SettingError(path, "it must confirm an argument, or have `shows` or `status`.")

    @Revision("http.readback")
    async def read_back(ctx: Attempt, **arguments: Any) -> Any:
        return await calls.read_back(caller, tool, ctx, template_values(ctx, arguments))

    declared.readback(
        confirms=readback.confirms,
        shows=readback.shows,
        reads=readback.reads,
        baseline=readback.baseline,
        permission=readback.permission,
        lag=readback.lag,
        watch=readback.watch,
    )(read_back)
    _place_readback(declared)
    made = declared._declaration
    assert made.readback
    reads_before = bool(shape or readback.baseline or not readback.operation_id)
    made.readback = replace(made.readback, shape=shape, reads_before=reads_before)


def _read_back_target(
    declared: Tool, tool: settings.Write, record: settings.Record, path: Path
) -> None:
    options = tool.readback.model_dump(exclude_defaults=True) if tool.readback else {}
    if tool.removes:
        declared.removes(**options)
    else:
        _check_fields(tool, record, (*path, "sets"))
        shapes.wanted(tool, path)
        declared.sets(tool.sets, **options)
    _place_readback(declared)


def _place_readback(declared: Tool) -> None:
    """An error that is found later then names the tool's table, and no line of this file."""
    made = declared._declaration
    assert made.readback
    made.readback = replace(
        made.readback, function=replace(made.readback.function, place=made.function.place)
    )


def _add_fence(declared: Tool, caller: Caller, path: Path) -> None:
    template = caller.template
    if template.method == "GET" or all(use.name != "ctx.operation_id" for use in template.uses):
        raise SettingError(path, "a fence sends {ctx.operation_id}, and is not a GET.")

    @Revision("http.fence")
    async def fence(ctx: Attempt, **arguments: Any) -> str | None:
        try:
            await calls.fence(caller, template_values(ctx, arguments))
        except calls.NoVerdict:
            return None
        return "fenced"

    declared.fence(fence)


def _check_fields(tool: settings.Write, record: settings.Record | None, path: Path) -> None:
    for name, value in tool.sets.items():
        if record is None or name not in record.fields:
            raise SettingError((*path, name), "is not a field of the tool's target.")
        uses = Template(as_text(value), (*path, name), ANYWHERE, alone=IN_JSON).uses
        signatures.check_uses(uses, tool.arguments, ())
        if any(use.name not in tool.arguments for use in uses):
            raise SettingError((*path, name), "use the amount itself here.")


def _add_is_set(
    declared: Tool, tool: settings.Write, record: settings.Record | None, path: Path
) -> None:
    _check_fields(tool, record, path)
    wanted = {
        name: Template(as_text(value), (*path, name), ANYWHERE, alone=ANYWHERE)
        for name, value in tool.sets.items()
    }

    @Revision("http.is_set")
    def is_set(record: Any, **arguments: Any) -> bool:
        return _has(record, wanted, arguments)

    declared.is_set(is_set)


def _has(record: Any, wanted: dict[str, Template], arguments: dict[str, Any]) -> bool:
    pairs = ((getattr(record, name), each.value(arguments)) for name, each in wanted.items())
    return all(
        as_text(seen) == as_text(value)
        or spelling.same(comparable(value), to_json(seen), loosely=False)
        for seen, value in pairs
    )
