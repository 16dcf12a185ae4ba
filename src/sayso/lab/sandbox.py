"""A real gate and a shop, in a temporary folder, with no port and nothing to lose."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sayso.client.blocking import Client
from sayso.kernel.lifecycle import MOVING, State
from sayso.lab import shop
from sayso.lab.policies import Files
from sayso.node.runtime import Engine, log
from sayso.policy.check.weaknesses import Weakness
from sayso.project import loading
from sayso.project.gate import Gate
from sayso.wire.replies import OpenedRun, Operation
from sayso.writes import waiting
from sayso.writes.sql import operations_sql

_WAIT_SECONDS = 60


@dataclass(frozen=True)
class Sandbox:
    gate: Gate
    shop: shop.Shop
    run: OpenedRun
    agent: Client
    operator: Client  # a person in finance, who did not start the run
    investigator: Client
    errors: list[Weakness]  # for which a real gate would not start

    def settled(self, operation: Operation) -> Operation:
        """Once it has ended, or waits for a person."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while operation.state in MOVING and time.monotonic() < deadline:
            operation = self.agent.get(operation.id, wait=0.2)  # which also waits while pending
        return operation

    def reconsidered(self, operation_id: str) -> Operation:
        """The gate looks at waiting work again by itself, and gives no sign if nothing changes.
        So the same step is taken here, where its end can be seen."""

        async def advance(engine: Engine) -> None:
            found, now = await engine.store.read(
                lambda tx: (operations_sql.get(tx, operation_id), tx.now)
            )
            if found.state is State.PENDING:
                await waiting.advance(engine, found, now)

        self.gate._block(advance)
        return self.settled(self.agent.get(operation_id))


@contextmanager
def opened(
    files: Files, request: str, scope: Sequence[str], *, code: str | None = None
) -> Iterator[Sandbox]:
    with TemporaryDirectory(prefix="sayso-lab-") as place:
        folder = Path(place)
        store = shop.Shop(folder / "shop.db")
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        project = loading.load(folder, [shop.tools(store, code)])
        gate, errors = _UncheckedGate(project), [it for it in project.policy.findings if it.blocks]
        with ExitStack() as stack:
            with _without_the_development_warning():
                stack.enter_context(gate)

            def person(name: str, role: str) -> Client:
                return gate.client(gate.enrol(name, "person", roles=[role]))

            clerk = person("clerk", "support")
            gate.enrol("agent", "agent", roles=["support"], owner="clerk")
            gate.enrol("verifier", "service", roles=["auditor"])
            run = clerk.open_run("agent", request=request, scope=scope)
            staff = person("operator", "finance"), person("investigator", "investigator")
            yield Sandbox(gate, store, run, gate.client(run.token), *staff, errors)


class _UncheckedGate(Gate):
    """`Gate` refuses an unsound project, and must have no switch for that."""

    def __init__(self, project: loading.Project) -> None:
        # Without its findings, which would be logged as if they were the demo's own.
        self._set_up(replace(project, policy=replace(project.policy, findings=())))


@contextmanager
def _without_the_development_warning() -> Iterator[None]:
    """A development gate says that it is one when it starts, and the lab starts dozens."""

    def is_news(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith("Development:")

    log.addFilter(is_news)
    try:
        yield
    finally:
        log.removeFilter(is_news)
