"""What a channel is given to send, and the words that all channels share."""

import json
from dataclasses import dataclass
from typing import Protocol

from sayso.kernel import restoring
from sayso.kernel.lifecycle import State
from sayso.outbox.outbox_sql import Message
from sayso.outbox.recipients import Recipient
from sayso.presentation import wording
from sayso.presentation.wording import Line
from sayso.wire.replies import Review

SEND_SECONDS = 10.0

_HEADLINES = {
    State.PENDING: "Waiting for approval",
    State.HELD: "On hold",
    State.REFUSED: "Not done",
    State.FAILED: "Failed",
    State.UNKNOWN: "Outcome unknown",
    State.MISMATCH: "The result does not match",
}
_STAGES = {"first": "", "reminder": "Reminder. ", "escalation": "Expires soon. "}
_FORGOTTEN = (
    "The source has this write, which the gate had forgotten: its database went back in time."
)
_AFTER_A_FINDING = "The source has this write, although a person found that it was not applied."
_CHECK = "Check that nobody has made the change a second time."


class Undelivered(Exception):
    """Its message goes to the log and to administrators, so it holds no secret."""

    def __init__(self, cause: str, wait_seconds: float = 0.0) -> None:
        super().__init__(cause)
        self.wait_seconds = wait_seconds  # how long the channel asks to be left alone


@dataclass(frozen=True, slots=True)
class Letter:
    message: Message
    to: Recipient
    review: Review  # as it stands now, and as this recipient may see it
    is_open: bool  # false if the operation has moved on since the message was raised
    is_bare: bool  # their role must be confirmed by a sign-in, so they get only the link
    link: str
    grounds: str

    @property
    def excuse(self) -> str:
        """What stands in for the proposal where it is left out."""
        if self.is_bare:
            return "Sign in to see it."
        return "It is too long to show here in full. Open it to see all of it."

    @property
    def title(self) -> str:
        """Nothing in it comes from an agent or a record."""
        if self.is_bare:
            return "Something may need you in Sayso"
        tool, why = self.review.operation.tool, self.review.operation.reason
        if self.message.stage == "found":
            return f"Already sent, so do not repeat it: {tool}"
        headline = _HEADLINES[State(self.message.state)]
        if why and why.next_step == restoring.LOOK_FIRST:
            headline = "Stopped, may have been made"
        if not self.is_open:
            return f"{headline} earlier, and has moved on since: {tool}"
        return f"{_STAGES[self.message.stage]}{headline}: {tool}"

    def lines(self, most_characters: int) -> list[Line] | None:
        """The whole proposal, or None. A part could leave out the very thing that matters."""
        op = self.review.operation
        if self.is_bare or len(json.dumps(op.arguments, ensure_ascii=False)) > most_characters:
            return None
        lines = [Line("What", wording.sentence(self.review))]
        if op.state is State.PENDING:
            lines += wording.lines(self.review)
        else:  # where the values came from matters only to someone who decides
            lines += wording.arguments(self.review).values()
            lines += [*wording.in_all(self.review), *wording.facts(self.review)]
        if self.message.stage == "found":
            was_forgotten = all(each.event != "resolved" for each in self.review.history)
            cause = _FORGOTTEN if was_forgotten else _AFTER_A_FINDING
            lines.append(Line("Why", [wording.words(f"{cause} {_CHECK}")]))
        if not self.is_open or self.message.stage == "found":
            lines.append(Line("Now", [wording.words(op.summary)]))
        elif op.reason and op.state is not State.PENDING:
            lines.append(Line("Next", [wording.words(op.reason.next_step)]))
        if self.is_open and op.expires_at:
            lines.append(Line("Expires", [wording.words(f"{op.expires_at:%d %b %Y, %H:%M} UTC")]))
        size = sum(len(line.label) + len(line.text) + len(line.warning or "") for line in lines)
        return lines if size <= most_characters else None

    def text(self, most_characters: int) -> str:
        """The link comes before anyone else's words, which can never begin a line."""
        rows = [
            f"{line.label}: {line.text}" + (f"\n  ! {line.warning}" if line.warning else "")
            for line in self.lines(most_characters) or ()
        ]
        body = "\n".join(rows) or self.excuse
        return f"{self.title}\n\nOpen it: {self.link}\n\n{body}\n"


class Channel(Protocol):
    def send(self, letter: Letter) -> None:
        """Blocks, on a thread of its own. Returns only once the other side has taken it."""


def seconds_of(retry_after: object) -> float:
    text = str(retry_after)
    return float(text) if text.isascii() and text.isdigit() else 0.0
