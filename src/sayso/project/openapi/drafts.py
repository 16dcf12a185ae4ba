"""The tools that a document comes to, each with what was worked out for it."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from sayso.connectors.http import settings
from sayso.connectors.http.declare import toolset_of
from sayso.policy.check.names import is_a_yes
from sayso.project.files import validated
from sayso.project.openapi import layout, lists, money
from sayso.project.openapi.arguments import sentence
from sayso.project.openapi.document import Api, Odd, is_on, listed, table, words
from sayso.project.openapi.operations import METHODS, Operation
from sayso.project.openapi.readbacks import Readbacks
from sayso.project.openapi.records import Records, takes_if_match
from sayso.project.openapi.schemas import Schemas
from sayso.project.openapi.service import server_of
from sayso.values.documents import Document
from sayso.values.errors import ConfigError, InvalidInput, did_you_mean

Kind = Literal["read", "adds", "sets", "removes", "off", "blind", "left out"]

_ALLOWED = "It is the service's own field, by its OpenAPI document."


class Choices(BaseModel):
    """What the user asked for. It is kept, so that a newer document is read in the same way."""

    owner: str
    callers: list[str]
    only: list[str] = []
    tags: list[str] = []
    blind: list[str] = []
    prefix: str = ""
    money: list[str] = []  # names of values that the service takes in whole units
    cents: list[str] = []  # and of those that it takes in the smallest
    currency: str | None = None
    headers: list[str] = []  # those that the service's table sets, in lower case


@dataclass
class Draft:
    name: str
    request: str
    kind: Kind = "left out"
    said: list[str] = field(default_factory=list)
    table: Document = field(default_factory=dict)
    untyped_money: dict[str, str] = field(default_factory=dict)


class Drafts:
    def __init__(self, api: Api, service: str, choices: Choices) -> None:
        self._api, self._service, self._choices = api, service, choices
        self._schemas = Schemas(api)
        self._records = Records(service)
        self._unreadable: list[Draft] = []
        self._sound: set[str | None] = set()  # the records that have been tried
        self._amounts: set[str] = set()  # the names of the values that could be money
        every = list(self._operations())
        self._readbacks = Readbacks(every, self._records)
        self._names = _names(every, choices.prefix)
        self._chosen = [each for each in every if self._is_chosen(each)]
        self.all = [self._draft(each) for each in self._chosen]
        self.all += [] if choices.only or choices.tags else self._unreadable

    def _operations(self) -> Iterator[Operation]:
        headers = frozenset(self._choices.headers)
        for path, node in self._api.root["paths"].items():
            try:
                item = {} if path.startswith("x-") else self._api.follow(node, "it")
            except Odd as error:
                self._unreadable.append(Draft(path, path, said=[f"{error}."]))
                continue
            for method in (each for each in item if each in METHODS):
                if isinstance(item[method], dict):
                    where = (method.upper(), path, item[method], item)
                    yield Operation(self._api, self._schemas, *where, headers)
                else:
                    place = f"{method.upper()} {path}"
                    self._unreadable.append(Draft(place, place, said=["it must be a table."]))

    def _labels(self, operation: Operation) -> set[str]:
        return {self._names[operation], words(operation.given.get("operationId"))}

    def _is_chosen(self, operation: Operation) -> bool:
        only, tags = self._choices.only, self._choices.tags
        is_named = not self._labels(operation).isdisjoint(only)
        return is_named or not _tags(operation).isdisjoint(tags) or not (only or tags)

    def check_choices(self, choices: Choices) -> None:
        """A slip in a name must not leave its operation out in silence."""
        names = {label for each in self._names for label in self._labels(each)}
        for option, given, known, what in (
            ("--only", choices.only, names, "operation"),
            ("--blind", choices.blind, names, "operation"),
            ("--tag", choices.tags, {it for each in self._names for it in _tags(each)}, "tag"),
            ("--money", choices.money, self._amounts, "write with a value named"),
            ("--cents", choices.cents, self._amounts, "write with a value named"),
        ):
            if unknown := [each for each in given if each not in known]:
                hint = did_you_mean(unknown[0], known)
                raise InvalidInput(
                    f"the document has no {what} {unknown[0]!r}.{hint}", field=option
                )

    def _draft(self, operation: Operation) -> Draft:
        draft = Draft(self._names[operation], str(operation))
        try:
            own = server_of(operation.given) or server_of(operation.shared)
            if own and server_of(self._api.root) not in (None, own):
                raise Odd(f"it is served from another address, {own}")
            draft.table = operation.declared()
            work_out = self._read if operation.method == "GET" else self._write
            kind = work_out(operation, draft)
            self._try(draft, "reads" if kind == "read" else "writes")
        except Odd as error:
            return Draft(draft.name, draft.request, said=[f"{error}."])
        draft.kind = kind
        draft.said += operation.notes
        if is_on(operation.given.get("deprecated")):
            draft.said.append("It is deprecated.")
        return draft

    def _read(self, operation: Operation, draft: Draft) -> Kind:
        if not operation.answers_in_json:
            raise Odd("it does not answer in JSON")
        draft.table["one_page"] = True  # the caller asks for the next, as with the service itself
        return "read"

    def _write(self, operation: Operation, draft: Draft) -> Kind:
        worked, arguments = self._readbacks.work_out(operation), draft.table.get("arguments", {})
        draft.said, declared = worked.said, draft.table
        if worked.settings.get("enforces_version") and (carrier := takes_if_match(operation)):
            del arguments[carrier]
            header = operation.named("header")[carrier].key
            declared["headers"][header] = "{ctx.expected_version}"  # a field's value, as it came
            if self._records.tables[worked.settings["target"]]["version"] == "header:ETag":
                del declared["headers"][header]
        if doubtful := [name for name in arguments if is_a_yes(name)]:
            declared["allow"] = dict.fromkeys(doubtful, _ALLOWED)
            draft.said.append(
                f"The agent fills in {doubtful[0]}, so let no rule take it for a yes."
            )
        draft.table = {k: v for k, v in declared.items() if v or k == "json"} | worked.settings
        self._declare_money(draft)
        if worked.shape:
            return worked.shape
        if not self._labels(operation).isdisjoint(self._choices.blind):
            draft.table["guarantee"] = "blind"
            return "blind"
        draft.table["guarantee"] = "off"
        return "off"

    def _declare_money(self, draft: Draft) -> None:
        choices = self._choices
        self._amounts |= {name for *_, name in money.places(draft.table.get("arguments", {}))}
        has_amounts = money.declare(draft.table, choices.money, choices.cents, choices.currency)
        if has_amounts and "currency" not in draft.table:
            message = f"is needed, because {draft.name} takes no argument named currency."
            raise InvalidInput(message, field="--currency")
        draft.untyped_money = money.likely(draft.table)
        if names := " and ".join(draft.untyped_money):
            draft.said.append(f"No threshold or limit sees {names} without --money or --cents.")

    def _try(self, draft: Draft, section: str) -> None:
        """What the connector would refuse at start-up must not take the other tools with it."""
        target = draft.table.get("target")
        service: dict[str, Any] = {"url": "http://service.invalid", "owner": self._choices.owner}
        if target:  # its fields are slow to declare, so they are tried once
            fields: Document = {"fields": {}} if target in self._sound else {}
            service["records"] = {target: self._records.tables[target] | fields}
        try:
            toolset_of(
                self._service,
                validated(settings.Service, service | {section: {draft.name: draft.table}}),
            )
        except ConfigError as error:
            raise Odd(f"it cannot be declared: {str(error).rstrip('.')}") from None
        self._sound.add(target)

    @property
    def about_replies(self) -> Document:
        """The service's `message`, and its `errors` if a record's own field would pass for one."""
        usual = settings.Service.model_fields["errors"].default
        replies = (each.reply.properties for each in self._chosen if each.method == "GET")
        ordinary = {name for each in replies if lists.has_an_id(each) for name in each}
        errors = [each for each in usual if each not in ordinary]
        places = Counter(filter(None, map(lists.message_in, self._chosen)))
        found = {"message": places.most_common(1)[0][0]} if places else {}
        return found | ({"errors": errors} if errors != usual else {})

    def blocks(self) -> dict[str, str]:
        """The text of each record and tool, by its title."""
        path, blocks = ("http", self._service), {}
        for draft in self.all:
            if draft.kind == "left out":
                continue
            if (target := draft.table.get("target")) and f"record {target}" not in blocks:
                lines = layout.table((*path, "records", target), self._records.tables[target])
                blocks[f"record {target}"] = layout.block(f"record {target}", lines)
            policy: Document = {"callers": self._choices.callers}
            policy |= {} if draft.kind == "read" else {"reviewers": self._choices.owner}
            opt_in = ['To let it run all the same, and end unverified, set guarantee = "blind".']
            blocks[draft.name] = layout.block(
                draft.name,
                layout.comment(*draft.said, *opt_in * (draft.kind == "off")),
                layout.table(
                    (*path, "reads" if draft.kind == "read" else "writes", draft.name), draft.table
                ),
                [""],
                layout.table(("tools", draft.name), policy),
            )
        if left := [f"{it.request}: {it.said[0]}" for it in self.all if it.kind == "left out"]:
            blocks["left out"] = layout.block("left out", layout.comment(*left))
        return blocks

    @property
    def title(self) -> str:
        return sentence(table(self._api.root.get("info")).get("title"), 60) or "a document"


def _tags(operation: Operation) -> set[str]:
    return set(map(words, listed(operation.given.get("tags"))))


def _names(operations: list[Operation], prefix: str) -> dict[Operation, str]:
    """Its `operationId`, where that can be a tool's name. None depends on the document's order."""

    def by_path(operation: Operation) -> str:
        return re.sub(r"[^A-Za-z0-9]+", "_", str(operation)).strip("_").lower()

    given = {
        it: re.sub(r"[^A-Za-z0-9_-]+", "_", words(it.given.get("operationId"))) for it in operations
    }
    given = {it: name if name.strip("_") else by_path(it) for it, name in given.items()}
    names: dict[Operation, str] = {}
    uses = Counter([*given.values(), *["operation_status"] * (not prefix)])  # the gate has that one
    for each, name in given.items():
        name = prefix + (name if uses[name] == 1 else f"{name}_{by_path(each)}")
        names[each] = re.sub(r"^(?![A-Za-z_])", "_", name)
    uses = Counter(names.values())
    for each, name in names.items():
        if len(name) > 64 or uses[name] > 1:
            names[each] = f"{name[:57]}_{hashlib.sha256(str(each).encode()).hexdigest()[:6]}"
    return names
