"""One call of a model's, from its arguments to what the model is told."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self

from sayso.client.asynchronous import AsyncClient
from sayso.client.blocking import Client
from sayso.kernel.lifecycle import MOVING, State
from sayso.values.errors import InvalidInput, SaysoError, Unavailable
from sayso.wire import answers
from sayso.wire.answers import UNDER_WAY, Answer
from sayso.wire.replies import Operation

_MOVING_SECONDS = 120  # a write that is being sent is worth staying for
_GLANCE_SECONDS = 1.0
_POLL_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Waiting:
    """A call that paused its agent. `operation` is None if the gate has given it no id."""

    tool: str
    operation: str | None
    state: str
    message: str

    @classmethod
    def _of(cls, tool: str, answer: Answer) -> Self:
        return cls(tool, answer.data.get("operation"), answer.data["state"], answer.message)


class StillWaiting(SaysoError):
    """A run was resumed while a call still waits. Nothing is lost; resume it again later."""

    status = 409
    code = "still_waiting"

    @classmethod
    def _of(cls, waiting: Waiting) -> Self:
        return cls(f"{waiting.operation or waiting.tool} has not ended. {waiting.message}")


class Embedded(Protocol):
    """`sayso.Gate`, which an adapter must not import."""

    def client(self, token: str) -> Client: ...

    def async_client(self, token: str) -> AsyncClient: ...


@dataclass(frozen=True, slots=True)
class Offer:
    """A tool as a model is offered it."""

    name: str
    description: str
    kind: Literal["read", "write"]
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Connection:
    """A way to the gate. If it `blocks`, its coroutines never suspend, and need no event loop."""

    gate: Embedded | str | None
    token: str | None = field(repr=False)
    blocks: bool

    @asynccontextmanager
    async def client(self) -> AsyncIterator[AsyncClient]:
        # One for each use: frameworks move between threads and event loops, and connections cannot.
        gate, token = self.gate, self.token
        if gate is None or isinstance(gate, str):
            client = Client(gate, token)._client if self.blocks else AsyncClient(gate, token)
        else:
            token = token or os.environ.get("SAYSO_TOKEN", "").strip()
            client = gate.client(token)._client if self.blocks else gate.async_client(token)
        async with client:
            yield client

    async def sleep(self, seconds: float) -> None:
        if self.blocks:
            time.sleep(seconds)  # noqa: ASYNC251
        else:
            await asyncio.sleep(seconds)


async def ask(
    gate: Connection, tool: Offer, given: object, call_id: str | None, wait: float
) -> Answer:
    """Asking again is the only way to resume, so a resume can carry no decision.

    What the model can mend or must hear is an answer. A bad token or setting is raised.
    """
    if not isinstance(given, Mapping):
        return answers.of_error(InvalidInput("must be one JSON object.", field="arguments"))
    arguments, repeat_of = answers.split(tool, given)
    began = time.monotonic()
    while True:
        try:
            async with gate.client() as client:
                op = await client.call(tool.name, arguments, repeat_of=repeat_of, call_id=call_id)
                return answers.of_operation(await _follow(gate, client, op, began, wait))
        except InvalidInput as error:
            return answers.of_error(error)
        except Unavailable as error:
            if (left := began + wait - time.monotonic()) <= 0:
                return answers.of_error(error)
            await gate.sleep(min(left, _GLANCE_SECONDS))


async def _follow(
    gate: Connection, client: AsyncClient, op: Operation, began: float, wait: float
) -> Operation:
    with suppress(Unavailable):  # the operation is stored, so its last known state is the answer
        while op.state in UNDER_WAY:
            is_moving = op.state in MOVING
            left = began + max(wait, _MOVING_SECONDS * is_moving) - time.monotonic()
            if left <= 0:
                break
            if op.state is State.HELD:  # the gate answers at once for these
                await gate.sleep(min(left, _GLANCE_SECONDS))
            # What moves may go back to review, and the gate would then wait for people too.
            seconds = min(left, _GLANCE_SECONDS if is_moving else _POLL_SECONDS)
            latest = await client.get(op.id, wait=seconds)
            op = latest.model_copy(update={"replayed": op.replayed})
    return op


def waiting(tool: Offer, answer: Answer) -> Waiting | None:
    """A write that has not ended. One that got no answer may have been stored, so it counts."""
    state = answer.data["state"]
    if tool.kind == "write" and (state in UNDER_WAY or state == answers.NO_ANSWER):
        return Waiting._of(tool.name, answer)
    return None
