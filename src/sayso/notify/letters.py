"""What a channel is given to send, and the words that all channels share."""

import json
from dataclasses import dataclass
from typing import Protocol

from sayso.kernel.lifecycle import State
from sayso.outbox.announcements import Announcement
from sayso.outbox.outbox_sql import Message, Stage
from sayso.outbox.recipients import Recipient
from sayso.presentation import display, vocabulary
from sayso.presentation.sheet import Sheet
from sayso.presentation.spans import Line, line
from sayso.values.text.sentences import label
from sayso.wire import replies

SEND_SECONDS = 10.0

_UNTOLD_TITLE, _UNTOLD = "Something may need you in Sayso", "Sign in to see it."
_FORGOTTEN = "This change was made, and the gate had forgotten it: its database went back in time."
_AFTER_A_FINDING = (
    "The other system has this change, although a person found that it was not applied."
)
_CHECK = "Check that nobody has made the change a second time."


class Undelivered(Exception):
    """Its message goes to the log and to administrators, so it holds no secret."""

    most_tries = 300  # about three days

    def __init__(self, cause: str, wait_seconds: float = 0.0) -> None:
        super().__init__(cause)
        self.wait_seconds = wait_seconds  # how long the channel asks to be left alone


class Refused(Undelivered):
    """Trying again should not help. A receiver that is being deployed can answer so for a while."""

    most_tries = 8  # about ten minutes


class Unconfirmed(Undelivered):
    """It may have arrived, and a person would then get every further copy."""

    most_tries = 3


class Gone(Undelivered):
    """The address asks to be sent nothing more."""

    most_tries = 1


def urgency(stage: Stage, policy_escalates: bool) -> str:
    """What a title begins with. Policy may escalate a request long before it expires."""
    if stage == "escalation":
        return "Escalated. " if policy_escalates else "Expires soon. "
    return "Reminder. " if stage == "reminder" else ""


@dataclass(frozen=True, slots=True)
class Letter:
    message: Message
    to: Recipient
    sheet: Sheet  # as it stands now, and as this recipient may see it
    is_open: bool  # false for a write that turned up, and has moved on since
    is_link_only: bool  # a sign-in must first confirm their role
    link: str
    grounds: str

    @property
    def placeholder(self) -> str:
        """What stands in for the proposal where it is left out."""
        if self.is_link_only:
            return _UNTOLD
        if self.sheet.release:
            return "A release waits to be accepted. Open it to see what changes."
        if self.sheet.rules_change:
            return "The gate's rules were changed. Open it to see the difference."
        return "It is too long to show here in full. Open it to see all of it."

    @property
    def title(self) -> str:
        """Nothing in it comes from an agent or a record."""
        if self.is_link_only:
            return _UNTOLD_TITLE
        tool = label(self.sheet.op.tool)
        if self.message.stage == "found":
            return f"Already sent, so do not repeat it: {tool}"
        headline = vocabulary.STATES[State(self.message.state)]
        if vocabulary.may_have_been_made(self.sheet.op):
            headline = vocabulary.MAY_HAVE_BEEN_MADE
        policy_escalates = any(each.escalates_at for each in self.sheet.review.stages)
        return f"{urgency(self.message.stage, policy_escalates)}{headline}: {tool}"

    def lines(self, most_characters: int) -> list[Line] | None:
        """The whole proposal, or None. A part could leave out the very thing that matters."""
        sheet, op, was_found = self.sheet, self.sheet.op, self.message.stage == "found"
        if self.is_link_only or len(json.dumps(op.arguments, ensure_ascii=False)) > most_characters:
            return None
        if sheet.release or sheet.rules_change:  # which are read, and decided, on their page
            return None
        lines = [line("What", *sheet.sentence), *(it.line for it in sheet.arguments), *sheet.in_all]
        if op.state is State.PENDING:  # where values came from matters only to someone who decides
            lines += sheet.origins
        lines += sheet.context
        if op.reason:
            lines.append(line("Why", *sheet.why))
        if was_found:
            was_forgotten = all(each.event != "resolved" for each in sheet.review.history)
            what = _FORGOTTEN if was_forgotten else _AFTER_A_FINDING
            lines += [line("Why", f"{what} {_CHECK}"), line("Now", op.summary)]
        elif sheet.next_step and op.state is not State.PENDING:
            advice = sheet.review.advice
            by_hand = f" {advice.by_hand}" if advice and advice.by_hand else ""
            lines.append(line("Next", sheet.next_step + by_hand))
        if self.is_open and op.expires_at:
            lines.append(line("Expires", vocabulary.when(op.expires_at)))
        size = sum(len(it.label) + len(it.text) + len(it.warning or "") for it in lines)
        return lines if size <= most_characters else None

    def text(self, most_characters: int) -> str:
        """The link comes before anyone else's words, which can never begin a line."""
        rows = [
            f"{it.label}: {it.text}" + (f"\n  ! {it.warning}" if it.warning else "")
            for it in self.lines(most_characters) or ()
        ]
        body = "\n".join(rows) or self.placeholder
        return f"{self.title}\n\nOpen it: {self.link}\n\n{body}\n"


@dataclass(frozen=True, slots=True)
class Bulletin:
    """An announcement, as a channel is given it."""

    message: Message
    to: Recipient
    news: Announcement
    is_link_only: bool  # a sign-in must first confirm their role
    link: str
    plan: replies.Plan | None = None  # that it is about

    @property
    def title(self) -> str:
        return _UNTOLD_TITLE if self.is_link_only else display.visible(self.news.title)

    @property
    def body(self) -> str:
        return _UNTOLD if self.is_link_only else display.visible(self.news.text)

    def text(self, most_characters: int) -> str:
        return f"{self.title}\n\nOpen it: {self.link}\n\n{self.body[:most_characters]}\n"


class Channel(Protocol):
    extra_seconds: float  # how long it may wait for the answer to a message that has gone

    def send(self, letter: Letter | Bulletin) -> None:
        """Blocks, on a thread of its own. Returns only once the other side has taken it."""
