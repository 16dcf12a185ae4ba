"""Internal. Arguments that a server's JSON Schema describes, instead of a Python signature."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from decimal import Decimal
from typing import Any

from sayso.connectors.mcp import schemas
from sayso.core import amounts
from sayso.core.documents import Document, check, place
from sayso.core.errors import InvalidInput, did_you_mean
from sayso.tools.arguments import Arguments, exactly

_AMOUNT = {
    **amounts.Amount.__get_pydantic_json_schema__(None, None),
    "description": 'In whole units of the currency, such as "40.00". Never in cents.',
}


class SchemaArguments(Arguments):
    """One that is left out and has no default stays out: to a server, null may mean "erase"."""

    are_complete = False

    def __init__(
        self, schema: Document, units: Mapping[str, str], id_argument: str | None = None
    ) -> None:
        """Raises ValueError. `units` are those in which the server takes each amount."""
        self._validator, tidy = schemas.validator(schema), schemas.tidy(schema)
        self._definitions, self._theirs = tidy.get("$defs", {}), tidy["properties"]
        self._units, self._id_argument = units, id_argument
        for name in (*units, *filter(None, [id_argument])):
            if name not in self._theirs:
                raise ValueError(f"it has no argument {name}.{did_you_mean(name, self._theirs)}")
        properties = self._theirs | dict.fromkeys(units, _AMOUNT)
        properties.pop(id_argument, None)
        # An amount that is left out would be whatever the server likes, unseen by any limit.
        required = dict.fromkeys([*tidy.get("required", ()), *units])
        if unnamed := [name for name in required if name not in self._theirs]:
            properties |= {name: {} for name in unnamed}
        self.schema = tidy | {"properties": properties, "additionalProperties": False}
        self.schema["required"] = [name for name in required if name != id_argument]
        self.names, self.amounts = list(properties), list(units)
        self._defaults = schemas.with_defaults({}, self.schema, self._definitions)

    def is_always_there(self, name: str) -> bool:
        return name in self.schema["required"] or name in self._defaults

    def normalise(self, given: Mapping[str, Any]) -> Document:
        arguments = schemas.with_defaults(self._exact(given), self.schema, self._definitions)
        if lacking := [name for name in self.schema["required"] if name not in arguments]:
            raise InvalidInput("is required.", field=place(("arguments", lacking[0])))
        self._refuse(self._stand_in(arguments), lambda name: name not in self.amounts)
        return {name: arguments[name] for name in self.names if name in arguments}

    def some(self, given: Mapping[str, Any]) -> Document:
        complete = schemas.with_defaults(self._exact(given), self.schema, self._definitions)
        self._refuse(complete, lambda name: name in given and name not in self.amounts)
        return {name: complete[name] for name in given}

    def _exact(self, given: Mapping[str, Any]) -> Document:
        # What policy and `sayso check` do not know of is not passed on, whatever the server takes.
        self._check_known(given)
        check({"arguments": dict(given)})
        if blank := [name for name in self.amounts if given.get(name, "") is None]:
            raise InvalidInput('must be an amount, such as "40.00".', field=f"arguments.{blank[0]}")
        return {
            name: self._amount(name, value, None) if name in self.amounts else exactly(value, name)
            for name, value in given.items()
        }

    def _stand_in(self, arguments: Document) -> Document:
        return arguments | {self._id_argument: "op_"} if self._id_argument else arguments

    def _refuse(self, arguments: Document, concerns: Callable[[Any], bool]) -> None:
        try:
            errors = list(self._validator.iter_errors(arguments))
        except ValueError:
            raise InvalidInput("must be JSON values.", field="arguments") from None
        for error in errors:
            name = next(iter(error.instance_path), None)
            if concerns(name) and (name is None or name != self._id_argument):
                said = error.message
                said = said if len(said) <= 300 else f"{said[:100]} ... {said[-200:]}"
                raise InvalidInput(f"{said}.", field=place(("arguments", *error.instance_path)))

    def is_free_text(self, name: str) -> bool:
        def is_free(node: Any, depth: int) -> bool:
            node = schemas.referent(node, self._definitions) if isinstance(node, dict) else {}
            inner = (
                node.get("anyOf") or node.get("oneOf") or [node.get("items")] * ("items" in node)
            )
            if inner and depth < 4:
                return any(is_free(each, depth + 1) for each in inner)
            # A foreign `format` is not enforced, so it closes nothing.
            return node.get("type", "string") == "string" and not {"enum", "const"} & set(node)

        return name not in self.amounts and is_free(self.schema["properties"][name], 0)

    def _is_default(self, name: str, value: object) -> bool:
        default = self._defaults.get(name, ...)
        return type(value) is type(default) and value == default

    def values(self, arguments: Document, currency: str | None) -> dict[str, Any]:
        values = deepcopy(arguments)
        for name in self.amounts:
            values[name] = amounts.Amount(amounts.parse(values[name]))
            values[name].currency = currency
        if self.amounts and currency:  # only now can the server's own bounds be applied
            self._refuse(self._stand_in(self.for_server(values)), lambda name: True)
        return values

    def for_server(self, values: Mapping[str, Any], operation_id: str | None = None) -> Document:
        sent = dict(values)
        for name, unit in self._units.items():
            number = Decimal(values[name].minor if unit == "minor" else values[name])
            theirs = schemas.referent(self._theirs[name], self._definitions)
            kinds = {each.get("type") for each in theirs.get("anyOf", [theirs])}
            sent[name] = f"{number:f}" if "string" in kinds else exactly(number, name)
        if self._id_argument and operation_id:
            sent[self._id_argument] = operation_id
        return sent
