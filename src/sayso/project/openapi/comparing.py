"""Which of a write's arguments the record shows afterwards, and in which fields."""

from sayso.project.openapi.lists import Found, like, plain, selector
from sayso.project.openapi.operations import Input, Operation
from sayso.project.openapi.schemas import SINGLE, Schema, Schemas
from sayso.values.documents import Document
from sayso.values.text import naming

_DEEPEST = 4
_MOST_MEMBERS = 400
# The service moves these itself, whatever it is sent.
_MOVED = {"version", "etag", "rev", "revision", "lockversion", "resourceversion", "synctoken"}
_MOVED |= {"updated", "updatedat", "modified", "modifiedat", "lastmodified", "rowversion"}
_MASKED = {"password", "secret", "passphrase"}
# With one of these parameters, a reply holds only the fields that were asked for.
_CHOOSERS = {"fields", "optfields", "select"}


def compared(
    write: Operation, read: Operation, found: Found, *, is_an_edit: bool = False
) -> Document:
    """The readback's settings that say so. `found` is the record in the reply of `read`."""
    inputs, fields = dict(write.sent), found.fields
    if not read.is_described:
        fields = {each.key: each.schema for each in inputs.values()}
    of_the_read = {each.key for each in read.parameters}
    for name, each in write.named("query").items() if is_an_edit else ():
        # Some services take the new values in the query.
        if each.key not in of_the_read and (not write.sent or like(each.key, fields)):
            inputs[name] = each
    confirms, values, unseen = [], {}, []
    for name, each in inputs.items():
        key = like(each.key, fields) if each.place != "whole" else None
        if key:
            hidden = _Walk(write.schemas).hidden(each.schema, fields[key], (name,))
        elif _is_the_record(each, found, len(inputs)):
            hidden = _Walk(write.schemas).members(each.schema, fields, (name,))
        else:
            hidden = [name]
        unseen += hidden
        if hidden != [name]:
            confirms.append(name)
            if (place := selector(key) if key else ".") != name:
                values[name] = place
    omits = not read.is_described or not _CHOOSERS.isdisjoint(map(plain, of_the_read))
    more = {"values": values, "unseen": unseen, "omits": omits}
    return {"confirms": confirms} | {key: each for key, each in more.items() if each}


def _is_the_record(each: Input, found: Found, count: int) -> bool:
    """As with a body of `{"data": {...}}`."""
    is_wrapper = count == 1 or (each.key,) == found.steps
    return is_wrapper and not found.fields.keys().isdisjoint(each.schema.properties)


class _Walk:
    """Through one argument. Schemas that refer to each other could keep it going for long."""

    def __init__(self, schemas: Schemas) -> None:
        self._schemas, self._room = schemas, _MOST_MEMBERS

    def hidden(self, sent: Schema, shown: Schema, place: tuple[str, ...]) -> list[str]:
        """What of a value its field does not show: the whole of it, or some of its members."""
        for _ in range(_DEEPEST):
            if sent.type == shown.type == "array" and not sent.has("writeOnly"):
                sent, shown = self._schemas.item(sent), self._schemas.item(shown)
        is_masked = not _MASKED.isdisjoint(naming.words(place[-1])[-1:])
        if is_masked or plain(place[-1]) in _MOVED or not _is_alike(sent, shown):
            return [".".join(place)]
        return self.members(sent, self._schemas.shown(shown), place)

    def members(self, sent: Schema, fields: dict[str, Schema], place: tuple[str, ...]) -> list[str]:
        members = self._schemas.properties(sent, "readOnly")
        if not members or len(place) > _DEEPEST or len(members) > self._room:
            return []
        self._room -= len(members)
        hidden = []
        for name, each in members.items():
            if name in fields or not fields:  # an object that names no members may hold any
                hidden += self.hidden(each, fields.get(name, Schema()), (*place, name))
            else:
                hidden.append(".".join((*place, name)))
        is_all = hidden == [".".join((*place, name)) for name in members]
        return [".".join(place)] if is_all else hidden


def _is_alike(sent: Schema, shown: Schema) -> bool:
    """A service may take an id and show the whole record, or take a password and show stars."""
    if sent.has("writeOnly") or "password" in (it.keywords.get("format") for it in (sent, shown)):
        return False
    if sent.type in SINGLE and shown.type in SINGLE:
        return (sent.type == "boolean") == (shown.type == "boolean")
    return sent.type == shown.type or not (sent.type and shown.type)
