"""From the shape of the API, what each write acts on and what shows that it was made.

A create is done when the item that its reply names is new and has the given values. If the reply is
lost, that item is looked for in the collection's list. An update is done when the record has the
given values, and a delete when the record is gone or has gained a mark such as `deleted_at`. Any
other write gets no readback.

A write's target is the record at its own address, or else the one just above it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from sayso.project.openapi import lists
from sayso.project.openapi.comparing import compared
from sayso.project.openapi.document import Odd
from sayso.project.openapi.lists import plain, selector
from sayso.project.openapi.operations import Operation
from sayso.project.openapi.records import Records, request_for, takes_if_match
from sayso.project.openapi.schemas import SINGLE, Schema
from sayso.values.documents import Document
from sayso.values.text.sentences import some

Shape = Literal["adds", "sets", "removes"]

_GONE = {"deleted", "removed", "trashed", "archived", "destroyed", "discarded", "deactivated"}
_GONE |= {"canceled", "cancelled", "voided", "void", "revoked", "closed", "disabled", "inactive"}
_GONE |= {"terminated"}
_USUAL_MARKS = dict.fromkeys(("deleted", "archived"), Schema("boolean"))
_USUAL_MARKS |= dict.fromkeys(("deleted_at", "status"), Schema("string"))
# With more kinds of record under it, a record is an account or a project. As the target of every
# write there, it would make each wait for the one before.
_MOST_CHILDREN = 8


@dataclass
class Worked:
    """What was worked out for one write: settings for its table, and sentences that say so."""

    shape: Shape | None = None
    settings: Document = field(default_factory=dict)
    said: list[str] = field(default_factory=list)


class Readbacks:
    def __init__(self, operations: Sequence[Operation], records: Records) -> None:
        self._records = records
        self._at: dict[tuple[str, tuple[str, ...]], Operation] = {}
        self._children: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for each in sorted(operations, key=lambda each: "#" in each.path):
            self._at.setdefault((each.method, each.steps), each)
            for length in range(len(each.steps)):
                self._children[each.steps[:length]].add(each.steps[length])

    def work_out(self, write: Operation) -> Worked:
        try:
            if write.method == "DELETE":
                worked = self._removal(write)
            elif write.method == "POST" and not self._is_an_edit(write):
                worked = self._addition(write)
            else:
                worked = self._edit(write, self._record_at(write.steps, write))
        except Odd as error:
            worked = Worked(said=[f"No readback, because {error}."])
        if worked.shape:  # for `sayso check`: it relies on no field that another tool can write
            worked.settings["readback"]["reads"] = []
        with suppress(Odd):  # then it has no target, and that is said
            self._add_target(write, worked)
        if "target" not in worked.settings:
            worked.said.append("No target.")
        if worked.shape == "adds" or "target" not in worked.settings:
            # For `sayso check`: its address stands for the table that it writes.
            address = "/" + "/".join(write.steps).replace("{}", "*").replace(".", "_")
            worked.settings["writes"] = [address, *filter(None, [worked.settings.get("target")])]
        return worked

    def _record_at(self, steps: tuple[str, ...], edit: Operation | None = None) -> Operation:
        if not (read := self._at.get(("GET", steps))):
            raise Odd("no GET reads what it changes")
        if not read.answers_in_json:
            raise Odd(f"{read} does not answer in JSON")
        # A record of settings may hold one list, and an edit then sends its fields.
        is_edited = edit and any(it.key in read.reply.properties for it in edit.sent.values())
        if lists.list_in(read) and not is_edited:
            raise Odd(f"{read} gives a list, and not one record")
        return read

    def _is_an_edit(self, post: Operation) -> bool:
        with suppress(Odd):
            read = self._record_at(post.steps)
            has_items = "{}" in self._children[post.steps]
            return post.steps[-1] == "{}" or (read.is_described and not has_items)
        return False

    def _add_target(self, write: Operation, worked: Worked) -> None:
        steps = write.steps
        is_its_own = worked.shape in ("sets", "removes") or steps[-1] == "{}"
        if not (is_its_own and ("GET", steps) in self._at):
            steps = steps[:-1]
            if steps[-1:] != ("{}",) or len(self._children[steps]) > _MOST_CHILDREN:
                return
        read = self._record_at(steps, write if write.method != "POST" else None)
        carrier = steps == write.steps and takes_if_match(write)
        if steps == write.steps and "201" in write.statuses and not carrier:
            return  # it may create the record, and a call whose target is missing is refused
        writes = (self._at.get((each, steps)) for each in ("PUT", "PATCH", "POST", "DELETE"))
        name = self._records.name_for(read, write, [each for each in writes if each])
        worked.settings["target"], version = name, self._records.tables[name].get("version")
        if version and carrier:
            worked.settings["enforces_version"] = True
            worked.said.append(f"Target: {read}. Its version, {version}, is sent as If-Match.")
        elif version:
            worked.said.append(f"Target: {read}. Its version, {version}, is checked first.")
        else:
            worked.said.append(f"Target: {read}. It has no version, so a change to it goes unseen.")

    # The three shapes.

    def _removal(self, write: Operation) -> Worked:
        read = self._record_at(write.steps)
        if write.steps[-1] != "{}" and "404" not in read.statuses:
            raise Odd(f"{read} is not said to answer 404, so it may outlast the DELETE")
        if narrowing := [name for name, it in write.sent.items() if it.schema.type == "array"]:
            raise Odd(f"it may remove only what {narrowing[0]} lists")
        found = lists.record_in(read)
        readback = request_for(read, write) | {"item": selector(*found.steps)}
        said = f"Done when {read} answers 404 or 410"
        if marks := dict(_marks(found.fields if read.is_described else _USUAL_MARKS)):
            readback["marks"] = marks
            said += f", or shows a change to {' or '.join(marks)} that marks it as gone"
        return Worked("removes", {"removes": True, "readback": readback}, [f"{said}."])

    def _edit(self, write: Operation, read: Operation, *key: str) -> Worked:
        """`key` is the argument that names the record, where the path does not."""
        found = lists.record_in(read)
        shown = compared(write, read, found, is_an_edit=True)
        if not shown["confirms"]:
            raise Odd(f"{read} is not said to show anything that it sends")
        readback = request_for(read, write, *key) | {"item": selector(*found.steps)} | shown
        said = [f"Done when {read} shows the values that were given.", *_assumed(read)]
        if unseen := shown.get("unseen"):
            ending = "A call that changes nothing else ends unverified."
            said.append(f"Not checked: {some(unseen)}. {ending}")
        if write.method == "PUT":
            said.append("A PUT may clear what a call leaves out, and that is not checked.")
        return Worked("sets", {"readback": readback}, said)

    def _addition(self, write: Operation) -> Worked:
        read, listing = self._item_of(write), self._list_of(write)
        readback: Document = {}
        if listing:
            with suppress(Odd):
                readback = _listed(write, listing, read)
        result = _id_in_reply(write, read) if read and not _answers_with_a_job(write) else {}
        if read and not readback and (own := _chosen_id(write, read)):
            worked = self._edit(write, read, own)
            worked.said.insert(1, f"The caller names the new record, in {own}.")
            return worked
        if read and (result or readback):
            found = lists.record_in(read)
            readback["by_id"] = request_for(read, write, "ctx.item_id")
            readback |= {"item": selector(*found.steps)} | compared(write, read, found)
            where = "its reply" if result else listing
            said = [f"Done when {read} shows the new item that {where} names.", *_assumed(read)]
        elif readback and listing and (items := lists.list_in(listing)):
            readback |= {"only_given": True} | compared(write, listing, items)
            if not readback["confirms"]:
                raise Odd(f"{listing} is not said to show anything that it sends")
            said = [f"Done when {listing} shows one new item with the values that were given."]
        elif read:
            raise Odd(f"neither its reply nor a list gives the {read.keys[-1]} for {read}")
        else:
            raise Odd("no GET shows what it makes")
        if result and "request" in readback:
            said.append(f"If the reply is lost, it is looked for in {listing}.")
        elif result:
            said.append("No list was found, so if the reply is lost, a person must look.")
        if unseen := readback.get("unseen"):
            said.append(f"Not checked: {some(unseen)}.")
        return Worked("adds", ({"result": result} if result else {}) | {"readback": readback}, said)

    def _item_of(self, post: Operation) -> Operation | None:
        """For `POST /orders/{id}/refunds`, the GET beneath it, or else `GET /refunds/{id}`."""
        with suppress(Odd):
            read = self._record_at((*post.steps, "{}"))
            request_for(read, post, "id")
            return read
        for length in range(len(post.steps) - 1):
            with suppress(Odd):
                read = self._record_at((*post.steps[:length], post.steps[-1], "{}"))
                request_for(read, post, "id")
                made = lists.record_in(post).fields.keys()
                if made and made == lists.record_in(read).fields.keys():
                    return read
        return None

    def _list_of(self, post: Operation) -> Operation | None:
        read = self._at.get(("GET", post.steps))
        if read and (lists.list_in(read) or (read.answers_in_json and not read.is_described)):
            return read
        # Some services list only by POST. That is taken for a read only under these names.
        for name in ("filter", "search"):
            read = self._at.get(("POST", (*post.steps, name)))
            with suppress(Odd):
                is_a_list = read and "200" in read.statuses and lists.list_in(read)
                if read and is_a_list and not any(it.is_required for it in read.sent.values()):
                    return read
        return None


def _answers_with_a_job(write: Operation) -> bool:
    """Its only yes is a 202, which does not repeat what was sent."""
    is_queued = [it for it in write.statuses if it.startswith("2")] == ["202"]
    fields = lists.record_in(write).fields
    return is_queued and not any(lists.like(it.key, fields) for it in write.sent.values())


def _id_in_reply(write: Operation, read: Operation) -> Document:
    """The write's `result`, by which the gate knows the new item."""
    reply, key = lists.record_in(write), read.keys[-1]
    if own := lists.id_field(key, lists.noun(write), reply.fields):
        return {"id": selector(*reply.steps, own)}
    if write.answers_with("Location"):
        return {"location": "header:Location"}
    if write.is_described or not (own := _own_id(write, read)):
        return {}
    return {"id": selector(own), "location": "header:Location"}


def _own_id(write: Operation, read: Operation) -> str | None:
    """The field that holds a record's id, for a reply that the document does not describe."""
    fields = lists.record_in(read).fields or {"id": Schema()}
    return lists.id_field(read.keys[-1], lists.noun(write), fields)


def _chosen_id(write: Operation, read: Operation) -> str | None:
    """The argument by which the caller names the new record, if there is one."""
    required = {it.key: name for name, it in write.sent.items() if it.is_required}
    fields = {key: write.sent[name].schema for key, name in required.items()}
    own = lists.id_field(read.keys[-1], lists.noun(write), fields)
    if not (own and fields[own].type) or fields[own].nullable:
        return None
    place = next(it for it in read.parameters if (it.place, it.key) == ("path", read.keys[-1]))
    return required[own] if place.schema.type in ("string", fields[own].type) else None


def _listed(write: Operation, listing: Operation, read: Operation | None) -> Document:
    items = lists.list_in(listing)
    if items:
        own = lists.id_field(read.keys[-1] if read else "id", lists.noun(write), items.fields)
    else:
        own = _own_id(write, read) if read else None
    if not own and (read or not items):
        raise Odd("its items have no id")
    settings, paging = request_for(listing, write), lists.paging(listing, own)
    settings |= paging | {"query": paging["query"] | settings.get("query", {})}
    settings |= {"items": selector(*(items.steps if items else ())), "id": own and selector(own)}
    body: Document = {"json": {}} if listing.method == "POST" else {}
    return {name: value for name, value in settings.items() if value} | body


def _assumed(read: Operation) -> list[str]:
    if read.is_described:
        return []
    return [
        "The document does not describe that reply, so its fields are assumed to be those sent."
    ]


def _marks(fields: dict[str, Schema]) -> Iterator[tuple[str, object]]:
    """The fields by which a record that stays says that it is deleted, with their values then."""
    for name, schema in fields.items():
        word = plain(name).removeprefix("is")
        if schema.type == "boolean" and word in (*_GONE, "active", "enabled"):
            yield selector(name), [word in _GONE]
        elif word.removesuffix("at").removesuffix("on") in _GONE and schema.type in SINGLE:
            yield selector(name), "set"
        elif word.endswith(("status", "state")) and schema.type == "string":
            possible = schema.choices or ["deleted", "archived", "canceled", "cancelled"]
            if gone := [it for it in possible if isinstance(it, str) and it.lower() in _GONE]:
                yield selector(name), gone
