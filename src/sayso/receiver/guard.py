"""Digest the write, redeem it at the gate, and apply it at most once."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import pydantic_core

from sayso.client.blocking import finish
from sayso.client.transports import Http
from sayso.kernel.model.proposals import target_name, write_digest
from sayso.receiver import journal
from sayso.receiver.databases import transaction
from sayso.receiver.refusals import Refused
from sayso.values import documents
from sayso.values.errors import Forbidden, InvalidInput, SaysoError
from sayso.wire import routes
from sayso.wire.headers import OPERATION_HEADER, VERSION_HEADER
from sayso.wire.replies import Redeemed

_log = logging.getLogger("sayso.receiver")


class Headers(Protocol):
    def get(self, name: str, /) -> str | None: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Permit:
    """The gate's yes to one write, and on whose authority."""

    operation_id: str
    expected_version: str | None
    """Update only at this version, or raise `StaleVersion`."""
    write_digest: str
    tenant: str
    initiator: str
    caller: str
    approvers: tuple[str, ...]
    """The people who approved it. Empty where a rule let it run alone."""


class Guard:
    """Checks writes at the gate, with the token of the service that `guarded_by` names.

    `url` and `token` default to SAYSO_URL and SAYSO_TOKEN. One guard may serve several threads.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float = 10
    ) -> None:
        self._transport = Http(url, token, timeout, blocks=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        finish(self._transport.close())

    def incoming(self, headers: Headers) -> "Incoming":
        """The request's `Incoming`; raises `Refused` if it names no operation."""
        operation_id = journal.checked(headers.get(OPERATION_HEADER))
        return Incoming(self, operation_id, headers.get(VERSION_HEADER))

    def _redeem(self, operation_id: str, digest: str) -> Redeemed:
        request = routes.REDEEM.parse({"id": operation_id, "write_digest": digest})
        try:
            answer = finish(self._transport.send(routes.REDEEM, request))
        except Forbidden as error:
            raise Refused(error.message, code=error.code) from None
        except SaysoError as error:
            raise _unconfirmed(str(error)) from error
        if (answer.operation, answer.write_digest) != (operation_id, digest):
            raise _unconfirmed("The answer is about another write.")
        return answer


def _unconfirmed(cause: str) -> Refused:
    # The cause may name the gate's address, so it is for the operator and not for the caller.
    _log.warning("A write was refused, because it could not be redeemed: %r", cause[:500])
    message = "The gate could not confirm this write, so it was not made."
    return Refused(message, code="gate_unavailable", status=503)


@dataclass(frozen=True, slots=True)
class Incoming:
    """A request that claims to be an operation's write. Nothing in it is believed yet."""

    _guard: Guard
    operation_id: str
    expected_version: str | None

    def apply(
        self,
        connection: Any,
        change: Callable[[Permit], Any],
        *,
        tool: str,
        tenant: str,
        target: Sequence[str | int] | None,
        values: Mapping[str, Any],
    ) -> Any:
        """Redeem, then commit the operation id and `change` in one transaction.

        connection: a `sqlite3`, psycopg or Django connection.
        change: a function of the `Permit` that writes without committing. It uses the same
        connection, and raises `Refused` to undo it all. Its result is stored as JSON, and a second
        delivery gets that instead of a second change.
        tool: the tool's name at the gate.
        tenant: the tenant in the service's own record.
        target: the record function's name and arguments, as in `("order", order_id)`.
        values: every argument of the tool, as it came over the wire.
        """
        digest = self._digest(tool, tenant, target, values)
        if entry := journal.lookup(connection, self.operation_id):
            return _replay(entry, digest)
        try:
            permit = self._permit(digest)
        except Refused:
            # Another delivery may have finished meanwhile, and with it the attempt.
            if entry := journal.lookup(connection, self.operation_id):
                return _replay(entry, digest)
            raise
        with transaction(connection) as run:
            if journal.take(run, self.operation_id, "applied", digest):
                result = pydantic_core.to_json(change(permit)).decode()
                journal.save_result(run, self.operation_id, result)
                return json.loads(result)
            entry = journal.find(run, self.operation_id)
        assert entry
        return _replay(entry, digest)

    def redeem(
        self,
        *,
        tool: str,
        tenant: str,
        target: Sequence[str | int] | None,
        values: Mapping[str, Any],
    ) -> Permit:
        """Only ask the gate. It is for a service that enforces the unique operation id itself."""
        return self._permit(self._digest(tool, tenant, target, values))

    def _digest(
        self, tool: str, tenant: str, target: Sequence[str | int] | None, values: Mapping[str, Any]
    ) -> str:
        if isinstance(target, str):
            raise TypeError('target is a record and its identifiers, such as ("order", order_id)')
        try:
            documents.check(dict(values))
            return write_digest(
                operation=self.operation_id,
                tenant=tenant,
                tool=tool,
                target=target_name(str(target[0]), *target[1:]) if target else None,
                values=pydantic_core.to_jsonable_python(dict(values)),
                expected_version=self.expected_version,
            )
        except (InvalidInput, ValueError):
            raise Refused("No approved write has such values.", code="write_differs") from None

    def _permit(self, digest: str) -> Permit:
        answer = self._guard._redeem(self.operation_id, digest)
        return Permit(
            operation_id=self.operation_id,
            expected_version=self.expected_version,
            write_digest=digest,
            tenant=answer.tenant,
            initiator=answer.initiator,
            caller=answer.caller,
            approvers=tuple(answer.approvers),
        )


def _replay(entry: journal.Entry, digest: str) -> Any:
    if entry.state == "fenced":
        raise Refused("This request was given up for good.", code="fenced", status=409)
    if entry.write_digest != digest:
        raise Refused("This is not the write that was approved.", code="write_differs")
    return entry.result
