"""The model of a review: all that a person is shown about one operation before deciding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from sayso.kernel.lifecycle import State
from sayso.kernel.model.proposals import readable
from sayso.presentation import record_news, vocabulary
from sayso.presentation.origins import doubt, explained
from sayso.presentation.release import Release, release_in
from sayso.presentation.rules import RulesChange, change_in
from sayso.presentation.spans import (
    Line,
    Span,
    line,
    named,
    plain,
    unusual_characters,
    value,
    words,
)
from sayso.values import amounts, provenance
from sayso.values.money import Money
from sayso.values.reasons import CALLER
from sayso.values.text import faults
from sayso.values.text.sentences import label
from sayso.wire.replies import Operation, Origin, Review, Run, Stage

_LONG = 1_000  # characters: more than fits a phone's screen
_MANY_LINES = 15
_IN_PROSE = ("label", "link", "sensitive")


class Argument(NamedTuple):
    name: str
    line: Line
    rows: list[Span]  # a list that holds amounts, item by item, for a surface that has room
    origins: list[Line]  # each with a warning if the value should be checked


class Field(NamedTuple):
    """One field of the record."""

    name: str
    before: Span
    after: Span | None  # only where the tool expects it to change
    warning: str | None
    is_trusted: bool
    is_outsiders_text: bool  # not trusted, and not empty either


@dataclass(frozen=True)
class Sheet:
    review: Review

    @property
    def op(self) -> Operation:
        return self.review.operation

    @property
    def sentence(self) -> list[Span]:
        return vocabulary.sentence(self.op, self.review.sentence)

    @property
    def why(self) -> list[Span]:
        """Why it stands where it does."""
        if self.op.undone_by:
            return [words("It was made, and then undone.")]
        if (reason := self.op.reason) is None:
            return [words(self.op.summary)]
        if reason.code == "in_line":
            return [words("It is sent when its turn in its plan comes.")]
        message = reason.message
        cause, _, _ = message.rpartition(" Approval is needed: ")
        if cause and self.awaited:
            message = f"{cause} It needs approval from {self.awaited}."
        return vocabulary.reason(message, self.review.origins, reason.code, self._currencies)

    @property
    def names(self) -> set[str]:
        """Of the people and agents whom the gate's own sentences about it may mention."""
        actors = (each.actor for each in self.review.history if each.actor)
        return {self.op.caller, self.op.initiator, *actors}

    @property
    def awaited(self) -> str:
        """Whose approval is missing."""
        left = [each.open_seats for each in self.review.stages] or [self.review.open_seats]
        return ", then ".join(vocabulary.seats(it, self.op.initiator) for it in left if it)

    @property
    def next_step_for_staff(self) -> str | None:
        """A step for the agent is left out, unless it means that staff should not act yet."""
        op, why = self.op, self.op.reason
        if why is None or op.state is State.PENDING or op.undone_by:
            return None
        concerns_staff = why.responsible != CALLER or why.retry or vocabulary.may_have_been_made(op)
        return self.next_step if concerns_staff or self.next_step != why.next_step else None

    @property
    def next_step(self) -> str | None:
        """As things stand now, where the gate has worked that out for this reader."""
        if advice := self.review.advice:
            return advice.text
        return self.op.reason.next_step if self.op.reason else None

    @property
    def news(self) -> record_news.RecordNews | None:
        return record_news.of(self.op, self.review.record_now)

    @property
    def is_outdated(self) -> bool:
        """Its record has changed, so an approval could only end in a refusal."""
        return bool(self.review.record_now and self.review.record_now.is_outdated)

    @cached_property
    def money(self) -> Money:
        return Money(self.review.tool.arguments if self.review.tool else {})

    @property
    def _currencies(self) -> dict[str, str | None]:
        return dict.fromkeys(self.money.holders, self.op.currency)

    @cached_property
    def arguments(self) -> list[Argument]:
        """Every argument in full, in the order in which the tool declares them."""
        given, currency, tool = self.op.arguments, self.op.currency, self.review.tool
        declared = tool.arguments.get("properties", {}) if tool else {}
        priced, found = self.money.found(given), []
        for name in (each for each in {**declared, **given} if each in given):
            it = given[name]
            whole = value(it, (name,), priced, currency)
            items = it if isinstance(it, list) and name in self.money.nested else []
            origins = [each for each in self.review.origins if each.argument == name]
            carries_authority = any(each.authority not in _IN_PROSE for each in origins)
            warning = unusual_characters(it, carries_authority=carries_authority)
            found.append(
                Argument(
                    name,
                    line(label(name), whole, warning=warning),
                    [value(each, (name, n), priced, currency) for n, each in enumerate(items)],
                    [self._origin(each) for each in origins if self._says_something(each)],
                )
            )
        return found

    @property
    def rules_change(self) -> RulesChange | None:
        return change_in(self.op)

    @cached_property
    def release(self) -> Release | None:
        return release_in(self.op)

    @property
    def origins(self) -> list[Line]:
        """Where each value that carries authority came from."""
        return [self._origin(each) for each in self.review.origins if self._says_something(each)]

    def _origin(self, it: Origin) -> Line:
        is_doubtful = it.source in ("untrusted", "unknown") or it.authority == "sensitive"
        warning = "Check this value before you approve." if is_doubtful else None
        said = explained(it, self._currencies.get(it.argument))
        return line(f"{label(it.argument)} came from", *said, warning=warning)

    def _says_something(self, origin: Origin) -> bool:
        """Outside a task there are no instructions, so it is usual for a value to be in none."""
        return bool(self.op.run) or origin.source != "unknown" or origin.authority == "sensitive"

    @property
    def why_no_arguments(self) -> str:
        if erased_at := self.op.erased_at:
            return (
                f"Its details were erased {vocabulary.when(erased_at)}, when their retention ended."
                " Who did what, and when, remains."
            )
        if self.review.build is not None:
            return "This action takes no details."
        return "The stored request has been altered, so it is not shown. It will not be sent."

    @cached_property
    def total(self) -> str | None:
        """What rules and limits count, where that is not simply the call's one amount."""
        op = self.op
        counted = self.money.total(op.arguments) if self.money.is_itemised else None
        return amounts.rounded_up(counted, op.currency) if counted and op.currency else None

    @property
    def in_all(self) -> list[Line]:
        """The line that follows the arguments, if there is such a total."""
        said = self.total and amounts.shown(self.total, self.op.currency)
        return [line("Counts as", f"{said} in all. Rules and limits go by this sum.")] * bool(said)

    @cached_property
    def fields(self) -> list[Field]:
        """The record as it was read for the proposal."""
        record, preview = self.review.record, self.review.preview or {}
        if record is None:
            return []
        found = []
        for name, before in record.fields.items():
            both, is_trusted = [before, preview.get(name)], name in record.trusted
            currency = record.currencies.get(name)
            after = _field_value(preview[name], currency) if name in preview else None
            is_text = not is_trusted and any(each not in (None, "") for each in both)
            warning = unusual_characters(both)
            shown = _field_value(before, currency)
            found.append(Field(name, shown, after, warning, is_trusted, is_text))
        return found

    @property
    def record_note(self) -> str | None:
        """What the record and its preview leave unsaid. None if a record does not come into it."""
        review = self.review
        if not review.tool or review.tool.kind != "write" or self.op.erased_at:
            return None
        if review.preview:
            note = "The new values are what the action expects, not proof."
        elif review.preview is not None:
            note = "The action expects none of these fields to change."
        elif writes := ", ".join(review.writes or ()):
            note = f"There is no preview of the result. The action says that it changes: {writes}."
        else:
            note = (
                "There is no preview of the result, and the action does not say which fields it"
                " changes."
            )
        if review.record:
            return note
        if self.op.target:
            return f"The record was not read, or is not yours to see. {note}"
        return f"This action names no record, so the gate has checked it against none. {note}"

    @property
    def may_exist_already(self) -> bool:
        """After a restore: the source shows this same change, or could not be read."""
        seen = self.review.existing
        return bool(seen and (not seen.readable or any(each.same for each in seen.effects)))

    @property
    def context(self) -> list[Line]:
        """Who had a hand in it, and what the receiver promises."""
        return [*_people(self.review), *_promises(self.review)]

    @property
    def details(self) -> list[Line]:
        """Technical details, for whoever looks into the tool or the record."""
        op, tool = self.op, self.review.tool
        about = [op.tool]
        if tool:
            about = [f"{op.tool}:", *tool.description.split(), f"Its owner is {tool.owner}."]
            about += [f"Its receiver is {tool.guarantee}." if tool.guarantee else "It is a read."]
        lines = [line("Tool", " ".join(about)), line("Tenant", op.tenant)]
        if technical := self._technical:
            lines.append(line("Error", technical))
        if rules := [each.approver for each in self.review.approvals if each.kind == "rule"]:
            lines.append(line("Rules that waived review", ", ".join(rules)))
        if op.run:
            lines.append(line("Run", op.run))
        if not (op.erased_at or op.is_change):
            lines += [
                line("Target", readable(op.target) or "None."),
                line("Version", *_version(self.review)),
            ]
        return lines

    @property
    def _technical(self) -> str:
        found = [self.op.reason.technical if self.op.reason else None]
        found += [faults.apart(each.detail or "")[1] for each in self.review.observations]
        return "; ".join(dict.fromkeys(filter(None, found)))

    @property
    def cautions(self) -> list[str]:
        """Said again where the person decides, which they can reach without reading the cause."""
        seen = self.review.existing
        found = [seen.summary] if seen and self.may_exist_already else []
        for each in () if self.release else self.arguments:  # a release has a layout of its own
            text = plain(each.line.spans)
            if len(text) > _LONG or text.count("\\n") > _MANY_LINES:
                found.append(f"{label(each.name)} is long. Read it to the end.")
            if each.line.warning:
                found.append(f"{label(each.name)} has unusual characters.")
        for origin in self.review.origins:
            if origin.authority == "sensitive":
                found.append(f"{label(origin.argument)} may hold sensitive information.")
            elif origin.source == "untrusted":
                stored = provenance.Origin(**origin.model_dump())
                found.append(f"{label(origin.argument)} {doubt(stored)}.")
        run = self.review.run
        if run and any(each.added_at > self.op.created_at for each in run.messages):
            found.append(f"Read what {run.initiator} said after this was proposed.")
        return list(dict.fromkeys(found))


def _field_value(it: Any, currency: str | None) -> Span:
    if isinstance(it, bool):
        return words("Yes" if it else "No")
    return words("Not set") if it is None else value(it, (), [()] if currency else [], currency)


def askers(op: Operation, run: Run | None) -> Iterator[Line]:
    chain = f", handed down by {', then '.join(run.delegators)}" if run and run.delegators else ""
    yield line("Asked by", named(vocabulary.parties(op) + chain))
    if run:
        request = value(run.request) if run.request else "No request was recorded."
        yield line(f"What {run.initiator} asked for", request)
        for each in run.messages:
            is_later = each.added_at > op.created_at
            title = "said after this was proposed" if is_later else "said next"
            yield line(f"What {run.initiator} {title}", value(each.text))


def _people(review: Review) -> Iterator[Line]:
    op = review.operation
    yield from askers(op, review.run)
    if review.editors:
        yield line(
            "Edited by", named(", ".join(dict.fromkeys(review.editors))), original=op.supersedes
        )
    elif op.supersedes:
        yield line("Put back", "An edit of it was withdrawn", original=op.supersedes)
    given = [
        vocabulary.approver(it.approver, it.on_behalf_of)
        for it in review.approvals
        if (it.kind, it.digest) == ("person", op.digest)
    ]
    if len(review.stages) > 1 or any(each.escalates_to for each in review.stages):
        yield from stages(review.stages, op.initiator)
    elif given:
        title = "Approved earlier by" if op.state is State.PENDING else "Approved by"
        yield line(title, named(", ".join(dict.fromkeys(given))))
    if review.decides_for:
        yield line("You decide", f"As the deputy of {review.decides_for}")
    if op.undoes:
        yield line("An undo", "It reverses an earlier change", original=op.undoes)
    if op.repeat_of:
        yield line("A deliberate repeat", "It was asked for again", original=op.repeat_of)


def stages(order: Sequence[Stage], initiator: str) -> Iterator[Line]:
    for number, stage in enumerate(order, start=1):
        names = [vocabulary.approver(it.approver, it.on_behalf_of) for it in stage.approvals]
        said = [f"Approved by {' and '.join(names)}."] if names else []
        who, others = vocabulary.seats(stage.open_seats, initiator), " or ".join(stage.escalates_to)
        if stage.state == "asked":
            said.append(f"Waiting for {who}.")
        elif stage.state == "later":
            said.append(f"Then it goes to {who}.")
        if stage.escalates_at:
            said.append(f"From {vocabulary.when(stage.escalates_at)}, {others} may decide too.")
        title = f"Stage {number} of {len(order)}" if len(order) > 1 else "Approval"
        yield line(title, named(" ".join(said)))


def _promises(review: Review) -> Iterator[Line]:
    tool = review.tool
    if review.operation.is_change:
        return
    if tool is None:
        yield line("The action", "The gate no longer has it.")
        return
    if tool.guarantee:
        promise = vocabulary.GUARANTEES[tool.guarantee]
        if review.expected_version is not None and tool.enforces_version:
            promise += " If the record changes first, it is not made."
        elif review.expected_version is not None:
            promise += " The gate checks the record just before it sends."
        yield line("Guarantee", promise)
    if review.build and review.build != tool.build:
        yield line("The action", "It has changed since this was proposed.")
    elif tool.drill == "not_drilled":
        yield line("The action", "Its owner accepted it without a drill, which would test it.")


def _version(review: Review) -> list[str | Span]:
    if review.expected_version is not None:
        is_enforced = review.tool and review.tool.enforces_version
        how = "and the receiver enforces it" if is_enforced else "but the receiver does not"
        return [value(review.expected_version), f". The gate checks it before sending, {how}."]
    if not review.operation.target:
        return ["None. A change in the source system would not be noticed before sending."]
    if review.record is None:
        return ["Not shown."]
    return ["None. Only a change to a trusted field would be noticed before sending."]
