"""A declared tool: what it does, and what can be proved about it."""

import inspect
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_args

from sayso.kernel.model.proposals import Content, Snapshot
from sayso.tools.arguments import Arguments
from sayso.tools.builds import build_digest
from sayso.tools.context import Context
from sayso.tools.functions import Function
from sayso.tools.listings import Listing
from sayso.tools.readbacks import Readback
from sayso.tools.records import Loader, schema_of
from sayso.tools.upstream import Upstream
from sayso.tools.values import comparable
from sayso.values import amounts, intents, provenance, schemas
from sayso.values.documents import Document, storable
from sayso.values.errors import ConfigError, InvalidInput, did_you_mean
from sayso.values.provenance import Authority, Marks
from sayso.wire.replies import Guarantee

_STRUCTURE = r'"object"|"array"|"\$ref"'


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
    undo: str | None = None
    undo_arguments: Document | None = None
    readback: Readback | None = field(default=None, init=False)
    listing: Listing | None = field(default=None, init=False)
    fence: Function | None = field(default=None, init=False)
    is_set: Function | None = field(default=None, init=False)
    preview: Function | None = field(default=None, init=False)
    # From `sets`: the field of its target that takes each argument, and the fixed fields.
    sets: tuple[Mapping[str, str], Document] | None = field(default=None, init=False)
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
        values = self.arguments.values(content.arguments, content.currency)
        return {name: comparable(value) for name, value in values.items()}

    @cached_property
    def marks(self) -> Marks:
        """What names the target, and every amount, carries authority without being declared."""
        keys = self.loader.function.names if self.loader else []
        authority: dict[str, Authority] = dict.fromkeys(keys, "target")
        money = self.arguments.money
        authority |= dict.fromkeys(money.holders, "amount")
        authority.update(self.authority or {})
        record = self.loader.name if self.loader else None
        schema = self.arguments.schema
        described = schema["properties"]
        presumed: dict[str, Authority] = {}
        for name in self.arguments.names if authority and self.authority is None else ():
            is_structure = any(
                "object" in str(each.get("type"))
                for each in schemas.within(described[name], schema)
            )
            kind = provenance.presumed(name, is_structure=is_structure)
            if kind and name not in authority:
                presumed[name] = kind
        inner = [each for one in described.values() for each in schemas.within(one, schema)]
        return Marks(
            *(self.name, authority, record, keys, self.irreversible, self.outside, money),
            presumed=presumed,
            defaults={name: it["default"] for name, it in described.items() if "default" in it},
            field_names=frozenset(name for each in inner for name in each.get("properties", ())),
        )

    @property
    def fixed_currency(self) -> str | None:
        return None if self.currency is None or "." in self.currency else self.currency

    def bind(self, content: Content, snapshot: Snapshot | None) -> Content:
        """The content for this build and this reading of its record. Raises if it does not fit."""
        currency = self.currency_of(content.arguments, snapshot)
        return Content(
            *(content.operation, content.tenant, content.initiator, content.caller, content.tool),
            build=self.build,
            target=content.target,
            arguments=self.arguments.in_currency(content.arguments, currency),
            currency=currency,
            expected_version=snapshot.version if snapshot else None,
        )

    def moves_money(self, content: Content) -> bool:
        """Also where no `Amount` is declared, as with `amount: float`."""
        return self.arguments.has_money or intents.has_money(self.comparable(content))

    def currency_of(self, arguments: Document, snapshot: Snapshot | None) -> str | None:
        """None for a tool without money, and while the record that names it is unread."""
        source, _, name = (self.currency or "").partition(".")
        if not name:
            return self.currency
        if source == "record" and snapshot is None:
            return None
        values = snapshot.fields if source == "record" and snapshot else arguments
        try:
            return amounts.currency_code(values.get(name))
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
        if self.undo:
            declared["undo"] = [self.undo, self.undo_arguments]
        functions = [self.function, self.fence, self.is_set, self.preview, self.validator]
        if loader := self.loader:
            declared["target"] = [
                loader.name,
                schema_of(loader.model),
                loader.trusted,
                loader.sensitive,
            ]
            functions.append(loader.function)
        if (readback := self.readback) and not readback.is_implied:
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
