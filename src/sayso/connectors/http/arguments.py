"""A tool's `arguments` table as the parameters of a Python function."""

import inspect
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, TypeAdapter
from pydantic_core import SchemaError, to_json

from sayso.connectors.declarative import templates
from sayso.connectors.declarative.records import hint_of
from sayso.connectors.declarative.settings import Path
from sayso.connectors.declarative.templates import IN_JSON, Use
from sayso.connectors.http import settings
from sayso.values.errors import SettingError

_ONLY_FOR = {
    **dict.fromkeys(("choices", "pattern", "max_length"), "string"),
    **dict.fromkeys(("minimum", "maximum"), "integer"),
}


def check_uses(uses: Sequence[Use], tool: settings.Tool, context: Sequence[str]) -> None:
    amounts = [name for name, each in tool.arguments.items() if each.type == "amount"]
    templates.check_uses(uses, [*tool.arguments, *context], amounts)
    for use in uses:
        argument = tool.arguments.get(use.name.partition(".")[0])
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
        Literal[tuple(declared.choices)] if declared.choices else hint_of(name, declared, path)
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
    checks += [AfterValidator(each.check) for each in places] if declared.type == "string" else []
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
