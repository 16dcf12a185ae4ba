"""Internal. Declared arguments and fields as Python types, and their values for a template."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from types import GenericAlias
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, create_model
from pydantic_core import SchemaError, to_json

from sayso.connectors.http import settings
from sayso.connectors.http.settings import Path
from sayso.connectors.http.templates import IN_JSON, Place, Use, as_text
from sayso.tools.context import Context
from sayso.tools.fields import Trusted
from sayso.tools.records import Record
from sayso.values.amounts import Amount
from sayso.values.errors import SettingError, did_you_mean

WHO = ("ctx.tenant", "ctx.initiator", "ctx.caller")
OF_AN_ATTEMPT = ("ctx.operation_id", "ctx.expected_version", "ctx.currency", "ctx.reader")

_TYPES = {"string": str, "integer": int, "boolean": bool, "amount": Amount, "date": date}
_ONLY_FOR = {
    **dict.fromkeys(("choices", "pattern", "max_length"), "string"),
    **dict.fromkeys(("minimum", "maximum"), "integer"),
}


def template_values(context: Context, arguments: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: getattr(context, name[4:], None) for name in (*WHO, *OF_AN_ATTEMPT)}
    for name, value in arguments.items():
        values[name] = as_text(value) if isinstance(value, Amount | date) else value
        values[f"{name}.number"] = Decimal(value) if isinstance(value, Amount) else None
        values[f"{name}.minor"] = value.minor if getattr(value, "currency", None) else None
    return values


def check_uses(
    uses: Sequence[Use], arguments: Mapping[str, settings.Argument], context: Sequence[str]
) -> None:
    money = [name for name, each in arguments.items() if each.type == "amount"]
    known = [*arguments, *context, *(f"{n}.{form}" for n in money for form in ("minor", "number"))]
    for use in uses:
        if use.name not in known:
            hint = did_you_mean(use.name, known) or f" There are: {', '.join(known)}."
            raise SettingError(use.path, f"there is no {{{use.name}}} here.{hint}")
        argument = arguments.get(use.name.partition(".")[0])
        if argument and argument.of and not (use.stands_alone and use.place is IN_JSON):
            message = f"{{{use.name}}} is a {argument.type}, so it must be a whole value in `json`."
            raise SettingError(use.path, message)
        if argument and argument.optional and not use.stands_alone:
            message = f"{{{use.name}}} is optional, so it must be a whole value by itself."
            raise SettingError(use.path, message)


def parameter(
    name: str, declared: settings.Argument, uses: Sequence[Use], path: Path
) -> inspect.Parameter:
    """What could not be sent is refused when it is proposed, before anyone reviews it."""
    for setting, kind in _ONLY_FOR.items():
        if getattr(declared, setting) is not None and declared.type != kind:
            raise SettingError((*path, setting), f"only for the type {kind}.")
    hint: Any = (
        Literal[tuple(declared.choices)] if declared.choices else _hint(name, declared, path)
    )
    limits = Field(
        pattern=declared.pattern and f"^(?:{declared.pattern})$",
        max_length=declared.max_length,
        ge=declared.minimum,
        le=declared.maximum,
    )
    hint = Annotated[hint, limits] | None if declared.optional else Annotated[hint, limits]
    places = list(dict.fromkeys(use.place for use in uses if use.name == name))
    checks = [Field(description=declared.description)]
    checks += [AfterValidator(_fits(places))] if declared.type == "string" else []
    hint = Annotated[(hint, *checks)]
    default: Any = None if declared.optional else inspect.Parameter.empty
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(hint)
    except SchemaError:
        raise SettingError((*path, "pattern"), "is not a regular expression.") from None
    if declared.default is not None:
        try:
            default = adapter.validate_json(to_json(declared.default), strict=True)
        except ValueError:
            raise SettingError((*path, "default"), "is not a value that it takes.") from None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def _fits(places: Sequence[Place]) -> Callable[[str | None], str | None]:
    def check(value: str | None) -> str | None:
        for place in places if value is not None else ():
            place.check(value or "")
        return value

    return check


def record_model(name: str, declared: settings.Fields, path: Path) -> type[Record]:
    fields: dict[str, Any] = {}
    for field_name, field in declared.fields.items():
        if _is_reserved(field_name, Record):
            message = "this name is reserved. Choose another, and name the source in `from`."
            raise SettingError((*path, "fields", field_name), message)
        hint: Any = _hint(field_name, field, (*path, "fields", field_name))
        hint = hint | None if field.optional else hint
        fields[field_name] = Trusted[hint] if field.trusted else hint  # type: ignore[misc]
    return create_model(_title(name), __base__=Record, **fields)


def _hint(name: str, declared: settings.Typed, path: Path) -> Any:
    if declared.of is None:
        return _TYPES[declared.type]
    if isinstance(declared.of, str):
        return GenericAlias(set if declared.type == "set" else list, _TYPES[declared.of])
    if taken := [each for each in declared.of if _is_reserved(each, BaseModel)]:
        raise SettingError((*path, "of", taken[0]), "this name is reserved.")
    fields: dict[str, Any] = {each: _TYPES[kind] for each, kind in declared.of.items()}
    return GenericAlias(list, create_model(f"{_title(name)}Item", **fields))


def _is_reserved(name: str, model: type[BaseModel]) -> bool:
    return name in model.model_fields or hasattr(model, name) or name.startswith("model_")


def _title(name: str) -> str:
    return re.sub(r"(?:^|_)(.)", lambda match: match[1].upper(), name)


def signed(
    call: Any, name: str, parameters: Sequence[inspect.Parameter], returns: Any = Any
) -> Callable[..., Any]:
    """Give a function that takes `ctx` and keywords the signature that was declared."""
    context = inspect.Parameter("ctx", inspect.Parameter.KEYWORD_ONLY, annotation=Context)
    call.__name__, call.__signature__ = name, inspect.Signature([context, *parameters])
    hints = {each.name: each.annotation for each in (context, *parameters)}
    call.__annotations__ = hints | {"return": returns}
    return call  # type: ignore[no-any-return]
