"""From an `[http.NAME]` table to a toolset. Whatever can be wrong is found here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path as FilePath

from sayso.connectors.declarative import listings
from sayso.connectors.declarative.declare import Declarer, Locate, Run, Source
from sayso.connectors.declarative.sets import Sets
from sayso.connectors.declarative.settings import Path
from sayso.connectors.declarative.templates import OF_AN_ATTEMPT, WHO, Use, argument_in
from sayso.connectors.http import calls, settings, shapes
from sayso.connectors.http.arguments import DeclaredArguments, check_uses
from sayso.connectors.http.caller import Caller
from sayso.connectors.http.endpoint import Endpoint
from sayso.connectors.http.items import ItemReader
from sayso.connectors.http.listings import HttpLister
from sayso.connectors.http.readbacks import HttpReader
from sayso.kernel.model.traits import Shape
from sayso.tools.declaration import Declaration
from sayso.tools.options import StateOptions, ToolOptions, picked
from sayso.tools.tool import Tool
from sayso.tools.toolset import Parts, Toolset
from sayso.values.errors import SettingError


def toolset_of(
    name: str,
    service: settings.Service,
    locate: Locate = lambda path: "sayso.toml",
    folder: FilePath | None = None,
) -> Toolset:
    path = ("http", name)
    endpoint = Endpoint(service, path, folder or FilePath())
    source = Source(path, service, service.records, locate)
    for each, record in service.records.items():  # also those that no tool has as its target
        at = (*path, "records", each)
        _reading(Caller(endpoint, record, at, 0), at)
    for each, read in service.reads.items():
        _Read(source, endpoint, each, read, (*path, "reads", each)).declare()
    for each, write in service.writes.items():
        here = (*path, "writes", each)
        _Write(source, endpoint, each, shapes.with_guarantee(write, here), here).declare()
    return source


def _reading(caller: Caller, path: Path) -> Caller:
    table = caller.declared
    if caller.template.method not in ("GET", "POST"):
        raise SettingError((*path, "request"), "a request that only reads is GET or POST.")
    if isinstance(table, settings.Listing) and table.next and table.cursor:
        raise SettingError((*path, "cursor"), "give `next` or `cursor`, not both.")
    if isinstance(table, settings.Listing) and table.pages and (table.next or table.cursor):
        raise SettingError((*path, "pages"), "goes without `next` and `cursor`.")
    return caller


class _HttpTool(Declarer):
    connector = "http"
    table: settings.Tool

    def __init__(
        self, source: Source, endpoint: Endpoint, name: str, table: settings.Tool, path: Path
    ) -> None:
        super().__init__(source, name, table, path)
        assert isinstance(source.table, settings.Service)
        self._endpoint, self._service = endpoint, source.table
        self._target = self._service.records.get(table.target or "")

    def _caller(self, table: settings.Request, path: Path) -> Caller:
        nullable = [name for name, each in self.table.arguments.items() if each.nullable]
        return Caller(self._endpoint, table, path, self.timeout_seconds, nullable)

    def _reader(self, table: settings.Request, path: Path) -> Caller:
        return _reading(self._caller(table, path), path)

    def _parts(self, step: str, run: Run, uses: Sequence[Use]) -> Parts:
        """An argument must fit each place that it goes to, in these uses and in its target's."""
        loader = None
        if self.record and self._target:
            caller = self._reader(self._target, self.record.path)
            check_uses(self.on_target(caller.template.uses), self.table, WHO)
            named = (use.name for use in caller.template.uses if use.name not in WHO)
            keys = [argument_in(name, self.table.arguments) for name in named]
            if nullable := [key for key in keys if self.table.arguments[key].nullable]:
                message = "names the target, so it cannot be nullable."
                raise SettingError((*self.path, "arguments", nullable[0]), message)
            loader = self.loader(partial(calls.record, caller, self.record), keys)
            uses = [*caller.template.uses, *uses]
        path = (*self.path, "arguments")
        arguments = DeclaredArguments(self.name, self.table.arguments, uses, path)
        function = self.function(step, run, description=self.table.description)
        return Parts(function, arguments, loader)

    def _options(self) -> ToolOptions:
        return self.options(
            self._service.model_dump(exclude_defaults=True, include={"errors", "currency"}),
            {name: [each.prefix, each.value] for name, each in self._service.headers.items()},
        )


class _Read(_HttpTool):
    table: settings.Read

    def declare(self) -> None:
        table, caller = self.table, self._reader(self.table, self.path)
        if (table.next or table.cursor or table.pages) and not table.items:
            raise SettingError(self.path, "a read with pages needs `items`.")
        for name, argument in table.arguments.items():
            if argument.has_amounts and not self._service.currency:
                message = "an amount in a read needs a currency on the service."
                raise SettingError((*self.path, "arguments", name), message)
        check_uses(caller.template.uses, table, WHO)
        parts = self._parts("read", partial(calls.read, caller, table), caller.template.uses)
        self.source._add(parts, self._options())


class _Write(_HttpTool):
    table: settings.Write

    def declare(self) -> None:
        table, path, readback = self.table, self.path, self.table.readback
        shape = shapes.shape_of(table, self._service)
        shapes.check(table, shape, path)
        if table.sets and "record" in table.arguments:
            message = "this name is reserved in a write with `sets`; choose another."
            raise SettingError((*path, "arguments", "record"), message)
        caller = self._caller(table, path)
        if caller.template.method == "GET":
            raise SettingError((*path, "request"), "a GET may be repeated on its way.")
        self._check_version()
        reader = (
            self._reader(readback, (*path, "readback")) if readback and readback.request else None
        )
        fencer = table.fence and self._caller(table.fence, (*path, "fence"))
        uses = [use for each in (caller, reader, fencer) if each for use in each.template.uses]
        parts = self._parts("write", partial(calls.write, caller, table), uses)
        check_uses(uses, table, self._context())
        tool = self.add_write(parts, self._options(), blind=table.guarantee == "blind")
        if readback and (reader or readback.is_only_given):
            self._add_readback(tool, reader, shape)
        elif shape:
            self._read_back_target(tool)
        if table.listing:
            self._add_listing(tool, (*path, "listing"))
        if fencer and table.fence:
            if fencer.template.method == "GET" or not fencer.uses("ctx.operation_id"):
                message = "a fence sends {ctx.operation_id}, and is not a GET."
                raise SettingError((*path, "fence"), message)
            tool.fence = self.function("fence", partial(calls.fence, fencer, table.fence))
        # Beside a readback of changes, or none, `sets` only tells a retry from a new change.
        if table.sets and (shape is None or (readback and readback.baseline)):
            tool.is_set = self.function("is_set", self._sets().is_set)

    def _check_version(self) -> None:
        if not self.table.enforces_version:
            return
        if not (self._target and self._target.version):
            message = "needs a target whose record has a version."
            raise SettingError((*self.path, "enforces_version"), message)
        for header, value in self.table.headers.items():
            if header.lower() == "if-match" and "{ctx.expected_version}" not in value:
                raise SettingError((*self.path, "headers", header), "enforces_version sets it.")

    def _context(self) -> list[str]:
        """The placeholders of an attempt that have a value for this tool."""
        has_amounts = any(each.has_amounts for each in self.table.arguments.values())
        has_value = {
            "ctx.expected_version": self._target and self._target.version,
            "ctx.currency": self.table.currency or has_amounts,
        }
        return [each for each in OF_AN_ATTEMPT if has_value.get(each, True)]

    def _add_readback(self, tool: Declaration, caller: Caller | None, shape: Shape | None) -> None:
        path = (*self.path, "readback")
        table = shapes.completed(self.table, shape, self._target, self.path)
        if caller and not table.is_only_given:
            whole = HttpReader(caller, self.table, table, shape, path)
            self.add_readback(tool, whole, shape, baseline=table.baseline)
            return
        by_id = self._reader(table.by_id, (*path, "by_id")) if table.by_id else None
        if by_id:
            check_uses(by_id.template.uses, self.table, [*self._context(), "ctx.item_id"])
        reader = ItemReader(self.table, table, shape, (caller, by_id), path)
        self.add_readback(tool, reader, shape, baseline=False)
        assert tool.readback
        one = self.function("readback", reader.by_id, path) if by_id else None
        tool.readback = replace(tool.readback, only_given=True, unseen=reader.unseen, by_id=one)
        if shape == "sets" and self._target and not (table.unseen or table.shows):
            # Reviewers see the record before and after, if its fields hold all that may change.
            tool.sets = shapes.fields_set(self._target, table, reader.confirms)

    def _add_listing(self, tool: Declaration, path: Path) -> None:
        caller = self._reader(listings.completed(self.table.listing, self.table.readback), path)
        HttpLister(tool, self.table, caller, path).declare(self.source.path, caller.template.uses)

    def _read_back_target(self, tool: Declaration) -> None:
        readback = self.table.readback
        given = readback.model_dump(exclude_defaults=True) if readback else {}
        options = picked(StateOptions, given)
        if self.table.removes:
            Tool(tool).removes(**options)
        else:
            # These two find the mistakes that `Tool.sets` would, and give their lines.
            self._sets()
            shapes.wanted(self.table, self.path)
            Tool(tool).sets(self.table.sets, **options)

    def _sets(self) -> Sets:
        arguments = self.table.arguments
        in_text = [
            name
            for name, each in arguments.items()
            if each.is_single and not (each.optional or each.nullable)
        ]
        unsent_if_none = [name for name, each in arguments.items() if not each.nullable]
        path = (*self.path, "sets")
        return Sets(self.table.sets, self.record, list(arguments), in_text, path, unsent_if_none)
