"""Internal. A real gate around one tool, with the moment of its write in the test's hands."""

import asyncio
import json
import queue
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from sayso.kernel.evidence import AlreadyApplied, Finding
from sayso.kernel.operations import Baseline
from sayso.kernel.proposals import Content
from sayso.node.runtime import Engine
from sayso.project import loading
from sayso.project.gate import Gate
from sayso.project.interception import HOLD_SECONDS, Interceptor, Write
from sayso.server import listening
from sayso.tools.context import Accepted, Attempt
from sayso.tools.declaration import Declaration
from sayso.tools.tool import Tool
from sayso.tools.toolset import Toolset, declarations
from sayso.values.errors import ConfigError, did_you_mean
from sayso.wire.replies import Operation
from sayso.writes import closing, readback, sources

T = TypeVar("T")
Arguments = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A tool, and the means to look at its system without going through that tool."""

    tool: Tool
    arguments: Callable[[], Arguments]
    """Prepares a record that nothing has touched, and returns a call that should succeed on it."""
    count: Callable[[Arguments], int]
    """How many times the source holds that call's effect. It must not use the tool's readback."""
    change: Callable[[Arguments], object] | None = None
    """Moves that record's version, as someone else would. Needed where versions are enforced."""
    declined: Callable[[], Arguments] | None = None
    """Like `arguments`, for a call that the receiver refuses."""
    outage: Callable[[], AbstractContextManager[object]] | None = None
    """The system cannot be reached, or fails every request, inside this context."""
    tenant: str = "default"
    patience: float = 60
    """Seconds after which a case gives up waiting for the gate."""


def tool_from(config: loading.Config, name: str) -> Tool:
    """A tool of a project, such as one that sayso.toml declares. Its database is not opened."""
    tools = loading.load(config).tools
    if name not in tools:
        raise ConfigError(f"The project has no tool named {name!r}.{did_you_mean(name, tools)}")
    return Tool(tools[name])


class KitGate:
    """Where a guarded receiver redeems. It answers there while a case runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listener = listening.bind("127.0.0.1", 0)
        self.url = listening.url_of(self._listener)

    def token_for(self, service: str, *, tenant: str = "default") -> str:
        """The credential of the service that the tool names in `guarded_by`."""
        return Gate(self._config(tenant)).enrol(service, "service")

    def _config(self, tenant: str, more: str = "") -> Path:
        path = self._folder / "sayso.toml"
        path.write_text(f'environment = "development"\ntenant = {json.dumps(tenant)}\n{more}')
        return path

    @contextmanager
    def _serving(self, gate: Gate) -> Iterator[None]:
        server, listener = listening.server_for(gate.app), self._listener.dup()
        thread = threading.Thread(target=lambda: asyncio.run(server.serve([listener])))
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()

    def _close(self) -> None:
        self._listener.close()


class Rig:
    def __init__(self, subject: Subject, address: KitGate) -> None:
        self.subject, self.tool = subject, subject.tool._declaration
        if not self.tool.is_write:
            raise ConfigError(f"{self.tool.name} is a read, and has no guarantees to test.")
        self._address = address
        self._stack = ExitStack()
        self._is_queued = False
        self._tap = Interceptor(self.tool, lambda: self._gate._home()[1])

    def __enter__(self) -> "Rig":
        toolset = Toolset("kit", owner=self.tool.owner)
        toolset._declarations[self.tool.name] = self._stand_in()
        declarations([toolset])
        policy = f'[tools.{self.tool.name}]\ncallers = ["kit"]\nreview = "never"\n'
        self._gate = Gate(self._address._config(self.subject.tenant, policy), toolsets=[toolset])
        with ExitStack() as stack:
            stack.enter_context(self._gate)
            if self.tool.guarded_by:
                stack.enter_context(self._address._serving(self._gate))
            self._agent = self._gate.client(self._gate.enrol("kit-agent", "agent", roles=["kit"]))
            token = self._gate.enrol("kit-owner", "person", roles=[self.tool.owner])
            self._owner = self._gate.client(token)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._tap.release(ConnectionError())
        self._stack.close()

    @property
    def resends(self) -> bool:
        """Whether the receiver keeps an id long enough for this gate to send a write again."""
        longest = self.tool.timeout_seconds + HOLD_SECONDS + self.subject.patience
        return self.tool.keyed_seconds > longest

    def _stand_in(self) -> Declaration:
        tool = self._tap.stand_in
        # Who may read back is a matter of policy, which is not under test.
        tool.readback = tool.readback and replace(tool.readback, permission=None)
        return tool

    def _run(self, work: Callable[[Engine], Coroutine[Any, Any, T]]) -> T:
        return self._gate._block(work)

    def call(self, arguments: Arguments) -> Operation:
        """Through the gate, with nothing in the way."""
        return self._agent.call(self.tool.name, arguments, wait=self.subject.patience)

    def claim(self, arguments: Arguments, repeat_of: str | None = None) -> Write:
        """Have the gate claim the call, and stop just before the tool would send it."""
        self._tap.is_armed = True
        operation = self._agent.call(self.tool.name, arguments, repeat_of=repeat_of, wait=0)
        if operation.state == "pending":
            self._owner.approve(operation.id, operation.digest, wait=0)
        deadline = time.monotonic() + self.subject.patience
        while time.monotonic() < deadline and operation.state in ("pending", "ready", "running"):
            try:
                return self._tap.caught.get(timeout=0.05)
            except queue.Empty:
                operation = self._agent.get(operation.id)
        raise AssertionError(f"The gate did not send the subject's call: {operation.summary}")

    def answer(self, write: Write, error: BaseException | None) -> Operation:
        """Tell the gate how the write ended, and return its first conclusion."""
        write.answer.set_result(error)
        return self._agent.get(write.attempt.operation_id, wait=self.subject.patience)

    def send(self, attempt: Attempt) -> BaseException | None:
        """Run the tool's write. None is an acknowledgement, or a promise to apply it later."""
        return self.race([attempt])[0]

    def race(self, attempts: Sequence[Attempt]) -> list[BaseException | None]:
        errors = self._run(lambda engine: self._tap.race(attempts))
        self._is_queued |= any(isinstance(each, Accepted) for each in errors)
        return [None if isinstance(each, Accepted) else each for each in errors]

    def count(self, arguments: Arguments, expected: int) -> int:
        """The subject's count. A receiver that queues its writes gets time to reach `expected`."""
        deadline = time.monotonic() + self.subject.patience * self._is_queued
        while (count := self.subject.count(arguments)) < expected and time.monotonic() < deadline:
            time.sleep(0.05)
        return count

    def fence(self, attempt: Attempt) -> object:
        """The state that the fence gives, or the error that it raises."""
        fence = self.tool.fence
        assert fence
        try:
            return closing.state_in(self._run(lambda engine: self._tap.invoke(fence, attempt)))
        except AlreadyApplied:
            return "applied"
        except sources.FAULTS as error:
            return error

    def read_back(self, attempt: Attempt) -> Finding:
        """What the gate would make of the source now, had this been the proposal."""
        content = Content(
            operation=attempt.operation_id,
            tenant=attempt.tenant,
            initiator=attempt.initiator,
            caller=attempt.caller,
            tool=self.tool.name,
            build=self.tool.build,
            target=None,
            arguments=dict(attempt.arguments),
            currency=attempt.currency,
            expected_version=attempt.expected_version,
        )
        baseline: Baseline | None = (
            {} if self.tool.readback and self.tool.readback.reads_before else None
        )
        return self._run(
            lambda engine: readback.find_as(engine, self.tool, content, attempt.reader, baseline)
        )

    def normalised(self, arguments: Arguments, currency: str | None) -> Arguments:
        declared = self.tool.arguments
        plain = json.loads(json.dumps(dict(arguments), default=str))
        return declared.in_currency(declared.normalise(plain), currency)

    def settled(self, operation: Operation) -> Operation:
        """Once the gate no longer says `unknown`, or the subject's patience is over."""
        deadline = time.monotonic() + self.subject.patience
        while operation.state in ("running", "unknown") and time.monotonic() < deadline:
            time.sleep(0.05)
            operation = self._agent.get(operation.id)
        return operation
