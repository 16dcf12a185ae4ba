"""A server's defaults: shown to policy and reviewers, and never sent.

In JSON Schema a `default` is an annotation. A server may treat an argument that is left out quite
differently, as when `archived` has the default true and sending it deletes a page. So a proposal
holds each default, and under `NOTE` a list of those that the gate filled in. The note is hashed
with the rest, and a proposal without one is sent whole.
"""

import json
from collections.abc import Iterator, Mapping
from copy import deepcopy
from decimal import Decimal
from typing import Any

from sayso.connectors.declarative.replies import pointer_steps
from sayso.connectors.mcp import schemas
from sayso.tools.arguments import exactly
from sayso.values.documents import MAX_EXACT_NUMBER, Document, parse, storable
from sayso.values.errors import InvalidInput

NOTE = "left_to_the_server"  # each place, such as "lines/0/count", and its default as JSON


def filled_in(given: Document, schema: Document) -> Document:
    complete = schemas.with_defaults(given, schema, schema.get("$defs", {}))
    note = {place: json.dumps(value) for place, value in _added(given, complete, "")}
    filled: Document = _storable(complete | {NOTE: note} if note else complete)
    return filled


def as_sent(arguments: Mapping[str, Any]) -> Document:
    sent = deepcopy(dict(arguments))
    for place in sent.pop(NOTE, ()):
        holder, name = _find(sent, place)
        holder.pop(name, None)
    return sent


def as_given(arguments: Document, schema: Document) -> Document:
    """For arguments that may be a proposal's own, edited. A default that was changed is given."""
    given = deepcopy(arguments)
    note = given.pop(NOTE, {})
    if not (isinstance(note, dict) and all(isinstance(each, str) for each in note.values())):
        raise InvalidInput("is not an argument of this tool.", field=f"arguments.{NOTE}")
    unchanged = {}
    for place, text in note.items():
        holder, name = _find(given, place)
        if name in holder and _text(holder[name]) == _text(parse(text.encode())):
            unchanged[place] = text
            del holder[name]
    if unchanged and not unchanged.items() <= filled_in(given, schema).get(NOTE, {}).items():
        raise InvalidInput("the server's defaults have changed.", field=f"arguments.{NOTE}")
    return given


def _added(given: Any, complete: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if isinstance(given, list):
        for index, pair in enumerate(zip(given, complete, strict=True)):
            yield from _added(*pair, f"{prefix}{index}/")
    elif isinstance(given, dict):
        for name, value in complete.items():
            place = prefix + name.replace("~", "~0").replace("/", "~1")
            yield from (
                _added(given[name], value, f"{place}/") if name in given else [(place, value)]
            )


def _find(arguments: Document, place: str) -> tuple[Document, str]:
    """The object that holds a place, or an empty one, and the place's name in it."""
    *steps, name = pointer_steps(place)
    holder: Any = arguments
    try:
        for step in steps:
            holder = holder[int(step) if isinstance(holder, list) else step]
    except (LookupError, TypeError, ValueError):
        holder = None
    return holder if isinstance(holder, dict) else {}, name


def _storable(value: Any) -> Any:
    """A number too large to hash, such as 2**63 - 1, becomes the largest one that is not."""
    if isinstance(value, dict):
        return {name: _storable(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_storable(inner) for inner in value]
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return exactly(max(-MAX_EXACT_NUMBER, min(value, MAX_EXACT_NUMBER)), NOTE)
    return storable(value) if isinstance(value, str) else value


def _text(value: Any) -> str:
    return json.dumps(_storable(value), sort_keys=True)
