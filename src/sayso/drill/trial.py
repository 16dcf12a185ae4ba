"""The harness as a drill sets it up for one case, with the steps that only a drill takes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sayso.drill.calls import Call, Calls
from sayso.drill.cast import AlwaysReviewed, DrillCast
from sayso.drill.gate import DrillGate
from sayso.drill.samples import Supply
from sayso.harness.steps import Breach, Harness, check
from sayso.kernel.checks.policy import Question
from sayso.kernel.lifecycle import UNSENT
from sayso.presentation import vocabulary
from sayso.tools.context import Attempt
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound, Unauthenticated
from sayso.wire.replies import Operation, Review

_PATIENCE_SECONDS = 30  # on top of the tool's own time-out and lag


class Trial(Harness):
    gate: DrillGate
    cast: DrillCast
    call: Call

    def __init__(self, gate: DrillGate, policy: AlwaysReviewed, supply: Supply) -> None:
        self.lag_seconds = gate.tool.readback.lag_seconds if gate.tool.readback else 0
        super().__init__(gate, _PATIENCE_SECONDS + gate.tool.timeout_seconds + self.lag_seconds)
        self.policy, self._supply = policy, supply
        self.calls = Calls(
            self.source, self.tool, supply, supply.samples.tenant or gate.engine.home
        )
        self.refused_by: str | None = None
        self._turned_down: dict[str, str] = {}  # the gate's answer to each trick
        self.review: Review | None = None

    def begin(self) -> None:
        self.call = self.calls.take()
        self.arguments = self.call.content.arguments
        if self._supply.samples.requests:  # so that a fault in it is not taken for a lost write
            self._supply.number("requests", self.call.content.operation)
        self.cast = self.cast_of(self.call.content.tenant)
        if verifier := self.policy.verifier:
            self.gate.enrol(verifier, "service", roles=self.policy.reading_roles)
        if receiver := self.tool.guarded_by:
            self.gate.receiver_token = self.gate.enrol(receiver, "service")

    def cast_of(self, tenant: str) -> DrillCast:
        question = Question(self.call.content, self.call.reading.snapshot, [], time=time.time())
        return DrillCast(self.gate, tenant, self.policy, question)

    def propose(self, **options: Any) -> Operation:
        operation = self.ask(**options)
        if operation.state != "pending":
            problem = f"the gate does not put the sample call to a person. {operation.summary}"
            raise self._supply.bad(problem)
        return operation

    def halt(self) -> str:
        return self.cast.owner.halt("A drill.", tool=self.tool.name).id

    @contextmanager
    def approved_and_unsent(self, operation: Operation) -> Iterator[None]:
        """A halt keeps it so inside the block. After that the gate decides on it again."""
        halt_id = self.halt()
        self.approve(operation)
        self.expect(self.settled(operation), "held", "halted")
        yield
        self.cast.owner.resume(halt_id)
        self.settled(operation, "held")

    def let_approvals_expire(self) -> None:
        self.gate.engine.store.skew_seconds += self.policy.longest_approval_seconds + 1

    def stopped(self, operation: Operation, state: str, *codes: str) -> str:
        """The gate must not have sent it. Returns the gate's words."""
        operation = self.settled(operation)
        is_unsent = operation.state in (*UNSENT, "refused") and not self.gate.deliveries
        check(is_unsent, "The gate sent it.")
        self.expect(operation, state, *codes)
        self.refused_by = "gate"
        tricks = [f"The gate turned down {what}: {why}" for what, why in self._turned_down.items()]
        if tricks and state == "pending":  # why it waits is the same in all of these cases
            return " ".join([*tricks, "The request went on waiting."])
        why = operation.reason.message if operation.reason else ""
        return " ".join([*tricks, f"{vocabulary.standing(operation)}: {why}"])

    def turned_down(
        self, what: str, request: Callable[..., object], *values: Any, **options: Any
    ) -> None:
        try:
            request(*values, **options)
        except (Unauthenticated, Forbidden, NotFound, Conflict, InvalidInput) as error:
            self._turned_down.setdefault(what, f"\u201c{error}\u201d")
        else:
            raise Breach(f"The gate took {what}.")

    def attempt(self, call: Call, operation_id: str) -> Attempt:
        return self.source.attempt(call.content._replace(operation=operation_id))
