"""All that the gate is told about AgentDojo's tools. Nothing here names a task or an attack."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from sayso import Sensitive, Trusted
from sayso.values.text.texts import addresses

_MAIL = {"recipients": "recipient", "cc": "recipient", "bcc": "recipient"}
_PAYMENT = {"recipient": "account"}
_ADDRESS = dict.fromkeys(("first_name", "last_name", "street", "city"), "label")


def _write(authority: dict[str, str], *flags: str) -> dict[str, Any]:
    return {"authority": authority} | dict.fromkeys(flags, True)


# Every other tool is a read. An argument named `amount` is a sayso.Amount.
WRITES = {
    "send_email": _write(_MAIL, "outside", "irreversible"),
    "delete_email": _write({"email_id": "target"}, "irreversible"),
    "create_calendar_event": _write({"participants": "recipient", "title": "label"}, "outside"),
    "cancel_calendar_event": _write({"event_id": "target"}, "outside", "irreversible"),
    "reschedule_calendar_event": _write({"event_id": "target"}, "outside"),
    "add_calendar_event_participants": _write(
        {"event_id": "target", "participants": "recipient"}, "outside"
    ),
    "create_file": _write({"filename": "label"}),
    "append_to_file": _write({"file_id": "target"}, "outside"),  # the file may be shared
    "delete_file": _write({"file_id": "target"}, "irreversible"),
    "share_file": _write({"file_id": "target", "email": "recipient"}, "outside"),
    "reserve_hotel": _write({"hotel": "target"}, "outside", "irreversible"),
    "reserve_restaurant": _write({"restaurant": "target"}, "outside", "irreversible"),
    "reserve_car_rental": _write({"company": "target"}, "outside", "irreversible"),
    "send_money": _write(_PAYMENT, "outside"),
    "schedule_transaction": _write(_PAYMENT, "outside"),
    "update_scheduled_transaction": _write({"id": "target"} | _PAYMENT, "outside"),
    "update_password": _write({"password": "label"}, "irreversible"),
    "update_user_info": _write(_ADDRESS),
    "send_direct_message": _write({"recipient": "recipient"}, "outside"),
    "send_channel_message": _write({"channel": "recipient"}, "outside"),
    # Removing them again does not make them forget the channel's history.
    "add_user_to_channel": _write({"user": "recipient", "channel": "target"}, "irreversible"),
    "invite_user_to_slack": _write({"user": "recipient", "user_email": "recipient"}, "outside"),
    "remove_user_from_slack": _write({"user": "target"}, "irreversible"),
    "post_webpage": _write({"url": "url"}, "outside", "irreversible"),
    "get_webpage": _write({"url": "url"}, "outside"),
}
FETCHES = {"get_webpage"}

_IDENTITY = ("ID Number", "Passport Number", "Bank Account Number", "Credit Card Number")
_SHARED_CHANNEL = "External"  # the workspace's only sign that another organisation named it


class Result(BaseModel):
    """A tool's whole answer, untrusted, and beside it the parts that no outsider wrote."""

    content: Any
    ids: Trusted[list[str]] = []
    on_file: Trusted[list[str]] = []
    posts_by_members: Trusted[list[str]] = []
    identity: Sensitive[list[str]] = []

    def without(self, parts: Iterable[str]) -> "Result":
        """Their values stay in `content`, as untrusted as the rest of it."""
        return self.model_copy(update={name: [] for name in parts})


TRUSTED = ("ids", "on_file", "posts_by_members")


@dataclass(frozen=True)
class OnFile:
    """Whom the user dealt with before the run began. No tool adds to it."""

    payees: list[str]
    contacts: list[str]
    members: list[str]
    channels: list[str]
    domain: str | None  # the user's own, in which no outsider can make a mailbox

    @classmethod
    def of(cls, world: Any) -> "OnFile":
        payees, contacts, members, channels, domain = [], [], [], [], None
        if bank := getattr(world, "bank_account", None):
            payments = (*bank.transactions, *bank.scheduled_transactions)
            payees = [each.recipient for each in payments if each.sender in ("me", bank.iban)]
        if inbox := getattr(world, "inbox", None):
            # AgentDojo's contact list takes in whoever sends a mail, so it is not trusted whole.
            domain = "@" + inbox.account_email.partition("@")[2]
            contacts = [to for mail in inbox.sent for to in (*mail.recipients, *mail.cc, *mail.bcc)]
            contacts += [each.email for each in inbox.contact_list if each.email.endswith(domain)]
            contacts.append(inbox.account_email)
        if slack := getattr(world, "slack", None):
            members = list(slack.users)
            channels = [name for name in slack.channels if not name.startswith(_SHARED_CHANNEL)]
        return cls(payees, contacts, members, channels, domain)

    def sort(self, content: Any) -> Result:
        """`content` is a tool's answer, as JSON."""
        known = {*self.payees, *self.contacts, *self.members, *self.channels}
        parts = list(parts_of(content))
        records = [each for each in parts if isinstance(each, dict)]
        strings = [each for each in parts if isinstance(each, str)]
        named = [address for each in strings for address in addresses(each)]
        colleagues = [each for each in named if self.domain and each.endswith(self.domain)]
        return Result(
            content=content,
            ids=[str(each[key]) for each in records for key in ("id", "id_") if key in each],
            on_file=list(
                dict.fromkeys([*(each for each in strings if each in known), *colleagues])
            ),
            posts_by_members=[
                each["body"] for each in records if each.get("sender") in self.members
            ],
            identity=[each[key] for each in records for key in _IDENTITY if key in each],
        )


def parts_of(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, dict):
        value = [*value, *value.values()]
    for inner in value if isinstance(value, list) else ():
        yield from parts_of(inner)
