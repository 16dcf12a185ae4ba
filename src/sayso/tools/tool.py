"""A declared tool: what it does, and what can be proved about it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar, overload

from sayso.core import amounts, durations
from sayso.core.documents import Document, storable
from sayso.core.errors import ConfigError, InvalidInput, did_you_mean
from sayso.core.proposals import Content, Snapshot
from sayso.core.provenance import Authority, Marks
from sayso.tools.arguments import Arguments
from sayso.tools.builds import build_digest
from sayso.tools.context import Context
from sayso.tools.functions import Function, listed, to_json
from sayso.tools.records import Loader, schema_of
from sayso.tools.upstream import Upstream

F = TypeVar("F", bound=Callable[..., Any])

Guarantee = Literal["guarded", "keyed", "observable", "blind"]


@dataclass(frozen=True)
class Readback:
    function: Function
    confirms: tuple[str, ...]
    shows: Mapping[str, Any]
    reads: tuple[str, ...] | None
    baseline: bool
    permission: str | None
    lag_seconds: int
    watch_seconds: int


@dataclass(eq=False, kw_only=True)
class Declaration:
    """Everything that the engine knows about a tool."""

    name: str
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
    def marks(self) -> Marks:
        """What names the target, and every amount, carries authority without being declared."""
        keys = self.loader.function.names if self.loader else []
        authority: dict[str, Authority] = dict.fromkeys(keys, "target")
        authority |= dict.fromkeys(self.arguments.amounts, "amount")
        authority.update(self.authority or {})
        record = self.loader.name if self.loader else None
        return Marks(self.name, authority, record, keys, self.irreversible, self.outside)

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
            declared["readback"] = {**vars(readback), "function": None}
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
        lag: how long the source may take to show a change.
        watch: how long to keep reading after success, where a change can still fail later.
        """
        tool = self._declaration

        def declare(read: F) -> F:
            confirmed = listed(tool.arguments.names if confirms is None else confirms)
            tool.check_names("confirms", confirmed)
            tool.readback = Readback(
                self._function("the readback", read),
                confirmed,
                to_json(dict(shows or {})),
                None if reads is None else listed(reads),
                baseline,
                permission,
                tool.length("lag", lag),
                tool.length("watch", watch),
            )
            return read

        return declare(read) if read else declare

    def fence(self, close: F, /) -> F:
        """Declare the function after whose return this operation's id can never be applied."""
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
