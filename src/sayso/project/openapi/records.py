"""The records that writes act on, each from the GET that reads it."""

import keyword
import re
from itertools import count

from sayso.connectors.declarative.records import is_reserved
from sayso.project.openapi import lists
from sayso.project.openapi.document import Odd
from sayso.project.openapi.operations import PLACEHOLDER, Operation
from sayso.project.openapi.schemas import SINGLE, Schema, Schemas
from sayso.tools.records import Record
from sayso.values.documents import Document
from sayso.values.text import naming

_MOST_FIELDS = 40
_COUNTERS = {"version", "revision", "lockversion", "rowversion"}
_STAMPS = {"updatedat", "updatedon", "modifiedat", "lastmodified", "lastupdated", "updatetime"}
# A record's fields are stored, and shown to reviewers.
_SECRET = {"password", "secret", "token", "key", "apikey", "credential", "credentials", "dsn"}
_SECRET |= {"passwords", "passwd", "pwd", "passphrase", "secrets"}
# An optional parameter with such a word in its name may say whose records are meant.
_SCOPES = {"account", "tenant", "org", "organization", "organisation", "workspace", "project"}
_SCOPES |= {"company", "user", "behalf", "store", "site", "realm", "namespace", "database"}


def request_for(read: Operation, write: Operation, *last: str) -> Document:
    """The settings that make `read` for the record of a call of `write`.

    `last` names the placeholders that the path of `write` lacks.
    """
    shared = len(read.keys) - len(last)
    settings: Document = {"request": read.line([*list(write.named("path"))[:shared], *last])}
    given = {(it.place, it.key): name for name, it in write.inputs}
    for each in read.parameters:
        name = given.get((each.place, each.key))
        says_whose = name and not _SCOPES.isdisjoint(naming.words(each.key))
        if each.place == "path" or not (each.is_required or says_whose):
            continue
        if (value := f"{{{name}}}" if name else each.fixed) is None:
            raise Odd(f"{read} needs {each.key}, which this operation does not take")
        if each.place == "header":
            settings.setdefault("headers", {})[each.key] = str(value)
        else:
            settings.setdefault("query", {})[each.key] = value
    return settings


class Records:
    def __init__(self, service: str) -> None:
        # Policy knows a record by its name alone, whichever service it is of.
        self._prefix = re.sub(r"\W", "_", service)[:20]
        self.tables: dict[str, Document] = {}
        self._names: dict[str, str] = {}  # by their letters and digits, as policy tells them apart

    def name_for(self, read: Operation, write: Operation, writes: list[Operation]) -> str:
        """`writes` are all those at the record's own address."""
        declared = _declared(read, write, writes)
        stem = f"{self._prefix}_{lists.noun(read)}"[:58].rstrip("_")
        for number in count(1):
            name = f"{stem}_{number}" if number > 1 else stem
            name = self._names.setdefault(lists.plain(name), name)
            if self.tables.setdefault(name, declared) == declared:
                break
        return name


def _declared(read: Operation, write: Operation, writes: list[Operation]) -> Document:
    declared, found = request_for(read, write), lists.record_in(read)
    # A field that is named as one of these would have to be spelt as the call spells it.
    taken = {*PLACEHOLDER.findall(" ".join(map(str, _leaves(declared))))}
    if version := _version(read, found, writes):
        declared["version"] = version
    fields: Document = {}
    for key, schema in sorted(found.fields.items(), key=lambda it: it[1].type not in SINGLE):
        name = re.sub(r"\W", "_", key, flags=re.ASCII).strip("_")[:60]
        if not _can_be_shown(read.schemas, key, schema) or name in taken or not name[:1].isalpha():
            continue
        if is_reserved(name, Record) or keyword.iskeyword(name) or name in ("ctx", "record"):
            name = f"its_{name}"
        source = lists.selector(*found.steps, key)
        field = {"type": schema.type if schema.type in SINGLE else "json", "optional": True}
        fields.setdefault(name, field | ({"from": source} if source != name else {}))
    return declared | {"fields": dict(list(fields.items())[:_MOST_FIELDS])}


def _version(read: Operation, found: lists.Found, writes: list[Operation]) -> str | None:
    """What moves whenever the record does. Only an ETag can be sent as If-Match."""
    if read.answers_with("ETag"):
        return "header:ETag"
    if any(map(takes_if_match, writes)):
        etag = lists.like("etag", found.fields)
        return etag and lists.selector(*found.steps, etag)
    record = read.reply
    for step in found.steps:
        record = read.schemas.of(record.properties[step])
    # A record that lacks its version holds its write, so the document must promise one.
    always = {n: it for n, it in found.fields.items() if n in record.required and not it.nullable}
    for names, types in ((_COUNTERS, ("integer",)), (_STAMPS, ("string", "integer"))):
        for name, schema in always.items():
            if lists.plain(name) in names and schema.type in types:
                return lists.selector(*found.steps, name)
    return None


def _can_be_shown(schemas: Schemas, key: str, schema: Schema) -> bool:
    """A single value, or a list or an object of them, with nothing that is named like a secret."""
    inner = {key: schema}
    if schema.type == "array":
        inner = {key: schemas.item(schema)}
    elif schema.type == "object" and not schema.is_open:
        inner = schemas.shown(schema)
    return _SECRET.isdisjoint(naming.words(key)) and all(
        each.type in SINGLE
        and each.keywords.get("format") != "password"
        and _SECRET.isdisjoint(naming.words(name))
        for name, each in inner.items()
    )


def _leaves(request: Document) -> list[object]:
    tables = (request.get("query", {}), request.get("headers", {}))
    return [request["request"], *(value for each in tables for value in each.values())]


def takes_if_match(operation: Operation) -> str | None:
    """The name of the argument that would carry it."""
    headers = operation.named("header").items()
    return next((name for name, each in headers if each.key.lower() == "if-match"), None)
