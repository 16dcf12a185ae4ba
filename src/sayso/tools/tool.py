"""A write in its author's hands, to which they add a readback, a fence and the like."""

import json
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, Unpack, overload

from sayso.kernel.model.traits import Shape
from sayso.tools import readbacks
from sayso.tools.declaration import Declaration
from sayso.tools.functions import Function, listed, listed_or_none, to_json
from sayso.tools.listings import OWN_FIELDS, Listing, ListingOptions
from sayso.tools.options import (
    ListOptions,
    ReadbackOptions,
    StateOptions,
    completed,
    length_seconds,
)
from sayso.tools.readbacks import Readback
from sayso.values.errors import ConfigError

F = TypeVar("F", bound=Callable[..., Any])


class Tool:
    """A declared write, which only the gate can call."""

    def __init__(self, declaration: Declaration) -> None:
        self._declaration = declaration

    @property
    def name(self) -> str:
        return self._declaration.name

    @overload
    def readback(self, read: F, /) -> F: ...

    @overload
    def readback(self, /, **options: Unpack[ReadbackOptions]) -> Callable[[F], F]: ...

    def readback(self, read: Any = None, /, **options: Unpack[ReadbackOptions]) -> Any:
        """Declare the function that returns the source's saved `Effect`s."""
        if not read:
            return partial(self.readback, **options)
        self._add_readback(Function.of(read), **options)
        return read

    def _add_readback(
        self, function: Function, shape: Shape | None = None, /, **options: Unpack[ReadbackOptions]
    ) -> Readback:
        tool, place = self._declaration, self._declaration.function.place
        options = completed(ReadbackOptions, options, place)
        confirms = options["confirms"]
        confirmed = listed(tool.arguments.names if confirms is None else confirms)
        tool.check_names("confirms", confirmed)
        function = self._checked("the readback", function)
        # Code that is never told the operation id cannot have stored it.
        is_told = tool.function.context_name or function.context_name
        knows_the_id = is_told or tool.guarded_by or tool.keyed_seconds
        tool.readback = Readback(
            function,
            confirmed,
            shows=to_json(dict(options["shows"] or {})),
            reads=listed_or_none(options["reads"]),
            baseline=options["baseline"],
            permission=options["permission"],
            lag_seconds=length_seconds(place, "lag", options["lag"]),
            watch_seconds=length_seconds(place, "watch", options["watch"]),
            shape=shape,
            reads_before=bool(shape or options["baseline"] or not knows_the_id),
        )
        return tool.readback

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
        """Declare the function that lists the items, of which the write adds one.

        An item is a dict, a model, a row or an `Effect`, with fields named as the arguments.
        `fields` gives an item's own name for an argument, as in `{"order_id": "order"}`.
        """
        if not read:
            return partial(self.adds, fields=fields, **options)
        self._declaration.check_names("fields", list(fields or ()))
        effects = readbacks.adding(Function.of(read), fields or {})
        self._ready_made(self._add_readback(effects, "adds", **options), fields)
        return read

    def sets(
        self,
        *fields: str | Mapping[str, Any],
        read: Callable[..., Any] | None = None,
        **options: Unpack[StateOptions],
    ) -> None:
        """The write is done when its target has these values.

        `sets("address")` is the field that takes the argument of the same name. A dict gives fixed
        values or other arguments: `sets({"frozen": True, "city": "{town}"})`.

        read: returns the record, if there is no target.
        """
        tool, source = self._declaration, self._record_function("sets", read)
        arguments, constants = readbacks.wanted(fields, tool.function.place)
        try:
            tool.check_names("sets", list(arguments))
            if tool.loader and not read:
                names = [*arguments.values(), *constants]
                readbacks.check_fields(tool.loader.model, names, tool.function.place)
        except ConfigError as error:
            other = 'If the two have different names, write sets({"FIELD": "{ARGUMENT}"}).'
            raise ConfigError(f"{error} {other}") from None
        if tool.loader and not read:
            tool.sets = arguments, to_json(constants)
            options.setdefault("reads", [])  # it claims only a state, whoever brought it about
        shown = readbacks.setting(source, arguments, constants)
        made = self._add_readback(shown, "sets", confirms=[*arguments], shows=constants, **options)
        self._ready_made(made, arguments)

    def removes(
        self, read: Callable[..., Any] | None = None, **options: Unpack[StateOptions]
    ) -> None:
        """The write is done when its target is gone.

        For a tool that has no target, `read` is a function that returns the record or None.
        """
        effects = readbacks.removing(self._record_function("removes", read))
        options.setdefault("reads", [])
        self._ready_made(self._add_readback(effects, "removes", confirms=[], **options), None)

    def _record_function(self, what: str, read: Callable[..., Any] | None) -> Function:
        tool = self._declaration
        if read:
            return Function.of(read)
        if tool.loader is None:
            message = f"{what} needs a tool with a target, or read=FUNCTION to get the record."
            raise ConfigError(f"{tool.function.place}: {message}")
        return tool.loader.function

    def _ready_made(self, readback: Readback, fields: Mapping[str, str] | None) -> None:
        tool = self._declaration
        tool.readback = replace(readback, fields=fields)
        tool.code = (*tool.code, json.dumps([readback.shape, dict(fields or {})], sort_keys=True))

    @overload
    def lists(self, read: F, /) -> F: ...

    @overload
    def lists(
        self, /, *, fields: Mapping[str, str] | None = None, **options: Unpack[ListingOptions]
    ) -> Callable[[F], F]: ...

    def lists(
        self,
        read: Any = None,
        /,
        *,
        fields: Mapping[str, str] | None = None,
        **options: Unpack[ListingOptions],
    ) -> Any:
        """Declare the function that yields all such changes, for sweeps.

        It takes `since` and `until`, and yields the changes of that period, whoever made them. An
        item is a dict, a model, a row or an `Effect`. It has the arguments, `id` and `made_at`, and
        where the source knows them, `operation_id`, `made_by` and `tenant`.

        fields: an item's own names, as in `{"made_at": "created"}`.
        """
        if not read:
            return partial(self.lists, fields=fields, **options)
        self._add_listing(read, read, options, fields or {})
        return read

    def _add_listing(
        self,
        read: Callable[..., Any],
        source: Hashable,
        options: ListingOptions,
        fields: Mapping[str, str] = {},
    ) -> None:
        tool, listing = self._declaration, Listing.of(Function.of(read), source, fields, options)
        renamed = [it for it in listing.fields if it not in (*OWN_FIELDS, "status", "currency")]
        tool.check_names("fields", renamed, listing.function.place)
        tool.check_names("confirms", listing.confirms or (), listing.function.place)
        tool.listing = listing

    def fence(self, close: F, /) -> F:
        """Declare the function after whose return this operation's id can never be applied.

        It returns the receiver's word on that id: "fenced" if it came in time, else "applied".
        """
        self._declaration.fence = self._checked("the fence", Function.of(close))
        return close

    def validate(self, check: F, /) -> F:
        """Declare a check of the arguments together, which raises ValueError.

        It is a plain function, and runs before anything is stored or anyone is asked. The caller
        sees the message.
        """
        validator = self._checked("validate", Function.of(check))
        if validator.is_async:
            raise ConfigError(f"{validator.place}: validate needs a plain function, not async.")
        self._declaration.validator = validator
        return check

    def is_set(self, test: F, /) -> F:
        """Declare a test of whether `record` still has the value.

        It is for a tool that sets one. Once the value is gone, the same call is a new change
        instead of a duplicate.
        """
        self._declaration.is_set = self._of_record("is_set", test)
        return test

    def preview(self, expect: F, /) -> F:
        """Declare the function that returns the fields which would change.

        It is a pure function from `record` and arguments to a dict. Reviewers see it as the record
        before and after, and a plan knows its own change by it.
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

    def _checked(self, what: str, function: Function) -> Function:
        self._declaration.check_names(what, function.names, function.place)
        self._declaration.forget_build()
        return function
