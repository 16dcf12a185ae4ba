"""Arguments that their owner says are money. A document gives neither a currency nor a unit."""

from collections.abc import Iterator
from typing import Any

from sayso.project.openapi.document import Odd
from sayso.project.openapi.lists import selector
from sayso.values.documents import Document
from sayso.values.text import naming

_NUMERIC = ("number", "integer", "string", "json")
_IN_WHOLE_UNITS = "In whole units, as 12.50. The gate sends it in the currency's smallest unit."


def places(arguments: Document, argument: str = "") -> Iterator[tuple[str, Document, str]]:
    """Each value that could be money, at any depth: its argument, its table, and its name there."""
    for name, declared in arguments.items():
        if _type_of(declared) in _NUMERIC:
            yield argument or name, arguments, name
        elif isinstance(declared, dict):
            members = declared.get("items", declared).get("of")
            if isinstance(members, dict):
                yield from places(members, argument or name)


def likely(table: Document) -> dict[str, str]:
    """The names that sound like money and are not declared so, each with its likely option."""
    return {
        name: "--cents" if _type_of(members[name]) == "integer" else "--money"
        for _, members, name in places(table.get("arguments", {}))
        if naming.kind(name) == "money"
    }


def declare(table: Document, whole: list[str], cents: list[str], currency: str | None) -> bool:
    """Makes amounts of a write's values that have these names. False if it has none."""
    arguments = table.get("arguments", {})
    found = [each for each in places(arguments) if each[2] in (*whole, *cents)]
    formats: dict[str, str] = {}
    for argument, members, name in found:
        before, is_minor = members[name], name in cents
        given = before if isinstance(before, dict) else {}
        kept = {key: given[key] for key in ("optional", "nullable", "description") if key in given}
        kept |= {"description": _IN_WHOLE_UNITS} if is_minor else {}
        members[name] = {"type": "amount"} | kept if kept else "amount"
        written = ".minor" if is_minor else "" if _type_of(before) == "string" else ".number"
        if formats.setdefault(argument, written) != written:
            raise Odd(f"the amounts in {argument} are not all written in one way")
    for argument, written in formats.items():
        _send_as(table, argument, written)
    for _, members, name in found:
        if name in cents and name in members and "cents" in naming.words(name):
            raise Odd(
                f"an agent would give {name} in cents where the gate takes whole units, and it"
                " cannot be renamed here. Write this tool in Python"
            )
    if found and "currency" in arguments:
        if isinstance(arguments["currency"], dict):  # the gate cannot know the service's default
            arguments["currency"].pop("optional", None)
            arguments["currency"].pop("nullable", None)
        table["currency"] = "arguments.currency"
    elif found and currency:
        table["currency"] = currency
    return bool(found)


def _send_as(table: Document, argument: str, written: str) -> None:
    name, readback = argument, table.get("readback", {})
    if written == ".minor":
        # An agent would give 500 for `amount_cents`, and so ask for a hundred times too much.
        words = naming.words(argument)
        shorter = "_".join(each for each in words if each not in ("in", "cents")) or "amount"
        if "cents" in words and shorter not in table["arguments"]:
            name = shorter
            table["arguments"][name] = table["arguments"].pop(argument)
        if argument in readback.get("confirms", ()):
            source = readback.setdefault("values", {}).pop(argument, selector(argument))
            readback["values"][name] = {"from": source, "minor": True}
        for names in (readback.get("confirms", []), readback.get("unseen", [])):
            names[:] = [name if each == argument else each for each in names]
    old, new = f"{{{argument}}}", f"{{{name}{written}}}"
    for place in ("json", "form", "query", "headers"):
        if isinstance(sent := table.get(place), dict):
            table[place] = {key: new if each == old else each for key, each in sent.items()}
        elif sent == old:
            table[place] = new


def _type_of(declared: Any) -> str:
    return str(declared["type"] if isinstance(declared, dict) else declared)
