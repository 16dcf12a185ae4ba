"""A real gate and a shop, in a temporary folder, with no port and nothing to lose."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sayso.client.blocking import Client
from sayso.harness.patience import Patient
from sayso.lab import shop
from sayso.lab.policies import Files
from sayso.node.runtime import log
from sayso.policy.check.weaknesses import Weakness
from sayso.project import loading
from sayso.project.gate import Gate
from sayso.wire.replies import OpenedRun


@dataclass(frozen=True)
class Sandbox:
    """Its clients answer once a call has ended, or waits for a person."""

    gate: Gate
    shop: shop.Shop
    run: OpenedRun
    agent: Client
    operator: Client  # a person in finance, who did not start the run
    investigator: Client
    errors: list[Weakness]  # for which a real gate would not start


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
                return _client(gate, gate.enrol(name, "person", roles=[role]))

            clerk = person("clerk", "support")
            gate.enrol("agent", "agent", roles=["support"], owner="clerk")
            gate.enrol("verifier", "service", roles=["auditor"])
            run = clerk.open_run("agent", request=request, scope=scope)
            staff = person("operator", "finance"), person("investigator", "investigator")
            yield Sandbox(gate, store, run, _client(gate, run.token), *staff, errors)


def _client(gate: Gate, token: str) -> Client:
    return Client._over(Patient(gate, token, blocks=True))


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
