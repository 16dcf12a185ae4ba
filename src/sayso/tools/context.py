"""What the gate hands to tool code, and what tool code raises to say how a write ended."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sayso.kernel.model.proposals import Version
from sayso.wire.headers import OPERATION_HEADER, VERSION_HEADER


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """Who is asking, from credentials and never from arguments."""

    tenant: str
    initiator: str
    caller: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Grant:
    """A bounded yes that the gate holds for the caller's run."""

    id: str
    tool: str
    arguments: Mapping[str, Any]
    at_most: Mapping[str, str]
    maker: str
    uses_left: int
    spent_here: bool
    """One use went to this very operation. Only that is atomic; the rest is for information."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt(Context):
    """What a tool, readback or fence gets in a parameter of this type.

    It describes one claimed operation.
    """

    operation_id: str
    """The idempotency key, for the source to store."""
    arguments: Mapping[str, Any]
    """The approved arguments, as JSON values. They are read from the hashed proposal."""
    currency: str | None
    expected_version: Version
    """The record's version when the change was approved. Have the receiver enforce it."""
    reader: str
    """On whose authority the result is read back.

    That is the tool's verifier, or else the caller.
    """
    grants: tuple[Grant, ...] = ()
    """The run's live grants when this was claimed. Empty for a readback or a fence."""

    @property
    def headers(self) -> dict[str, str]:
        """What a guarded receiver needs with the request."""
        headers = {OPERATION_HEADER: self.operation_id}
        if self.expected_version is not None:
            headers[VERSION_HEADER] = str(self.expected_version)
        return headers


class Declined(Exception):
    """The receiver definitively said no, and applied nothing. The caller sees the message."""


class RecordChanged(Declined):
    """The receiver declined because the record is no longer at the expected version."""


class NotSent(Exception):
    """The request provably never left, as when no connection was made. The caller sees the message.

    Any other exception means that the outcome is not known.
    """


class RateLimited(NotSent):
    """The receiver turned the request away without running it, as HTTP 429 does.

    retry_after: the seconds that it asked the sender to wait.
    """

    def __init__(self, message: str = "", retry_after: float | None = None) -> None:
        super().__init__(message or "the receiver is limiting requests")
        self.retry_after = retry_after


class Accepted(Exception):
    """The receiver has queued the write and will apply it later, as HTTP 202 says."""

    result: object = None  # set by a connector, where the answer names the item that is to come
