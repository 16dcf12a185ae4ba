"""From a call's JSON to the arguments that are hashed, and from those to Python values."""

import json
import typing
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from sayso.core import amounts
from sayso.core.documents import Document, check, exact_float, place
from sayso.core.errors import ConfigError, InvalidInput, did_you_mean
from sayso.tools.functions import Function
from sayso.wire.requests import invalid

_STRICT = ConfigDict(extra="forbid", validate_default=True, allow_inf_nan=False)


class Arguments:
    """A tool's parameters. Defaults and validators run once, before the digest."""

    def __init__(self, function: Function) -> None:
        if untyped := [name for name in function.names if name not in function.hints]:
            raise ConfigError(f"{function.place}: give {untyped[0]} a type annotation.")
        self.names = function.names
        # Parameters go by position, because a model reserves names such as `schema` and `json`.
        self._aliases = {name: f"p{index}" for index, name in enumerate(self.names)}
        try:
            self._checked = self._model(function, validators=True)
            self._plain = self._model(function, validators=False)
            self.schema: Document = self._checked.model_json_schema()
        except PydanticUserError as error:
            problem = str(error).split(". ")[0]
            raise ConfigError(f"{function.place}: a type has no JSON form: {problem}.") from None
        properties = self.schema["properties"]
        self.amounts = [name for name in self.names if _is_amount(properties[name])]
        if json.dumps(self.schema).count('"format": "amount"') != len(self.amounts):
            raise ConfigError(
                f"{function.place}: an Amount must be a parameter of its own, so that policy and"
                " limits see it. Use Decimal inside lists and models."
            )
        self._defaults = {
            name: amounts.parse(each["default"]) if name in self.amounts else each["default"]
            for name, each in properties.items()
            if each.get("default") is not None
        }

    def _model(self, function: Function, *, validators: bool) -> Any:
        fields: dict[str, Any] = {}
        for name, parameter in function.parameters.items():
            hint, default = function.hints[name], parameter.default
            if not validators and typing.get_origin(hint) is Annotated:
                hint = typing.get_args(hint)[0]
            if validators and isinstance(default, FieldInfo):
                hint, default = Annotated[hint, default], parameter.empty
            hint = Annotated[hint, Field(alias=name)]
            has_default = validators and default is not parameter.empty
            fields[self._aliases[name]] = (hint, default) if has_default else hint
        return create_model(function.call.__name__, __config__=_STRICT, **fields)

    def normalise(self, given: Mapping[str, Any]) -> Document:
        """Validated and complete, with each amount in its shortest spelling."""
        if unknown := [name for name in given if name not in self._aliases]:
            known = ", ".join(self.names) or "none"
            hint = did_you_mean(unknown[0], self.names) or f" Its arguments are: {known}."
            field = place(("arguments", unknown[0]))
            raise InvalidInput(f"is not an argument of this tool.{hint}", field=field)
        exact = {
            name: self._amount(name, value, None) if name in self.amounts else _exact(value, name)
            for name, value in given.items()
        }
        try:
            model = self._checked.model_validate_json(
                json.dumps(exact), strict=True, extra="forbid"
            )
        except ValidationError as error:
            raise invalid(error, "arguments") from None
        arguments = self.in_currency(model.model_dump(mode="json", by_alias=True), None)
        check({"arguments": arguments})
        return arguments

    def in_currency(self, arguments: Document, currency: str | None) -> Document:
        return arguments | {
            name: self._amount(name, arguments[name], currency) for name in self.amounts
        }

    def _amount(self, name: str, value: object, currency: str | None) -> str | None:
        try:
            return None if value is None else amounts.normalise(value, currency)
        except ValueError as error:
            raise InvalidInput(f"{error}.", field=f"arguments.{name}") from None

    def stated(self, arguments: Document, given: Mapping[str, Any]) -> Document:
        """What the caller chose. Retries match on this, so a new or random default hides none."""
        return {
            name: value
            for name, value in arguments.items()
            if name in given and not self._is_default(name, value)
        }

    def _is_default(self, name: str, value: object) -> bool:
        if value is None:
            return self.schema["properties"][name].get("default", ...) is None
        value = amounts.parse(value) if name in self.amounts else value
        return bool(value == self._defaults.get(name))

    def values(self, arguments: Document, currency: str | None) -> dict[str, Any]:
        """The hashed arguments as Python values. Raises if they would not be the same values."""
        try:
            model = self._plain.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            raise invalid(error, "arguments") from None
        again = model.model_dump(mode="json", by_alias=True)
        for name in self.names:
            if again[name] != arguments[name]:
                message = "changes each time it is validated, so what runs would not be as shown."
                raise InvalidInput(message, field=f"arguments.{name}")
        values = {name: getattr(model, alias) for name, alias in self._aliases.items()}
        for name in self.amounts:
            if values[name] is not None:
                values[name].currency = currency
        return values


def _is_amount(schema: Document) -> bool:
    return any(choice.get("format") == "amount" for choice in schema.get("anyOf", [schema]))


def _exact(value: Any, name: str) -> Any:
    if isinstance(value, Decimal):
        if (number := exact_float(value)) is None:
            message = "has more digits than a JSON number keeps; send a string."
            raise InvalidInput(message, field=f"arguments.{name}")
        return int(number) if number.is_integer() else number
    if isinstance(value, dict):
        return {key: _exact(inner, name) for key, inner in value.items()}
    return [_exact(inner, name) for inner in value] if isinstance(value, list) else value
