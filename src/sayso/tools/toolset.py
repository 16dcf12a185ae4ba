"""A group of tools with one owner."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args, overload

from sayso.kernel.principals import NAME
from sayso.tools.arguments import Arguments
from sayso.tools.builds import can_digest
from sayso.tools.declaration import Declaration
from sayso.tools.functions import Function, listed, place_here, place_of
from sayso.tools.records import Loader
from sayso.tools.tool import F, Tool, length_seconds
from sayso.values import amounts, sentences
from sayso.values.errors import ConfigError
from sayso.values.provenance import Authority

TOOL_NAME = r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$"


class Toolset:
    """`owner` is the role that accepts builds, throws halts and settles doubtful outcomes.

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
        """Declare a function that returns a `Record`, or None if there is no such record."""
        Loader.of(read)
        return read

    @overload
    def read(self, call: F, /) -> F: ...

    @overload
    def read(
        self,
        /,
        *,
        target: Callable[..., Any] | None = None,
        name: str | None = None,
        timeout: str = "30s",
        code: Sequence[Any] = (),
    ) -> Callable[[F], F]: ...

    def read(
        self,
        call: Any = None,
        /,
        *,
        target: Callable[..., Any] | None = None,
        name: str | None = None,
        timeout: str = "30s",
        code: Sequence[Any] = (),
    ) -> Any:
        """Declare a tool that changes nothing. It needs permission, and never waits for review."""

        def declare(call: F) -> F:
            self._declare(call, target, name, None, timeout, code)
            return call

        return declare(call) if call else declare

    @overload
    def write(self, call: Callable[..., Any], /) -> Tool: ...

    @overload
    def write(
        self,
        /,
        *,
        target: Callable[..., Any] | None = None,
        name: str | None = None,
        says: str | None = None,
        manual: str | None = None,
        currency: str | None = None,
        writes: Sequence[str] | None = None,
        copies: Sequence[str] | None = None,
        authority: Mapping[str, Authority] | None = None,
        outside: bool = False,
        allow: Mapping[str, str] | None = None,
        effect: Sequence[str] | None = None,
        window: str = "24h",
        irreversible: bool = False,
        keyed_for: str | None = None,
        enforces_version: bool = False,
        guarded_by: str | None = None,
        blind: bool = False,
        timeout: str = "30s",
        code: Sequence[Any] = (),
    ) -> Callable[[Callable[..., Any]], Tool]: ...

    def write(
        self,
        call: Any = None,
        /,
        *,
        target: Callable[..., Any] | None = None,
        name: str | None = None,
        says: str | None = None,
        manual: str | None = None,
        currency: str | None = None,
        writes: Sequence[str] | None = None,
        copies: Sequence[str] | None = None,
        authority: Mapping[str, Authority] | None = None,
        outside: bool = False,
        allow: Mapping[str, str] | None = None,
        effect: Sequence[str] | None = None,
        window: str = "24h",
        irreversible: bool = False,
        keyed_for: str | None = None,
        enforces_version: bool = False,
        guarded_by: str | None = None,
        blind: bool = False,
        timeout: str = "30s",
        code: Sequence[Any] = (),
    ) -> Any:
        """Declare a tool that changes something. It must send once, with retries off.

        target: the `record` function for what it changes.
        says: its effect for reviewers, such as "Refund {amount} of order {order_id}".
        manual: how staff make the same change by hand.
        currency: a code, "arguments.NAME" or "record.NAME".
        writes: the fields, as "record.field", or tables that it changes. By default, its target.
        copies: those whose content it may copy into what it writes. By default, its target.
        authority: the arguments that say whom or what it reaches, such as {"to": "recipient"}.
        outside: what it is given leaves the organisation.
        allow: arguments and fields that `sayso check` should accept, each with the reason.
        effect: the arguments that make two calls the same change. All, by default.
        window: how long a change that was made or rejected answers for the same call.
        irreversible: a person looks at any repeat, however old. Implied by an `Amount`.
        keyed_for: how long the receiver applies one operation id at most once.
        enforces_version: the receiver declines unless the record is at `ctx.expected_version`.
        guarded_by: the service whose receiver redeems each attempt at the gate.
        blind: allow it without a readback; it then ends `unverified`.
        code: helpers, classes, modules or strings that belong to its build.
        """

        def declare(call: Callable[..., Any]) -> Tool:
            tool = self._declare(call, target, name, currency, timeout, code)
            tool.check_names("effect", listed(effect or ()))
            if guarded_by is not None and not re.fullmatch(NAME, str(guarded_by)):
                raise ConfigError(f"{tool.function.place}: guarded_by must name a service.")
            if enforces_version and target is None:
                raise ConfigError(f"{tool.function.place}: enforces_version needs a target.")
            tool.is_write, tool.manual, tool.blind = True, manual, blind
            tool.effect, tool.outside = effect and listed(effect), outside
            tool.writes = None if writes is None else listed(writes)
            tool.copies = None if copies is None else listed(copies)
            _declare_authority(tool, authority, allow or {})
            _declare_sentence(tool, says)
            tool.window_seconds = length_seconds(tool.function.place, "window", window)
            tool.irreversible = irreversible or tool.arguments.has_money
            tool.keyed_seconds = length_seconds(tool.function.place, "keyed_for", keyed_for)
            tool.enforces_version, tool.guarded_by = enforces_version, guarded_by
            return Tool(tool)

        return declare(call) if call else declare

    def _declare(
        self,
        call: Callable[..., Any],
        target: Callable[..., Any] | None,
        name: str | None,
        currency: str | None,
        timeout: str,
        code: Sequence[Any],
    ) -> Declaration:
        place, name = place_of(call), name or call.__name__
        if not isinstance(code, Sequence) or not all(map(can_digest, code)):
            raise ConfigError(f"{place}: code is a list of functions, classes, modules or strings.")
        if not re.fullmatch(TOOL_NAME, name):
            raise ConfigError(f"{place}: a tool's name is up to 64 ASCII letters, digits, _ or -.")
        if name in self._declarations:
            raise ConfigError(f"{place}: the toolset already has a tool named {name}.")
        function, arguments, loader = self._parts(call, target)
        tool = Declaration(
            name=name,
            toolset=self.name,
            owner=self.owner,
            function=function,
            arguments=arguments,
            loader=loader,
            currency=currency or (self._currency if arguments.has_money else None),
            timeout_seconds=length_seconds(place, "timeout", timeout),
            code=listed(code),
        )
        if tool.loader:
            tool.check_names(f"its target {tool.loader.name}", tool.loader.function.names)
        _check_currency(tool)
        self._declarations[name] = tool
        return tool

    def _parts(
        self, call: Callable[..., Any], target: Callable[..., Any] | None
    ) -> tuple[Function, Arguments, Loader | None]:
        function = Function.of(call)
        if function.takes_all:
            message = "a tool names each of its arguments; remove the ** one."
            raise ConfigError(f"{function.place}: {message}")
        return function, Arguments(function), Loader.of(target) if target else None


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
    tool.authority, tool.allow = (
        None if authority is None else dict(authority),
        dict(allow),
    )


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
    return tools
