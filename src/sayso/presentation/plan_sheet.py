"""The model of a plan's review: all that a person is shown before deciding, and afterwards."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sayso.kernel.lifecycle import UNSENT, State
from sayso.kernel.planning import endings
from sayso.presentation import record_news, sheet, vocabulary
from sayso.presentation.sheet import Argument, Field, Sheet
from sayso.presentation.spans import Line, Span, line, value, words
from sayso.values.money import Money
from sayso.values.text.sentences import label
from sayso.wire.replies import Flag, Operation, Plan, PlanReview, Review, StepReview, Tool

_MOST_CAUSES = 8
_ON_FAILURE = {
    "stop": "The plan stops there. What was made before it stays made.",
    "continue": "The plan goes on with the next step.",
    "undo": "The plan stops, and undoes what it has made, the last step first.",
}
_ON_PURPOSE = ("rejected", "superseded", "cancelled", "plan_stopped", "plan_refused")
_POSITION = re.compile(r"^(Step [0-9]+|An undo): ")


@dataclass(frozen=True)
class StepSheet(Sheet):
    """One step, with all that the sheet of a single operation has."""

    step: StepReview
    may_be_undone: bool  # its plan undoes itself after a failure
    money_of_its_tool: Money  # worked out once for the plan

    @cached_property
    def money(self) -> Money:
        return self.money_of_its_tool

    @property
    def position(self) -> int:
        return self.op.position or 0

    @property
    def is_unsent(self) -> bool:
        return self.op.state in UNSENT

    @property
    def is_left_out(self) -> bool:
        return bool(self.op.reason and self.op.reason.code in ("rejected", "superseded"))

    @property
    def is_in_trouble(self) -> bool:
        """It has stopped short for a cause of its own, and not with its plan or on request."""
        op = self.op
        is_usual = op.state in (State.PENDING, State.READY, State.RUNNING, State.RESOLVED)
        if is_usual or op.undone_by or vocabulary.is_settling(op) or vocabulary.is_scheduled(op):
            return False
        return op.reason is not None and op.reason.code not in (*_ON_PURPOSE, "no_readback")

    @property
    def news(self) -> record_news.RecordNews | None:
        """That a record could not be checked is said once, for the whole plan."""
        check = self.step.record_now
        return super().news if check and check.status != "unchecked" else None

    @property
    def why(self) -> list[Span]:
        """Its reason quotes origins as they are stored, and its review has only shortened ones."""
        return Sheet(self.review.model_copy(update={"origins": self.step.origins})).why

    @property
    def flags(self) -> list[Flag]:
        return self.step.flags

    @property
    def is_serious(self) -> bool:
        return any(each.is_serious for each in self.flags)

    @property
    def unsaid(self) -> list[Argument]:
        """The arguments that its sentence does not show in full."""
        said = vocabulary.said_in_full(self.op, self.review.sentence)
        return [each for each in self.arguments if each.name not in said or each.rows]

    @property
    def flagged_origins(self) -> list[Line]:
        """Where the values that make it unusual came from, in the order of its flags."""
        origins = {each.name: each.origins for each in self.arguments}
        names = dict.fromkeys(each.argument for each in self.flags if each.argument)
        return [it for name in names for it in origins.get(name, ())]

    def rows(self, argument: Argument) -> list[list[Span]]:
        """Its value, with a row of words for each line item."""
        if not argument.rows:
            return [argument.line.spans]
        priced, rows = self.money.found(self.op.arguments), []
        for index, item in enumerate(self.op.arguments[argument.name]):
            # A key that an agent made up must not pass for our words.
            if item and isinstance(item, dict) and item.keys() <= self.field_names:
                path, currency = (argument.name, index), self.op.currency
                shown = [
                    (key, value(it, (*path, key), priced, currency)) for key, it in item.items()
                ]
                rows.append(vocabulary.named(shown))
            else:
                rows.append([argument.rows[index]])
        return rows

    @cached_property
    def field_names(self) -> set[str]:
        """Those of the models among its tool's arguments."""
        models = self.review.tool.arguments.get("$defs", {}) if self.review.tool else {}
        return {name for each in models.values() for name in each.get("properties", ())}

    @property
    def takes_effect(self) -> bool:
        """It was made, or still may be."""
        return self.op.state not in (State.REFUSED, State.FAILED) and not self.op.undone_by

    @property
    def changes(self) -> list[Field]:
        return [each for each in self.fields if each.after] if self.takes_effect else []

    @property
    def chain_note(self) -> str | None:
        if self.step.follows is None or not self.is_unsent:
            return None
        return f"Step {self.step.follows} changes the same record first."

    @property
    def undo(self) -> Line | None:
        if not (self.may_be_undone and self.takes_effect):
            return None
        if (call := self.step.undo) is None:
            return line("Undo", "None. Once it is made, it stays made.")
        return line("Undo", *vocabulary.call(call))


@dataclass(frozen=True)
class PlanSheet:
    review: PlanReview

    @property
    def plan(self) -> Plan:
        return self.review.plan

    @cached_property
    def steps(self) -> list[StepSheet]:
        """Those that were proposed, in their order."""
        return self._sheets(self.plan.steps, may_be_undone=self.plan.on_failure == "undo")

    @cached_property
    def undos(self) -> list[StepSheet]:
        """Those that the plan added after a failure."""
        return self._sheets(self.plan.undos, may_be_undone=False)

    def _sheets(self, operations: list[Operation], *, may_be_undone: bool) -> list[StepSheet]:
        steps = {each.id: each for each in self.review.steps}
        tools = {each.name: each for each in self.review.tools}
        monies = {name: Money(each.arguments) for name, each in tools.items()}
        return [
            StepSheet(
                _as_review(op, steps[op.id], tools.get(op.tool)),
                steps[op.id],
                may_be_undone,
                monies.get(op.tool) or Money({}),
            )
            for op in operations
        ]

    @cached_property
    def first(self) -> list[StepSheet]:
        """What to read before the rest: unsent steps that are unusual, and any in trouble."""
        found = [
            it for it in self.steps if it.is_in_trouble or it.news or (it.flags and it.is_unsent)
        ]
        return sorted(
            found,
            key=lambda it: (
                not (it.is_in_trouble or it.is_outdated),
                not it.is_serious,
                -len(it.flags),
            ),
        )

    @cached_property
    def rest(self) -> list[StepSheet]:
        shown = {each.op.id for each in self.first}
        return [each for each in self.steps if each.op.id not in shown]

    @property
    def unusual(self) -> list[StepSheet]:
        return [each for each in self.first if each.flags and each.is_unsent]

    @property
    def news(self) -> str:
        return record_news.of_steps([(it.op, it.step.record_now) for it in self.steps])

    @property
    def heading(self) -> str:
        """In the gate's words, unlike the title."""
        counts = Counter(op.tool for op in self.plan.steps)
        return vocabulary.plan_of(counts, was_gathered=self.review.was_gathered)

    @property
    def title(self) -> Line | None:
        if self.review.was_gathered:
            return None
        return line(
            f"In {self.plan.caller}'s own words, which nobody has checked", value(self.plan.title)
        )

    @property
    def standing(self) -> str:
        return vocabulary.plan_standing(self.plan)

    @property
    def account(self) -> str:
        return account_of(self.plan)

    @property
    def why(self) -> list[Span]:
        """Why it has stopped, or waits for people again. `causes` say why it waits at first."""
        why = self.plan.reason
        if why is None:
            return []
        if self.plan.state == "pending":
            again = ("approval_expired", "approver_ineligible", "policy_tightened")
            cause = _POSITION.sub("", why.message).partition(". ")[0]
            return [words(f"{cause}.")] if why.code in again else []
        subject = found[0] if (found := _POSITION.match(why.message)) else ""
        origins = (each for step in self.review.steps for each in step.origins)
        said = vocabulary.reason(why.message.removeprefix(subject), origins, why.code)
        return [words(subject), *said]

    @property
    def next_step(self) -> str | None:
        why = self.plan.reason
        if why is None or self.plan.state == "pending":
            return None
        if why.code == "rejected":
            return f"Nobody needs to act. {self.plan.caller} can read what was rejected, and why."
        step = why.next_step
        for it in self.first:  # the plan's advice is that of a step, which may be out of date
            if it.op.reason and it.op.reason.next_step in step and it.next_step:
                step = step.replace(it.op.reason.next_step, it.next_step)
                break
        return step.replace("The agent", self.plan.caller).replace(
            "The person who asked", self.plan.initiator
        )

    @property
    def causes(self) -> list[str]:
        waiting = sum(op.state is State.PENDING for op in (*self.plan.steps, *self.plan.undos))
        said = []
        for it in self.review.causes[:_MOST_CAUSES]:
            are_few = len(it.positions) < min(waiting, 7)
            said.append(it.message + (f" ({endings.numbered(it.positions)})" if are_few else ""))
        if more := self.review.causes[_MOST_CAUSES:]:
            said.append(f"And {len(more)} more, each on its step's own page.")
        return said

    @property
    def awaited(self) -> str:
        """Whose approval is missing, in their order."""
        left = (each.open_seats for each in self.review.stages if each.open_seats)
        return ", then ".join(vocabulary.seats(each, self.plan.initiator) for each in left)

    @property
    def needs_one_more(self) -> bool:
        return sum(len(each.open_seats) for each in self.review.stages) == 1

    @property
    def expires_first(self) -> Operation | None:
        unsent = [op for op in self.plan.steps if op.state in UNSENT and op.expires_at]
        return min(unsent, key=lambda op: op.expires_at or op.created_at, default=None)

    @property
    def context(self) -> list[Line]:
        """Who asked, who approves, and what a failure leads to."""
        asked = sheet.askers(
            self.plan.steps[0] if self.plan.steps else self.plan.undos[0], self.review.run
        )
        return [*asked, *self._approvers(), line("If a step fails", self._on_failure)]

    def _approvers(self) -> Iterator[Line]:
        review = self.review
        if review.stages:
            yield from sheet.stages(review.stages, self.plan.initiator)
        elif names := [
            vocabulary.approver(it.approver, it.on_behalf_of) for it in review.approvals
        ]:
            yield line("Approved by", ", then ".join(dict.fromkeys(names)))
        for each in review.approvals:
            if each.comment:
                yield line(f"Comment by {each.approver}", value(each.comment))
        if review.decides_for:
            yield line("You decide", f"As the deputy of {review.decides_for}")

    @property
    def _on_failure(self) -> str:
        said = _ON_FAILURE[self.plan.on_failure]
        lasting = [it.position for it in self.steps if it.may_be_undone and not it.step.undo]
        return f"{said} There is no undo for {endings.numbered(lasting)}." if lasting else said

    @property
    def cautions(self) -> list[str]:
        """Said again where the person decides."""
        found = [each.message for each in self.review.flags if each.is_serious]
        if numbers := sorted(each.position for each in self.unusual):
            which = endings.numbered(numbers) if len(numbers) < 7 else f"{len(numbers)} steps"
            found.insert(0, f"{label(which)} {'is' if len(numbers) == 1 else 'are'} unusual.")
        if made := [it.position for it in self.steps if it.may_exist_already]:
            found.append(f"The other system may have {endings.numbered(made)} already.")
        run = self.review.run
        if run and any(each.added_at > self.plan.created_at for each in run.messages):
            found.append(f"Read what {run.initiator} said after this was proposed.")
        return found


def account_of(plan: Plan) -> str:
    """What was made and what was not: the summary, without the reason at its end."""
    why = plan.reason
    return plan.summary.partition(f" {why.message.rstrip('.')}")[0] if why else plan.summary


def _as_review(op: Operation, step: StepReview, tool: Tool | None) -> Review:
    shared = {name: each for name, each in step if name in Review.model_fields}
    # The id of the read that a value came from is on the step's own page.
    shared["origins"] = [
        it.model_copy(update={"explanation": it.explanation.replace(f" ({it.operation})", "")})
        for it in step.origins
        if step.flags
    ]
    return Review.model_construct(operation=op, tool=tool, run=None, history=[], **shared)
