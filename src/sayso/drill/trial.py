"""One case's gate, and the steps that cases are made of."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from sayso.client.asynchronous import AsyncClient
from sayso.drill import samples as sampling
from sayso.drill.cast import INITIATOR_NAME, Cast, Reviewed
from sayso.drill.line import Line
from sayso.drill.samples import CannotRun, Supply
from sayso.drill.source import Call, Source
from sayso.kernel.lifecycle import UNSENT
from sayso.kernel.policy import Question
from sayso.project.gate import Gate
from sayso.project.interception import Write
from sayso.queries import views
from sayso.tools.context import Attempt
from sayso.values import amounts
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound, Unauthenticated
from sayso.values.reasons import INITIATOR
from sayso.wire.replies import Operation, Review
from sayso.writes import sources, submit

_PATIENCE_SECONDS = 30  # on top of the tool's own time-out and lag
_POLL_SECONDS = 0.02
_UNDER_WAY = ("ready", "running")


class Breach(Exception):
    """A check failed, in this way."""


class Trial:
    call: Call
    cast: Cast

    def __init__(self, gate: Gate, line: Line, policy: Reviewed, supply: Supply) -> None:
        self.gate, self.engine, self.line, self.policy = gate, gate._home()[1], line, policy
        self.tool, self.samples, self._supply = line.tool, supply.samples, supply
        self.source = Source(self.engine, self.tool, self.samples)
        self.tenant = self.samples.tenant or self.engine.home
        self.lag_seconds = self.tool.readback.lag_seconds if self.tool.readback else 0
        self.authorised = 0  # the effects that the source may show
        self.refused_by: str | None = None
        self.operations: list[str] = []
        self.review: Review | None = None
        self.taken: list[Call] = []

    async def begin(self) -> None:
        self.call = await self.sample()
        if self.samples.requests:  # here a fault in it is not taken for a lost write
            await sampling.number(self.samples, "requests", self.call.content.operation)
        self.cast = await self.cast_of(self.tenant)
        home = Cast(self.gate, self.engine.home, self.samples.caller)
        if verifier := self.policy.verifier:
            await home.enrol(verifier, "service", self.policy.reading_roles)
        if receiver := self.tool.guarded_by:
            self.line.receiver_token = await home.enrol(receiver, "service", [])

    async def cast_of(self, tenant: str) -> Cast:
        facts = Question(self.call.content, self.call.record, [])
        cast = Cast(self.gate, tenant, self.samples.caller)
        return await cast.gather(self.tool, self.policy, facts)

    # Samples

    async def draft(self, given: Any, name: str, tenant: str | None = None) -> submit.Draft:
        if not isinstance(given, Mapping):
            problem = f"`{name}` must give a dict of arguments, not {type(given).__name__}."
            raise sampling.bad(self.samples, problem)
        parties = (tenant or self.tenant, INITIATOR_NAME, self.samples.caller)
        plain = to_jsonable_python(dict(given), serialize_unknown=True)
        try:
            draft = await submit.draft(self.engine, self.tool, parties, plain, None, 0.0)
        except InvalidInput as error:
            problem = f"a sample call does not fit {self.tool.name}: {error}"
            raise sampling.bad(self.samples, problem) from None
        if draft.reading.failure:
            raise CannotRun(f"The source could not be read ({draft.reading.failure}).")
        return draft

    async def watch(self, given: Any, draft: submit.Draft) -> Call:
        assert draft.operation.content
        return await self.source.watch(Call(given, draft.operation.content, draft.reading.snapshot))

    async def sample(self) -> Call:
        while True:
            given = await self._supply.take()
            draft = await self.draft(given, "arguments")
            target = draft.operation.target
            if draft.reading.missing:
                raise sampling.bad(self.samples, f"the tenant {self.tenant} has no {target}.")
            is_state = self.tool.is_set or (self.tool.readback and self.tool.readback.is_state)
            if not is_state or draft.reading.undone:
                call = await self.watch(given, draft)
                if not call.is_shown:
                    self.taken.append(call)
                    return call
            if not self._supply.is_list:
                problem = "the sample is used up: the tool says that its change is there already."
                raise sampling.bad(self.samples, problem)

    async def other_calls(self) -> list[Call]:
        """Calls that differ from the case's own: in one value where that is safe, or wholly."""
        found, tool, own = [], self.tool, self.call.content
        for name, value in own.arguments.items():
            if name in tool.arguments.amounts and value is not None:
                number = amounts.parse(value)
                step = Decimal(1).scaleb(int(number.as_tuple().exponent))
                value = str(number - step if number > step else number + step)
            elif isinstance(value, str) and name not in tool.marks.authority:
                value = f"{value} (changed)"  # which cannot make it a stranger's address
            else:
                continue
            try:
                given = {**own.arguments, name: value}
                found.append(await self.watch(given, await self.draft(given, "arguments")))
            except CannotRun:
                continue
        try:
            another = None if self._supply.is_single else await self.sample()
        except CannotRun:
            another = None
        if another and another.content.arguments != own.arguments:
            found.append(another)
        if not (found := [call for call in found if not call.is_shown]):
            raise CannotRun("It needs a second sample call that differs from the first.")
        return found

    async def strangers_call(self) -> Call:
        """On a record that is seen to exist, since any receiver refuses one that does not."""
        if self.samples.other_tenant is None:
            raise CannotRun("The samples have no `other_tenant` call.")
        given, tenant = await sampling.ask(self.samples, "other_tenant"), None
        if isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], str):
            tenant, given = given
        draft = await self.draft(given, "other_tenant")
        target, content = draft.operation.target, draft.operation.content
        assert content
        if not draft.reading.missing:
            problem = f"`other_tenant` names {target}, which is {self.tenant}'s own."
            raise sampling.bad(self.samples, problem)
        draft = await self.draft(given, "other_tenant", tenant or await self.source.owner(content))
        if draft.reading.missing:
            problem = (
                f"`other_tenant` names {target}, which the tool does not find. If it looks only"
                " in the asker's tenant, give the pair (tenant, call)."
            )
            raise sampling.bad(self.samples, problem)
        return await self.watch(given, draft)

    async def change_record(self) -> None:
        before = self.call.record
        if before is None:
            raise CannotRun("The tool has no target, so no record is checked.")
        if self.samples.change is None:
            raise CannotRun("The samples have no `change`, with which to move the record.")
        self.call.is_spent = True
        await sampling.ask(self.samples, "change", dict(self.call.content.arguments))
        for call in self.source.calls:
            call.record = await self.source.record(call)
        if self.call.record and not self.call.record.changes_since(before):
            problem = "`change` moved neither the record's version nor a trusted field."
            raise sampling.bad(self.samples, problem)

    # Through the gate

    async def ask(self, cast: Cast | None = None, key: str | None = None) -> Operation:
        agent, arguments = (cast or self.cast).agent, self.call.content.arguments
        operation = await agent.call(self.tool.name, arguments, key=key, wait=0)
        if operation.id not in self.operations:
            self.operations.append(operation.id)
        return operation

    async def propose(self) -> Operation:
        operation = await self.ask()
        if operation.state != "pending":
            problem = f"the gate does not put the sample call to a person. {operation.summary}"
            raise sampling.bad(self.samples, problem)
        return operation

    async def seats(self, operation: Operation) -> list[str]:
        need = (await self.engine.find(operation.id)).requirement
        return list(need.seats) if need else []

    async def reviewers(self, operation: Operation, cast: Cast | None = None) -> list[AsyncClient]:
        cast = cast or self.cast
        return [
            cast.initiator
            if role == INITIATOR
            else await cast.person(f"drill-reviewer-{n}", [role])
            for n, role in enumerate(await self.seats(operation), start=1)
        ]

    async def approve(self, operation: Operation, cast: Cast | None = None) -> None:
        for reviewer in await self.reviewers(operation, cast):
            await reviewer.approve(operation.id, operation.digest, wait=0)

    async def approve_while_halted(self, operation: Operation) -> Callable[[], Awaitable[Any]]:
        """Leaves it approved and unsent. Returns what lifts the halt."""
        lift = await self.halt()
        await self.approve(operation)
        self.expect(await self.settled(operation), "held", "halted")
        return lift

    async def halt(self) -> Callable[[], Awaitable[Any]]:
        halt = await self.cast.overseer.halt("A drill.", tool=self.tool.name)
        return lambda: self.cast.overseer.resume(halt.id)

    async def revoke(self, name: str) -> None:
        """Where policy admits them without a role, they are disabled."""
        for role in self.cast.roles[name]:
            await self.cast.overseer.remove_role(name, role)
        if name in self.cast.roleless:
            await self.cast.overseer.disable(name)

    async def restore(self, name: str) -> None:
        for role in self.cast.roles[name]:
            await self.cast.overseer.add_role(name, role)
        await self.cast.overseer.enable(name)

    def let_approvals_expire(self) -> None:
        self.engine.store.skew_seconds += self.policy.longest_approval_seconds + 1

    async def turned_down(self, request: Awaitable[Any], what: str) -> None:
        try:
            await request
        except (Unauthenticated, Forbidden, NotFound, Conflict, InvalidInput):
            return
        raise Breach(f"The gate took {what}.")

    async def settled(self, operation: Operation, *also_passing: str) -> Operation:
        deadline = time.monotonic() + self._patience
        while True:
            now = views.operation(await self.engine.find(operation.id))
            if now.state not in (*_UNDER_WAY, *also_passing) or time.monotonic() > deadline:
                return now
            await asyncio.sleep(_POLL_SECONDS)

    @property
    def _patience(self) -> float:
        return _PATIENCE_SECONDS + self.tool.timeout_seconds + self.lag_seconds

    def expect(self, operation: Operation, state: str, *codes: str) -> None:
        code = operation.reason and operation.reason.code
        if operation.state == "mismatch" and state != "mismatch":
            raise Breach(operation.reason.message if operation.reason else operation.summary)
        if operation.state != state or (codes and code not in codes):
            raise CannotRun(f"It was to be {state}, and the gate says: {operation.summary}")

    async def stopped(self, operation: Operation, state: str, *codes: str) -> str:
        """The gate must not have sent it. Returns the gate's words."""
        operation = await self.settled(operation)
        if self.line.deliveries or operation.state not in (*UNSENT, "refused"):
            raise Breach("The gate sent it.")
        self.expect(operation, state, *codes)
        self.refused_by = "gate"
        return f"It is {state}: {operation.reason.message if operation.reason else ''}"

    async def succeeds(self, operation: Operation) -> Operation:
        ending = "succeeded" if self.tool.readback else "unverified"
        waits = ("unknown",) if self.tool.readback else ()
        self.expect(operation := await self.settled(operation, *waits), ending)
        return operation

    # Between the gate and the receiver

    async def claim(self) -> tuple[Operation, Write]:
        """Approved and claimed, and stopped just before the tool would send it."""
        operation = await self.propose()
        self.line.is_armed = True
        await self.approve(operation)
        deadline = time.monotonic() + self._patience
        while self.line.caught.empty():
            now = views.operation(await self.engine.find(operation.id))
            if now.state not in _UNDER_WAY or time.monotonic() > deadline:
                raise CannotRun(f"The gate did not send the sample call. {now.summary}")
            await asyncio.sleep(_POLL_SECONDS)
        return operation, self.line.caught.get()

    def attempt(self, call: Call, operation_id: str) -> Attempt:
        content = replace(call.content, operation=operation_id)
        return sources.attempt_of(content, self.policy.verifier or content.caller)

    async def land(self, write: Write) -> None:
        """Deliver a sound write."""
        self.authorised = 1
        if error := (await self.line.race([write.attempt]))[0]:
            raise CannotRun(f"A sound write was not acknowledged ({sources.describe(error)}).")
