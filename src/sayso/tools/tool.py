"""A declared tool: what it does, and what can be proved about it."""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypedDict, TypeVar, Unpack, get_args, overload

from sayso.core import amounts, durations
from sayso.core.documents import Document, storable
from sayso.core.errors import ConfigError, InvalidInput, did_you_mean
from sayso.core.proposals import Content, Snapshot
from sayso.core.provenance import Authority, Marks
from sayso.tools import readbacks
from sayso.tools.arguments import Arguments
from sayso.tools.builds import build_digest
from sayso.tools.context import Context
from sayso.tools.functions import Function, listed, to_json
from sayso.tools.readbacks import Readback, Shape
from sayso.tools.records import Loader, schema_of
from sayso.tools.upstream import Upstream
from sayso.tools.values import comparable

F = TypeVar("F", bound=Callable[..., Any])

_STRUCTURE = r'"object"|"array"|"\$ref"'

Guarantee = Literal["guarded", "keyed", "observable", "blind"]


@dataclass(eq=False, kw_only=True)
class Declaration:
    """Everything that the engine knows about a tool."""

    name: str
    toolset: str
    owner: str
    function: Function
    arguments: Arguments
    loader: Loader | None
    currency: str | None
    timeout_seconds: int
    code: Sequence[Any]
    is_write: bool = False
    says: str | None = None
    manual: str | None = None
    writes: Sequence[str] | None = None
    copies: Sequence[str] | None = None
    authority: Mapping[str, Authority] | None = None
    outside: bool = False
    allow: Mapping[str, str] = field(default_factory=dict)
    effect: Sequence[str] | None = None
    window_seconds: int = 0
    irreversible: bool = False
    keyed_seconds: int = 0
    enforces_version: bool = False
    guarded_by: str | None = None
    blind: bool = False
    readback: Readback | None = field(default=None, init=False)
    fence: Function | None = field(default=None, init=False)
    is_set: Function | None = field(default=None, init=False)
    preview: Function | None = field(default=None, init=False)
    validator: Function | None = field(default=None, init=False)
    upstream: Upstream | None = field(default=None, init=False)
    definition: Document | None = field(default=None, init=False)  # the upstream's, as pinned
    # It puts something into a state, so calling it again can be meant, and is not a retry.
    is_repeatable: bool = field(default=False, init=False)

    @property
    def drift(self) -> str | None:
        """Why it is off, whoever has accepted its build."""
        return self.upstream.drift(self.name) if self.upstream else None

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function.call) or ""

    @property
    def guarantee(self) -> Guarantee:
        if self.readback is None:
            return "blind"
        if self.guarded_by:
            return "guarded"
        return "keyed" if self.keyed_seconds else "observable"

    @cached_property
    def is_fetch(self) -> bool:
        """It is a write only because its URL can carry data out. It changes nothing."""
        urls = [name for name, kind in (self.authority or {}).items() if kind == "url"]
        if not (urls and self.blind and self.outside) or self.irreversible or self.writes:
            return False
        described = self.arguments.schema["properties"]
        others = [name for name in self.arguments.names if name not in urls]
        # Any other text or structure would be a body to deliver.
        return not any(
            self.arguments.is_free_text(name) or re.search(_STRUCTURE, json.dumps(described[name]))
            for name in others
        )

    @cached_property
    def arguments_always_there(self) -> frozenset[str]:
        """Those that are required, or have a fixed default other than None."""
        schema = self.arguments.schema
        defaults = (
            n for n, each in schema["properties"].items() if each.get("default") is not None
        )
        return frozenset((*schema.get("required", ()), *defaults))

    def has_fresh_default(self, name: str) -> bool:
        parameter = self.function.parameters.get(name)
        marks = (parameter and parameter.default, *get_args(self.function.hints.get(name)))
        return any(getattr(each, "default_factory", None) for each in marks)

    def comparable(self, content: Content) -> Document:
        found: Document = comparable(self.arguments.values(content.arguments, content.currency))
        return found

    @cached_property
    def marks(self) -> Marks:
        """What names the target, and every amount, carries authority without being declared."""
        keys = self.loader.function.names if self.loader else []
        authority: dict[str, Authority] = dict.fromkeys(keys, "target")
        money = self.arguments.money
        authority |= dict.fromkeys(money.holders, "amount")
        authority.update(self.authority or {})
        record = self.loader.name if self.loader else None
        return Marks(self.name, authority, record, keys, self.irreversible, self.outside, money)

    @property
    def fixed_currency(self) -> str | None:
        return None if self.currency is None or "." in self.currency else self.currency

    def currency_of(self, arguments: Document, snapshot: Snapshot | None) -> str | None:
        """None for a tool without money, and while the record that names it is unread."""
        source, _, name = (self.currency or "").partition(".")
        if not name:
            return self.currency
        if source == "record" and snapshot is None:
            return None
        values = snapshot.fields if source == "record" and snapshot else arguments
        try:
            return amounts.currency_code(values[name])
        except ValueError as error:
            raise InvalidInput(f"{error}.", field=self.currency) from None

    @cached_property
    def build(self) -> str:
        declared = {
            name: getattr(self, name)
            for name in (
                *("name", "is_write", "currency", "writes", "effect", "window_seconds"),
                *("irreversible", "keyed_seconds", "enforces_version", "guarded_by", "blind"),
                *("copies", "authority", "outside", "allow", "says"),
            )
        }
        declared["arguments"] = self.arguments.schema
        functions = [self.function, self.fence, self.is_set, self.preview, self.validator]
        if loader := self.loader:
            declared["target"] = [
                loader.name,
                schema_of(loader.model),
                loader.trusted,
                loader.sensitive,
            ]
            functions.append(loader.function)
        if readback := self.readback:
            declared["readback"] = readback.declared
            functions.append(readback.function)
        return build_digest(declared, [*(each.call for each in functions if each), *self.code])

    def check_call(self, content: Content) -> None:
        """Raises unless the arguments fit their types, and each other."""
        values = self.arguments.values(content.arguments, content.currency)
        if self.validator is None:
            return
        context = Context(tenant=content.tenant, initiator=content.initiator, caller=content.caller)
        try:
            answer = self.validator.call(**self.validator.keywords(context, values))
        except ValueError as error:
            message = storable(str(error))[:1000].rstrip(". ") or "they do not fit together"
            raise InvalidInput(f"{message}.", field="arguments") from None
        except Exception as error:  # its text may hold a secret
            message = f"the tool's check of them failed ({type(error).__name__})."
            raise InvalidInput(message, field="arguments") from None
        if answer is False:  # `return total == sum(lines)` is an easy slip, and must not pass
            raise InvalidInput("they do not fit together.", field="arguments")

    def forget_build(self) -> None:
        """Its declaration has grown since a gate loaded it."""
        vars(self).pop("build", None)

    def check_names(self, what: str, names: Sequence[str], place: str | None = None) -> None:
        for name in names:
            if name not in self.arguments.names:
                raise ConfigError(
                    f"{place or self.function.place}: {what} names {name!r}, which is not an"
                    f" argument of {self.name}.{did_you_mean(name, self.arguments.names)}"
                )

    def length(self, what: str, text: str | None) -> int:
        return length_seconds(self.function.place, what, text)


def length_seconds(place: str, what: str, text: str | None) -> int:
    try:
        return 0 if text is None else durations.seconds(text)
    except ValueError as error:
        raise ConfigError(f"{place}: {what} {error}.") from None


class Options(TypedDict, total=False):
    """As for `Tool.readback`."""

    reads: Sequence[str] | None
    permission: str | None
    lag: str | None


class ListOptions(Options, total=False):
    confirms: Sequence[str] | None
    shows: Mapping[str, Any] | None
    watch: str | None


class Tool:
    """A declared write. It cannot be called directly: only the gate sends it."""

    def __init__(self, declaration: Declaration) -> None:
        self._declaration = declaration

    @property
    def name(self) -> str:
        return self._declaration.name

    @overload
    def readback(self, read: F, /) -> F: ...

    @overload
    def readback(
        self,
        /,
        *,
        confirms: Sequence[str] | None = None,
        shows: Mapping[str, Any] | None = None,
        reads: Sequence[str] | None = None,
        baseline: bool = False,
        permission: str | None = None,
        lag: str | None = None,
        watch: str | None = None,
    ) -> Callable[[F], F]: ...

    def readback(
        self,
        read: Any = None,
        /,
        *,
        confirms: Sequence[str] | None = None,
        shows: Mapping[str, Any] | None = None,
        reads: Sequence[str] | None = None,
        baseline: bool = False,
        permission: str | None = None,
        lag: str | None = None,
        watch: str | None = None,
    ) -> Any:
        """Declare the function that returns the `Effect`s which the source has saved.

        confirms: the arguments that an effect must report unchanged. All, by default.
        shows: further values that it must report, such as `{"on_hold": False}`.
        reads: the fields, as "record.field", or the tables that it relies on.
        baseline: the source cannot store the operation id, so effects new since the send count.
        permission: a policy action that the caller or the tool's verifier needs in order to read.
        lag: how long the source may take to show a change, if more than a few seconds.
        watch: how long to keep reading after success, where a change can still fail later.
        """
        tool = self._declaration

        def declare(read: F) -> F:
            confirmed = listed(tool.arguments.names if confirms is None else confirms)
            tool.check_names("confirms", confirmed)
            function = self._function("the readback", read)
            # Code that is never told the operation id cannot have stored it.
            is_told = tool.function.context_name or function.context_name
            knows_the_id = is_told or tool.guarded_by or tool.keyed_seconds
            tool.readback = Readback(
                function,
                confirmed,
                to_json(dict(shows or {})),
                None if reads is None else listed(reads),
                baseline,
                permission,
                tool.length("lag", lag),
                tool.length("watch", watch),
                reads_before=baseline or not knows_the_id,
            )
            return read

        return declare(read) if read else declare

    @overload
    def adds(self, read: F, /) -> F: ...

    @overload
    def adds(
        self, /, *, fields: Mapping[str, str] | None = None, **options: Unpack[ListOptions]
    ) -> Callable[[F], F]: ...

    def adds(
        self,
        read: Any = None,
        /,
        *,
        fields: Mapping[str, str] | None = None,
        **options: Unpack[ListOptions],
    ) -> Any:
        """Declare the function that lists the source's items. The write must add exactly one.

        An item is a dict, a model, a row or an `Effect`, with fields named as the arguments.
        fields: an item's own name for an argument, as in `{"order_id": "order"}`.
        """

        def declare(read: F) -> F:
            self._declaration.check_names("fields", list(fields or ()))
            self.readback(**options)(read)
            self._ready_made("adds", readbacks.adding(Function.of(read), fields or {}), fields)
            return read

        return declare(read) if read else declare

    def sets(
        self,
        *fields: str | Mapping[str, Any],
        read: Callable[..., Any] | None = None,
        **options: Unpack[Options],
    ) -> None:
        """The write is done when its target has these values.

        `sets("address")` is the field that takes the argument of the same name. A dict gives
        fixed values or other arguments: `sets({"frozen": True, "city": "{town}"})`.
        read: a function that returns the record, for a tool that has no target.
        """
        tool, source = self._declaration, self._record_function("sets", read)
        arguments, constants = readbacks.wanted(fields, tool.function.place)
        tool.check_names("sets", list(arguments))
        names = [*arguments.values(), *constants]
        if tool.loader and not read:
            readbacks.check_fields(tool.loader.model, names, tool.function.place)
            options.setdefault("reads", [])  # it claims only a state, whoever brought it about
        self.readback(confirms=list(arguments), shows=constants, **options)(source.call)
        self._ready_made("sets", readbacks.setting(source, arguments, constants), arguments)

    def removes(self, read: Callable[..., Any] | None = None, **options: Unpack[Options]) -> None:
        """The write is done when its target is gone.

        read: a function that returns the record or None, for a tool that has no target.
        """
        source = self._record_function("removes", read)
        options.setdefault("reads", [])
        self.readback(confirms=[], **options)(source.call)
        self._ready_made("removes", readbacks.removing(source), None)

    def _record_function(self, what: str, read: Callable[..., Any] | None) -> Function:
        tool = self._declaration
        if read:
            return Function.of(read)
        if tool.loader is None:
            message = f"{what} needs a tool with a target, or read=FUNCTION to get the record."
            raise ConfigError(f"{tool.function.place}: {message}")
        return tool.loader.function

    def _ready_made(
        self, shape: Shape, function: Function, fields: Mapping[str, str] | None
    ) -> None:
        tool = self._declaration
        assert tool.readback
        tool.readback = replace(tool.readback, function=function, shape=shape, reads_before=True)
        tool.code = (*tool.code, json.dumps([shape, dict(fields or {})], sort_keys=True))

    def fence(self, close: F, /) -> F:
        """Declare the function after whose return this operation's id can never be applied.

        It returns the receiver's word on that id: "fenced" if it came in time, else "applied".
        """
        self._declaration.fence = self._function("the fence", close)
        return close

    def validate(self, check: F, /) -> F:
        """Declare a plain function of the arguments that raises ValueError if they do not agree.

        It runs before anything is stored or anyone is asked. The caller sees the message.
        """
        validator = self._function("validate", check)
        if validator.is_async:
            raise ConfigError(f"{validator.place}: validate needs a plain function, not async.")
        self._declaration.validator = validator
        return check

    def is_set(self, test: F, /) -> F:
        """For a tool that sets a value: declare whether `record` still has it.

        Once it has not, the same call is a new change instead of a duplicate.
        """
        self._declaration.is_set = self._of_record("is_set", test)
        return test

    def preview(self, expect: F, /) -> F:
        """Declare a pure function from `record` and arguments to a dict of the fields that change.

        Reviewers see it as the record before and after. No check relies on it.
        """
        self._declaration.preview = self._of_record("preview", expect)
        return expect

    def _of_record(self, what: str, call: Callable[..., Any]) -> Function:
        tool, function = self._declaration, Function.of(call)
        if tool.loader is None or function.is_async or "record" not in function.names:
            raise ConfigError(
                f"{function.place}: {what} needs a tool with a target, and a plain function"
                " with a parameter named record."
            )
        tool.check_names(what, [name for name in function.names if name != "record"])
        tool.forget_build()
        return function

    def _function(self, what: str, call: Callable[..., Any]) -> Function:
        function = Function.of(call)
        self._declaration.check_names(what, function.names, function.place)
        self._declaration.forget_build()
        return function
