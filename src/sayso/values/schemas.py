"""Step through a JSON Schema. `root` is the whole schema, which holds the definitions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from sayso.values.documents import Document


def choices(schemas: Sequence[Document], root: Document) -> list[Document]:
    """What a value may be, with references followed and unions taken apart."""
    found = _reached(schemas, lambda schema: _alternatives(schema, root))
    return [each for each in found if not _alternatives(each, root)]


def within(schema: Document, root: Document) -> Iterator[Document]:
    """This schema, and those of all the values inside it."""

    def inner(each: Document) -> list[Any]:
        named = [*each.get("properties", {}).values(), *each.get("prefixItems", ())]
        return [*_alternatives(each, root), *named, each.get("items"), *_of_any_key(each)]

    return _reached([schema], inner)


def of_item(schemas: Sequence[Document], index: int) -> list[Document]:
    """The schemas of one item of a list or a tuple."""
    return _only_schemas(
        each["prefixItems"][index]
        if index < len(each.get("prefixItems", ()))
        else each.get("items")
        for each in schemas
    )


def of_key(schemas: Sequence[Document], key: str) -> list[Document]:
    """The schemas of one field of a model, or one value of a dict."""
    found = []
    for each in schemas:
        declared = each.get("properties", {})
        found += [declared[key]] if key in declared else _of_any_key(each)
    return _only_schemas(found)


def allowed(schema: Document) -> list[Any] | None:
    """The values of a `Literal` or an enum. None for any other schema."""
    return [schema["const"]] if "const" in schema else schema.get("enum")


def could_be(value: Document, schema: Document) -> bool:
    """Tells the models of a union apart, by their fields and their tags."""
    declared = schema.get("properties", {})
    if not all(name in value for name in schema.get("required", ())):
        return False
    for key, inner in value.items():
        if key not in declared and not any(_of_any_key(schema)):
            return False
        tags = allowed(declared[key]) if isinstance(declared.get(key), dict) else None
        if tags is not None and inner not in tags:
            return False
    return True


def _alternatives(schema: Document, root: Document) -> list[Any]:
    if isinstance(schema.get("$ref"), str):
        return [root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2])]
    return [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]


def _of_any_key(schema: Document) -> list[Any]:
    return [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]


def _only_schemas(found: Iterable[Any]) -> list[Document]:
    return [each for each in found if isinstance(each, dict)]


def _reached(
    start: Sequence[Document], step: Callable[[Document], list[Any]]
) -> Iterator[Document]:
    """Each once, because a model may contain itself."""
    seen: set[int] = set()
    unseen = _only_schemas(start)
    while unseen:
        if id(schema := unseen.pop()) not in seen:
            seen.add(id(schema))
            yield schema
            unseen += _only_schemas(step(schema))
