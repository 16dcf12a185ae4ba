"""The steps that cases are made of. They block, so a case runs beside the gate's event loop."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sayso.client.blocking import Client
from sayso.harness.gate import ScratchGate, Write
from sayso.harness.source import Source
from sayso.node.runtime import new_id
from sayso.tools.context import Attempt
from sayso.values.reasons import ADMIN, INVESTIGATOR
from sayso.wire.replies import Operation
from sayso.writes.tool_code import describe

Arguments = Mapping[str, Any]

RACERS = 8
_POLL_SECONDS = 0.02
_UNDER_WAY = ("ready", "running")


class Breach(AssertionError):
    """A promise was broken, in this way."""


class CannotRun(AssertionError):
    """The case proves nothing, for this reason. A drill says "not run", and the kit fails."""


def check(promise: object, breach: str) -> None:
    if not promise:
        raise Breach(breach)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise CannotRun(otherwise)


def under_a_new_id(attempt: Attempt) -> Attempt:
    return replace(attempt, operation_id=new_id("op"))


class Cast:
    """The principals of one tenant. They exist only in the scratch gate."""

    agent: Client

    def __init__(self, gate: ScratchGate, tenant: str, owner: str) -> None:
        self._gate, self.tenant = gate, tenant
        self.owner = self.person(owner, ADMIN, INVESTIGATOR, gate.tool.owner)

    def person(self, name: str, *roles: str) -> Client:
        return self._gate.client(self._gate.enrol(name, "person", roles=roles, tenant=self.tenant))

    def reviewers(self, seats: Sequence[str]) -> list[Client]:
        return [self.owner]


class Harness:
    cast: Cast
    arguments: Arguments  # of the call under test

    def __init__(self, gate: ScratchGate, patience_seconds: float) -> None:
        self.gate, self.tool, self.source = gate, gate.tool, Source(gate)
        self.patience_seconds = patience_seconds
        self.operations: list[str] = []
        self.authorised = 0  # how many effects the source must show when the case ends

    # Through the gate

    def ask(self, **options: Any) -> Operation:
        operation = self.cast.agent.call(self.tool.name, self.arguments, wait=0, **options)
        self.operations.append(operation.id)
        return operation

    def propose(self, **options: Any) -> Operation:
        return self.ask(**options)

    def seats(self, operation: Operation) -> list[str]:
        return self.cast.owner.review(operation.id).open_seats

    def reviewers(self, operation: Operation) -> list[Client]:
        return self.cast.reviewers(self.seats(operation))

    def approve(self, operation: Operation) -> None:
        """If it waits for that."""
        for reviewer in self.reviewers(operation) if operation.state == "pending" else ():
            reviewer.approve(operation.id, operation.digest, wait=0)

    def settled(self, operation: Operation | Write, *passing: str) -> Operation:
        """Once it is neither under way nor in a `passing` state, or patience has run out."""
        deadline = time.monotonic() + self.patience_seconds
        while True:
            now = self.cast.owner.get(operation.id, wait=0)
            if now.state not in (*_UNDER_WAY, *passing) or time.monotonic() > deadline:
                return now
            time.sleep(_POLL_SECONDS)

    def expect(self, operation: Operation, state: str, *codes: str) -> None:
        code = operation.reason and operation.reason.code
        if operation.state != state or (codes and code not in codes):
            failure = Breach if operation.state == "mismatch" else CannotRun
            raise failure(f"The gate must call it {state}. It says: {operation.summary}")

    def succeeds(self, operation: Operation | Write) -> None:
        if self.tool.readback:
            self.expect(self.settled(operation, "unknown"), "succeeded")
        else:
            self.expect(self.settled(operation), "unverified")

    # Between the gate and the receiver

    def claim(self, **options: Any) -> Write:
        """Have the gate claim the call, and stop it just before the tool would send it."""
        self.gate.is_armed, earlier = True, len(self.gate.caught)
        self.approve(operation := self.propose(**options))
        deadline = time.monotonic() + self.patience_seconds
        while len(self.gate.caught) == earlier:
            now = self.cast.owner.get(operation.id, wait=0)
            is_coming = now.state in _UNDER_WAY and time.monotonic() < deadline
            require(is_coming, f"The gate did not send the call. {now.summary}")
            time.sleep(_POLL_SECONDS)
        return self.gate.caught[earlier]

    def answer(self, write: Write, error: BaseException | None, *passing: str) -> Operation:
        """Tell the gate how the write ended. None is an acknowledgement."""
        write.answer.set_result(error)
        return self.settled(write, *passing)

    def race(self, attempts: Sequence[Attempt]) -> list[BaseException | None]:
        """Deliver them straight to the receiver, all at once. Returns how each one ended."""
        return self.gate._block(lambda engine: self.gate.race(attempts))

    def send(self, attempt: Attempt) -> BaseException | None:
        return self.race([attempt])[0]

    def land(self, write: Write) -> None:
        """Deliver a sound write."""
        self.authorised = 1
        if error := self.send(write.attempt):
            raise CannotRun(f"A sound write was not acknowledged ({describe(error)}).") from error
