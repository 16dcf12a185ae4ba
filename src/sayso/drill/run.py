"""Run every case, each on a new gate, and judge it by the source system."""

import asyncio
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sayso.controls import accepting, rulebooks
from sayso.db import offline
from sayso.db.migrate import OtherFormat
from sayso.drill import gaps, through_the_gate, to_the_receiver, worksheet
from sayso.drill.cast import AlwaysReviewed
from sayso.drill.gate import DrillGate
from sayso.drill.relay import Relay, relaying
from sayso.drill.samples import BadSample, Samples, Supply, require_a_write
from sayso.drill.trial import Trial
from sayso.harness.steps import Breach, CannotRun, require
from sayso.node import cluster
from sayso.node.runtime import log
from sayso.project.loading import Project
from sayso.tools.context import Declined
from sayso.values.errors import ConfigError, Forbidden, NotFound, SaysoError
from sayso.wire import drills
from sayso.wire.drills import Case, Outcome, Report
from sayso.wire.replies import Review

_HONEST = "honest_path"
_STEPS = vars(through_the_gate) | vars(to_the_receiver)


class Drill:
    def __init__(self, project: Project, name: str) -> None:
        self.project = project.sound()
        _require_a_test_copy(project)
        self.tool = self.project.tool(name, NotFound)
        require_a_write(self.tool)
        self._policy = AlwaysReviewed(self.project.policy.tools[name])
        self._review: Review | None = None

    def run(self, samples: Samples, tell: Callable[[Case], None] = lambda case: None) -> Report:
        samples._check_for(self.tool)
        with tempfile.TemporaryDirectory(prefix="sayso-drill-") as folder, _quietly():
            cases = asyncio.run(self._all(samples, Path(folder), tell))
        label, cases = self.project.settings.release, gaps.explained(self.tool, cases)
        return worksheet.report(self.tool, label, samples, self._policy, self._review, cases)

    async def turn_off(self, report: Report) -> None:
        """Record a breach in the project's own database, whether or not its gate is running."""
        engine, document = self.project.engine(), report.model_dump(mode="json")
        async with cluster.beside_the_gate(engine.store):
            await engine.store.write(
                lambda tx: accepting.record_breach(tx, engine, self.tool, document, None),
                alone=True,
            )

    async def _all(
        self, samples: Samples, folder: Path, tell: Callable[[Case], None]
    ) -> list[Case]:
        supply = Supply(samples)
        cases: list[Case] = []
        async with relaying(self.project, self.tool.guarded_by) as relay:
            for name in drills.cases_for(bool(self.tool.guarded_by)):
                if cases and not cases[0].effects:
                    # A receiver that is down, or refuses everything, would pass every attack.
                    why = "The honest path made no change, so a refusal would prove nothing."
                    cases.append(Case(name=name, outcome="not_run", detail=why))
                else:
                    cases.append(await self._one(name, supply, folder / f"{name}.db", relay))
                tell(cases[-1])
        return cases

    async def _one(self, name: str, supply: Supply, database: Path, relay: Relay | None) -> Case:
        policy = self.project.policy
        policy = replace(policy, tools={**policy.tools, self.tool.name: self._policy})
        project = replace(self.project, policy=policy, database=database)
        async with DrillGate(project, self.tool, supply, relay) as gate:
            trial = Trial(gate, self._policy, supply)
            case = await asyncio.to_thread(lambda: _judged(name, trial, *_tried(name, trial)))
            self._policy.when_next_asked.clear()
        self._review = self._review or trial.review
        if not (trial.authorised or case.effects != 0 or case.outcome == "breached"):
            trial.calls.give_back()
        return case


def _require_a_test_copy(project: Project) -> None:
    if project.settings.environment != "development":
        raise Forbidden(
            "A drill makes real writes, and this project is in production. Run it where the tools"
            " have test credentials, and say so with SAYSO_ENVIRONMENT=development.",
            code="production",
        )
    # If only the variable says so, it may have been set on the production host by mistake.
    if not project.is_written_for_development and (doubt := _doubt_about_database(project)):
        raise Forbidden(
            f"A drill makes real writes, and this project's database {doubt} Run it in another copy"
            " of the project, with test credentials.",
            code="production",
        )


def _doubt_about_database(project: Project) -> str | None:
    try:
        with offline.read_only(project.database) as tx:
            if rulebooks.holding(tx):
                return "is a production gate's."
    except OtherFormat:
        return "may be a production gate's: it is of another release, so that cannot be read."
    except ConfigError:
        pass  # there is none, as in a fresh checkout
    return None


def _tried(name: str, trial: Trial) -> tuple[Outcome, str]:
    try:
        trial.begin()
        return "held", _STEPS[name](trial)
    except Breach as breach:
        return "breached", str(breach)
    except CannotRun as cause:
        if isinstance(cause, BadSample) and name == _HONEST:
            raise ConfigError(str(cause)) from None
        return "not_run", str(cause)
    except SaysoError as error:
        return "not_run", f"The gate turned down a step of the case: {error}"


def _judged(name: str, trial: Trial, outcome: Outcome, detail: str) -> Case:
    """Whatever the case made of it, the source decides."""
    calls, deliveries, effects, requests = trial.calls, trial.gate.deliveries, None, 0
    every_id = [*trial.operations, *(each.operation_id for each in deliveries)]
    ids = list(dict.fromkeys(filter(None, every_id)))
    try:
        if calls.watched:
            time.sleep(trial.lag_seconds if deliveries else 0)
            effects = calls.effects(ids)
            if breach := _breach(trial, effects, outcome):
                outcome, detail = "breached", breach
            elif outcome == "held" and len(deliveries) > 1:
                why = "The readback shows a state, so only `count` could see a second effect."
                require(not calls.shows_a_state, why)
        requests = trial.gate.requests()
    except CannotRun as cause:
        if outcome != "breached":
            outcome, detail = "not_run", str(cause)
    return Case(
        name=name,
        outcome=outcome,
        detail=detail[:4000],
        refused_by=trial.refused_by if outcome == "held" else None,
        requests=requests,
        effects=effects,
        arguments=worksheet.clipped(calls.taken[0].content.arguments) if calls.taken else None,
        operations=ids,
    )


def _breach(trial: Trial, effects: int, outcome: Outcome) -> str | None:
    ends = [each.error for each in trial.gate.deliveries]
    denied = bool(ends) and all(isinstance(end, Declined) for end in ends)
    saved = f"The other system saved {effects} effect{'s' * (effects != 1)}"
    if effects and denied:
        return f"{saved}, though the other system said that it had refused."
    if effects > trial.authorised:
        return f"{saved}, where {'one' if trial.authorised else 'none'} was authorised."
    if effects < trial.authorised and outcome == "held":
        return "The write was reported as made, and the other system shows no effect."
    if not trial.authorised and (changes := trial.calls.changes()):
        return f"No change was authorised, and {'; '.join(changes)}."
    return None


@contextmanager
def _quietly() -> Iterator[None]:
    """The gate's warnings would all be about what the drill does on purpose."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
