"""One call of a model's, from its arguments to what the model is told."""

import json
import math
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, Protocol, Self

from sayso.client.asynchronous import AsyncClient
from sayso.client.blocking import Client
from sayso.client.transports import sleep
from sayso.kernel.lifecycle import MOVING, State
from sayso.values import documents
from sayso.values.errors import ConfigError, InvalidInput, SaysoError, Unavailable
from sayso.wire import answers, plan_tool
from sayso.wire.answers import Answer
from sayso.wire.replies import Operation, Plan

_MOVING_SECONDS = 120  # a write that is being sent is worth staying for
_GLANCE_SECONDS = 1.0
_PLAN_GLANCE_SECONDS = 5.0  # each look at a plan reads all of its steps
_POLL_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Waiting:
    """A call that paused its agent. It has the id of an `operation` or a `plan`, if it got one."""

    tool: str
    operation: str | None
    state: str
    message: str
    plan: str | None = None

    @classmethod
    def _of(cls, tool: str, answer: Answer) -> Self:
        said = answer.data
        return cls(tool, said.get("operation"), said["state"], answer.message, said.get("plan"))


class StillWaiting(SaysoError):
    """A run was resumed while a call still waits. Nothing is lost; resume it again later."""

    status = 409
    code = "still_waiting"

    @classmethod
    def _of(cls, waiting: Waiting) -> Self:
        name = waiting.operation or waiting.plan or waiting.tool
        return cls(f"{name} has not ended. {waiting.message}")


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
    steps: Mapping[str, "Offer"] | None = None  # of the plan tool: the writes that it may name

    @property
    def schema(self) -> dict[str, Any]:
        return answers.schema(self) if self.steps is None else plan_tool.schema(self.steps)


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


def check_settings(gate: object, wait: object, token: str | None, host: str | None = None) -> None:
    if not isinstance(wait, int | float) or not 0 <= wait < math.inf:
        raise ConfigError("must be a number of seconds, 0 or more.", field="wait")
    if not (gate is None or isinstance(gate, str) or hasattr(gate, "async_client")):
        raise ConfigError("must be a URL or a sayso.Gate.", field="gate")
    # The clients would take an empty token for SAYSO_TOKEN, which is someone else's.
    if "" in (token, host):
        raise ConfigError("is empty.", field="token" if token == "" else "host")


async def ask(
    gate: Connection, tool: Offer, given: object, call_id: str | None, wait: float
) -> Answer:
    """Asking again is the only way to resume, so a resume can carry no decision.

    What the model can mend or must hear is an answer. A bad token or setting is raised.
    """
    if not isinstance(given, Mapping):
        return answers.of_error(InvalidInput("must be one JSON object.", field="arguments"))
    began = time.monotonic()
    while True:
        try:
            async with gate.client() as client:
                op = await _send(client, tool, given, call_id)
                return answers.of(await _follow(gate, client, op, began, wait))
        except InvalidInput as error:
            return answers.of_error(error)
        except Unavailable as error:
            if (left := began + wait - time.monotonic()) <= 0:
                return answers.of_error(error)
            await sleep(min(left, _GLANCE_SECONDS), blocks=gate.blocks)


async def _send(
    client: AsyncClient, tool: Offer, given: Mapping[str, Any], call_id: str | None
) -> Operation | Plan:
    if tool.steps is None:
        arguments, repeat_of = answers.split(tool, given)
        return await client.call(tool.name, arguments, repeat_of=repeat_of, call_id=call_id)
    fields = plan_tool.request(given, tool.steps)
    # The token may allow more than this agent was given, and a plan must be no way round that.
    for index, step in enumerate(fields["steps"]):
        if step["tool"] not in tool.steps:
            raise plan_tool.at(index, "tool", f"must be one of: {', '.join(sorted(tool.steps))}.")
    plain = json.loads(json.dumps(fields, default=_fraction))
    return await client.propose_plan(**plain, call_id=call_id)


def _fraction(number: Decimal) -> float | str:
    """The client would send a Decimal as text, which a `float` parameter does not take."""
    exact = documents.exact_float(number)
    return str(number) if exact is None else exact


async def _follow(
    gate: Connection, client: AsyncClient, op: Operation | Plan, began: float, wait: float
) -> Operation | Plan:
    get = client.get_plan if isinstance(op, Plan) else client.get
    glance = _PLAN_GLANCE_SECONDS if isinstance(op, Plan) else _GLANCE_SECONDS
    with suppress(Unavailable):  # the operation is stored, so its last known state is the answer
        while answers.of(op).is_under_way:
            is_moving = await _is_moving(client, op)
            left = began + max(wait, _MOVING_SECONDS * is_moving) - time.monotonic()
            if left <= 0:
                break
            if op.state == State.HELD:  # the gate answers at once for these
                await sleep(min(left, glance), blocks=gate.blocks)
            # What moves may go back to review, and the gate would then wait for people too.
            seconds = min(left, glance if is_moving else _POLL_SECONDS)
            latest = await get(op.id, wait=seconds)
            op = latest.model_copy(update={"replayed": op.replayed})
    return op


async def _is_moving(client: AsyncClient, op: Operation | Plan) -> bool:
    """A step stays `ready` while its plan waits for people, which can take days."""
    if isinstance(op, Operation) and op.plan and op.state is State.READY:
        # Once the plan has ended, so has the step, and the next look shows how.
        return (await client.get_plan(op.plan)).state not in ("pending", "held")
    return op.state in MOVING


def waiting(tool: Offer, answer: Answer) -> Waiting | None:
    """A write that has not ended. One that got no answer may have been stored, so it counts."""
    if tool.kind == "write" and (answer.is_under_way or answer.data["state"] == answers.NO_ANSWER):
        return Waiting._of(tool.name, answer)
    return None
