"""Read the source system as the gate does, but outside any operation."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

from pydantic_core import to_jsonable_python

from sayso.harness.gate import ScratchGate
from sayso.kernel.evidence import AlreadyApplied
from sayso.kernel.model.operations import Baseline, Reading
from sayso.kernel.model.proposals import Content
from sayso.node.runtime import Engine
from sayso.tools.context import Attempt, Context
from sayso.tools.declaration import Declaration
from sayso.writes import confirm, drafting, readback, tool_code

P = ParamSpec("P")
T = TypeVar("T")


class Source:
    def __init__(self, gate: ScratchGate) -> None:
        self._gate, self._tool = gate, gate.tool

    def draft(
        self, parties: tuple[str, str, str], call: Mapping[str, Any]
    ) -> tuple[Content, Reading]:
        """What the gate would propose for this tenant, initiator and caller. Nothing is stored."""
        plain = to_jsonable_python(dict(call), serialize_unknown=True)
        draft = self._run(drafting.draft, parties, plain, None, 0.0)
        if draft.reading.misfit:
            raise draft.reading.misfit
        assert draft.operation.content
        return draft.operation.content, draft.reading

    def reading(self, content: Content) -> Reading:
        return self._run(readback.before, content, 0.0)

    def attempt(self, content: Content) -> Attempt:
        return tool_code.attempt_of(content, self._reader(content))

    def tenant_of(self, content: Content) -> str:
        """The tenant of the call's record, which the gate would not reveal. By default, home."""
        assert self._tool.loader
        asker = Context(tenant=content.tenant, initiator=content.initiator, caller=content.caller)
        values = self._tool.arguments.values(content.arguments, content.currency)
        record = self._run(tool_code.invoke, self._tool.loader.function, asker, values)
        return getattr(record, "tenant", None) or self._gate.engine.home

    def effects(self, content: Content) -> tuple[int, set[str]]:
        """How many effects carry the operation's id, and the ids of those that carry none."""
        assert self._tool.readback
        effects = self._run(readback.effects, content, self._reader(content))
        saved = [each for each in effects if each.status != "failed"]
        if self._tool.readback.is_state:  # someone else's change is no effect of this call
            expected = readback.expected(self._tool, content)
            return int(any(not expected.differences(each) for each in saved)), set()
        others = {each.id for each in saved if each.id and not each.operation_id}
        own = sum(each.operation_id == content.operation for each in saved)
        return own, others if self._tool.readback.reads_before else set()

    def verdict(self, attempt: Attempt) -> str:
        """What the gate would make of the source now, had it sent this attempt."""
        assert self._tool.readback
        parties = attempt.tenant, attempt.initiator, attempt.caller
        content = Content(
            *(attempt.operation_id, *parties, self._tool.name, self._tool.build),
            target=None,
            arguments=dict(attempt.arguments),
            currency=attempt.currency,
            expected_version=attempt.expected_version,
        )
        baseline: Baseline | None = {} if self._tool.readback.reads_before else None
        return self._run(readback.find_as, content, attempt.reader, baseline).verdict

    def fence(self, attempt: Attempt) -> object:
        """The state that the fence gives, or the error that it raises."""
        fence = self._tool.fence
        assert fence
        try:
            return confirm.state_in(self._gate._block(lambda _: self._gate.invoke(fence, attempt)))
        except AlreadyApplied:
            return "applied"
        except tool_code.FAULTS as error:
            return error

    def _reader(self, content: Content) -> str:
        return self._gate.engine.policy.tools[self._tool.name].verifier or content.caller

    def _run(
        self,
        step: Callable[Concatenate[Engine, Declaration, P], Coroutine[Any, Any, T]],
        *values: P.args,
        **named: P.kwargs,
    ) -> T:
        return self._gate._block(lambda engine: step(engine, self._tool, *values, **named))
