"""A tool's arguments, from name=value pairs and JSON, typed by the tool's schema."""

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from sayso.cli import files
from sayso.cli.options import argument, option
from sayso.values import amounts, documents, schemas
from sayso.values.documents import Document
from sayso.values.errors import InvalidInput, TooLarge, blaming
from sayso.values.money import Money
from sayso.values.text import saved

Pairs = Annotated[
    list[str] | None,
    argument("NAME=VALUE", "An argument of the tool, as in `sayso call --help`."),
]
Inline = Annotated[str | None, option("JSON", "Arguments as a JSON object.", "--arguments")]
File = Annotated[
    Path | None, option("FILE", "A file with that object; - is standard input.", "--file")
]

_EXAMPLES = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": 'a JSON list, such as ["a", "b"]',
    "object": 'a JSON object, such as {"a": 1}',
    "null": "null",
}


def gather(
    schema: Document,
    pairs: Sequence[str] | None,
    inline: str | None = None,
    file: Path | None = None,
) -> Document:
    """The gate validates. This only gives each value the JSON type that was meant."""
    given: list[tuple[str, Any]] = []
    if file is not None:
        given += _object(read(file), name_of(file)).items()
    if inline is not None:
        given += _object(inline, "--arguments").items()
    given += [_pair(pair, schema, at > 0) for at, pair in enumerate(pairs or ())]
    arguments: Document = {}
    for name, value in given:
        if name in arguments:
            raise InvalidInput("is given twice.", field=_field(name))
        arguments[name] = value
    return exact(schema, arguments)


def exact(schema: Document, arguments: Document) -> Document:
    """Parsed JSON, in a form that is sent without any rounding."""
    documents.check({"arguments": arguments})
    spelt = Money(schema).respelt(arguments, _digits)
    return {name: _exact(value, name) for name, value in spelt.items()}


def describe(schema: Document, name: str) -> str:
    """An argument's type, in a word or a few."""
    words: list[str] = []
    for choice in _choices(schema, name):
        listed = schemas.allowed(choice)
        words += map(str, listed or [choice.get("format") or choice.get("type", "any")])
    return " or ".join(words)


def _field(*path: str | int) -> str:
    return documents.place(("arguments", *path))


def name_of(file: Path) -> str:
    return "standard input" if str(file) == "-" else str(file)


def read(file: Path, advice: str = "") -> str:
    source = name_of(file)
    most = 2 * documents.MAX_BYTES + 2  # as UTF-16; the parser has the real limit
    with files.explaining(f"{source}: cannot be read"):
        data = files.read(file, most + 1)
    if len(data) > most:
        raise TooLarge(f"{source}: is larger than {documents.MAX_BYTES} bytes.")
    try:
        return saved.decode(data)
    except saved.NotText as error:
        raise InvalidInput(f"{source}:{error.line}: {error}{advice}") from None


def parse(text: str, source: str) -> Any:
    try:
        return documents.parse(text.encode(errors="surrogatepass"))
    except InvalidInput as error:
        place = re.search(r"at line (\d+)", error.message)
        hint = _meant(saved.line_at(text, int(place[1]))) if place else ""
        raise type(error)(f"{source}: {error.message}{hint}", code=error.code) from None


def _meant(line: str) -> str:
    if hint := saved.slip(line):
        return hint
    if re.match(r"""[\s{]*('|\w+\s*:)""", line[:200]):
        return " JSON has names and text in double quotes. If your shell drops them, use --file."
    return ""


def _object(text: str, source: str) -> Document:
    if not isinstance(parsed := parse(text, source), dict):
        raise InvalidInput(f'{source}: must be a JSON object, such as {{"order_id": "7731"}}.')
    return parsed


def _pair(pair: str, schema: Document, follows_a_pair: bool) -> tuple[str, Any]:
    name, equals, text = pair.partition("=")
    if not (equals and name.removesuffix(":")):
        hint = "For JSON, use --arguments." if pair[:1] == "{" else "Quote a value with spaces."
        if equals or pair in schema.get("properties", {}):
            hint = "Put no spaces around the =."
        elif not follows_a_pair and pair[:1] != "{" and (names := schema.get("properties")):
            hint = f"The tool takes: {', '.join(names)}."
        raise InvalidInput(f"{pair[:80]!r} is not NAME=VALUE. {hint}")
    # A shell does not split at a no-break space, so the next argument would pass as text.
    for space, other in re.findall(r"([\u00a0\u202f])(\w+):?=", text):
        if other in schema.get("properties", {}):
            raise InvalidInput(f"runs into {other}.{saved.unseen(space)}", field=_field(name))
    if name.endswith(":"):
        return name[:-1], parse(text, _field(name[:-1]))
    kinds = [choice.get("type", "string") for choice in _choices(schema, name)]
    if "string" in kinds:
        return name, text
    try:
        return name, parse(text, name)
    except InvalidInput:
        wanted = " or ".join(_EXAMPLES[kind] for kind in kinds)
        raise InvalidInput(f"must be {wanted}.", field=_field(name)) from None


def _choices(schema: Document, name: str) -> list[Document]:
    """What an argument may be, in the order declared. One empty schema if that is not known."""
    return schemas.choices([schema.get("properties", {}).get(name, {})], schema)[::-1] or [{}]


def _digits(path: tuple[str | int, ...], amount: Any) -> Any:
    """An amount goes on as its digits, which no float can round."""
    with blaming(_field(*path)):
        return amounts.normalise(amount, None) if isinstance(amount, Decimal) else amount


def _exact(value: Any, name: str) -> Any:
    """A fraction in JSON was parsed as a Decimal."""
    if isinstance(value, dict):
        return {key: _exact(inner, name) for key, inner in value.items()}
    if isinstance(value, list):
        return [_exact(inner, name) for inner in value]
    if not isinstance(value, Decimal):
        return value
    if (number := documents.exact_float(value)) is None:
        raise InvalidInput("has more digits than a JSON number keeps.", field=_field(name))
    return number
