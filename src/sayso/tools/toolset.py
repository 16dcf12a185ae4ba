"""A group of tools with one owner."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Unpack, get_args, overload

from sayso.kernel.model.principals import NAME
from sayso.tools import undos
from sayso.tools.arguments import Arguments
from sayso.tools.builds import can_digest
from sayso.tools.declaration import Declaration
from sayso.tools.functions import Function, listed, listed_or_none, place_here, place_of, to_json
from sayso.tools.options import (
    ChangeOptions,
    ReceiverOptions,
    ToolOptions,
    WriteOptions,
    completed,
    length_seconds,
)
from sayso.tools.records import Loader
from sayso.tools.tool import F, Tool
from sayso.values import amounts
from sayso.values.errors import ConfigError
from sayso.values.provenance import Authority
from sayso.values.text import sentences

TOOL_NAME = r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$"


class Parts(NamedTuple):
    """What a tool is made of. Python's decorators read them from a signature."""

    function: Function
    arguments: Arguments
    loader: Loader | None

    @classmethod
    def of(cls, call: Callable[..., Any], target: Callable[..., Any] | None) -> "Parts":
        function = Function.of(call)
        if function.takes_all:
            message = "a tool names each of its arguments; remove the ** one."
            raise ConfigError(f"{function.place}: {message}")
        return cls(function, Arguments(function), Loader.of(target) if target else None)


class Toolset:
    """A group of tools, whose `owner` role accepts builds, throws halts and settles doubts.

    `currency` is the default for tools that take an `Amount`.
    """

    def __init__(self, name: str, *, owner: str, currency: str | None = None) -> None:
        if not isinstance(owner, str) or not re.fullmatch(NAME, owner):
            raise ConfigError(f"{place_here()}: a toolset's owner must be a role, in lower case.")
        self.name = name
        self.owner = owner
        self._currency = currency
        self._declarations: dict[str, Declaration] = {}

    def record(self, read: F, /) -> F:
        """Declare a function that returns a `Record`, or None.

        None means that there is no such record.
        """
        Loader.of(read)
        return read

    @overload
    def read(self, call: F, /) -> F: ...

    @overload
    def read(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...

    def read(self, call: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Declare a tool that changes nothing. It needs permission, and never waits for review."""
        if not call:
            return partial(self.read, **options)
        options = completed(ToolOptions, options, place_of(call))
        self._add(Parts.of(call, options["target"]), options)
        return call

    @overload
    def write(self, call: Callable[..., Any], /) -> Tool: ...

    @overload
    def write(self, /, **options: Unpack[WriteOptions]) -> Callable[[Callable[..., Any]], Tool]: ...

    def write(self, call: Any = None, /, **options: Unpack[WriteOptions]) -> Any:
        """Declare a tool that changes something, sending once with retries off.

        Returns a `Tool`.
        """
        if not call:
            return partial(self.write, **options)
        options = completed(WriteOptions, options, place_of(call))
        return Tool(self._add_write(Parts.of(call, options["target"]), options))

    def _add_write(self, parts: Parts, options: WriteOptions) -> Declaration:
        tool = self._add(parts, options, options["currency"])
        tool.is_write, tool.blind = True, options["blind"]
        _declare_change(tool, options)
        _declare_authority(tool, options["authority"], options["allow"] or {})
        _declare_sentence(tool, options["says"])
        _declare_receiver(tool, options)
        return tool

    def _add(self, parts: Parts, options: ToolOptions, currency: str | None = None) -> Declaration:
        function, arguments, loader = parts
        place, code = function.place, options["code"]
        name = options["name"] or function.call.__name__
        if not isinstance(code, Sequence) or not all(map(can_digest, code)):
            raise ConfigError(f"{place}: code is a list of functions, classes, modules or strings.")
        if not re.fullmatch(TOOL_NAME, name):
            raise ConfigError(f"{place}: a tool's name is up to 64 ASCII letters, digits, _ or -.")
        if name in self._declarations:
            raise ConfigError(f"{place}: the toolset already has a tool named {name}.")
        tool = Declaration(
            name=name,
            toolset=self.name,
            owner=self.owner,
            function=function,
            arguments=arguments,
            loader=loader,
            currency=currency or (self._currency if arguments.has_money else None),
            timeout_seconds=length_seconds(place, "timeout", options["timeout"]),
            code=listed(code),
        )
        if tool.loader:
            tool.check_names(f"its target {tool.loader.name}", tool.loader.function.names)
        _check_currency(tool)
        self._declarations[name] = tool
        return tool


def _declare_change(tool: Declaration, options: ChangeOptions) -> None:
    tool.manual, tool.outside = options["manual"], options["outside"]
    tool.writes, tool.copies = listed_or_none(options["writes"]), listed_or_none(options["copies"])
    tool.effect = options["effect"] and listed(options["effect"])
    tool.check_names("effect", tool.effect or ())
    tool.window_seconds = length_seconds(tool.function.place, "window", options["window"])
    if not isinstance(options["undo_arguments"] or {}, Mapping):
        raise ConfigError(f"{tool.function.place}: undo_arguments maps names to values.")
    tool.undo, tool.undo_arguments = options["undo"], to_json(options["undo_arguments"])
    tool.irreversible = options["irreversible"] or tool.arguments.has_money


def _declare_receiver(tool: Declaration, options: ReceiverOptions) -> None:
    place = tool.function.place
    tool.keyed_seconds = length_seconds(place, "keyed_for", options["keyed_for"])
    tool.enforces_version, tool.guarded_by = options["enforces_version"], options["guarded_by"]
    if tool.guarded_by is not None and not re.fullmatch(NAME, str(tool.guarded_by)):
        raise ConfigError(f"{place}: guarded_by must name a service.")
    if tool.enforces_version and tool.loader is None:
        raise ConfigError(f"{place}: enforces_version needs a target.")


def _declare_authority(
    tool: Declaration, authority: Mapping[str, Authority] | None, allow: Mapping[str, str]
) -> None:
    kinds, place = get_args(Authority), tool.function.place
    if not isinstance(authority or {}, Mapping) or not all(
        k in kinds for k in (authority or {}).values()
    ):
        raise ConfigError(f"{place}: authority maps arguments to one of: {', '.join(kinds)}.")
    if not isinstance(allow, Mapping) or not all(
        isinstance(why, str) and why.strip() for why in allow.values()
    ):
        raise ConfigError(f"{place}: allow maps each argument or field to a reason.")
    tool.check_names("authority", list(authority or ()))
    tool.authority = None if authority is None else dict(authority)
    tool.allow = dict(allow)


def _declare_sentence(tool: Declaration, says: str | None) -> None:
    try:
        phrases = [] if says is None else sentences.parse(says)
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{tool.function.place}: says cannot be read: {error}.") from None
    tool.check_names("says", [each.argument for each in phrases if each.argument])
    tool.says = says


def _check_currency(tool: Declaration) -> None:
    source, _, name = (tool.currency or "").partition(".")
    forms = 'currency="USD", "arguments.NAME" or "record.NAME"'
    if source == "arguments":
        tool.check_names("currency", [name])
    elif source == "record":
        if tool.loader is None or name not in tool.loader.model.model_fields:
            raise ConfigError(f"{tool.function.place}: its target has no field {name!r}.")
    elif tool.currency or tool.arguments.has_money:
        try:
            tool.currency = amounts.currency_code(tool.currency)
        except ValueError:
            raise ConfigError(f"{tool.function.place}: an Amount needs {forms}.") from None


def declarations(toolsets: Sequence[Toolset]) -> dict[str, Declaration]:
    tools: dict[str, Declaration] = {}
    for toolset in toolsets:
        for name, tool in toolset._declarations.items():
            if tools.setdefault(name, tool) is not tool:
                raise ConfigError(f"{tool.function.place}: two toolsets have a tool named {name}.")
            if tool.guarded_by and not (tool.readback and tool.fence):
                raise ConfigError(
                    f"{tool.function.place}: guarded_by needs a readback and a fence."
                )
    for tool in tools.values():
        undos.check(tool, tools)
    return tools
