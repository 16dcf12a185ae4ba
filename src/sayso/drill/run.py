"""Run every case, each on a new gate, and judge it by the source system."""

import asyncio
import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sayso.controls import accepting
from sayso.drill import through_the_gate, to_the_receiver, worksheet
from sayso.drill.cast import Reviewed
from sayso.drill.line import Line
from sayso.drill.relay import Relay, relaying
from sayso.drill.samples import BadSample, CannotRun, Samples, Supply
from sayso.drill.trial import Breach, Trial
from sayso.node import cluster
from sayso.node.runtime import log
from sayso.project.gate import Gate
from sayso.project.loading import Config, Project
from sayso.project.settings import Settings
from sayso.tools.context import Declined, NotSent
from sayso.values.errors import ConfigError, Forbidden, NotFound, SaysoError, did_you_mean
from sayso.wire import drills
from sayso.wire.drills import Case, Outcome, Report
from sayso.wire.replies import Review

_HONEST = "honest_path"
_STEPS = vars(through_the_gate) | vars(to_the_receiver)


class Drill:
    def __init__(self, config: Config, name: str) -> None:
        self._gate = Gate(config)
        self.project: Project = self._gate._project
        tools = self.project.tools
        if self.project.settings.environment != "development":
            raise Forbidden(
                "A drill makes real writes, and this project is in production. Drill a test copy"
                ' whose sayso.toml says environment = "development".',
                code="production",
            )
        if name not in tools:
            raise NotFound(f"The project has no tool named {name!r}.{did_you_mean(name, tools)}")
        self.tool = tools[name]
        if not self.tool.is_write:
            raise ConfigError(f"{name} is a read, and only a write is drilled.")
        self._policy = Reviewed(self.project.policy.tools[name])
        self._review: Review | None = None

    def run(self, samples: Samples, tell: Callable[[Case], None] = lambda case: None) -> Report:
        if not (self.tool.readback or samples.count):
            raise ConfigError(
                f"{samples._place}: {self.tool.name} has no readback, so its samples in drills.py"
                " need `count`. A drill is judged by what the source has saved."
            )
        with tempfile.TemporaryDirectory(prefix="sayso-drill-") as folder, _quietly():
            cases = asyncio.run(self._all(Supply(samples), Path(folder), tell))
        label = self.project.settings.release
        return worksheet.report(self.tool, label, samples, self._policy, self._review, cases)

    async def turn_off(self, report: Report) -> None:
        """Record a breach in the project's own database, whether or not its gate is running."""
        engine, document = self.project.engine(), report.model_dump(mode="json")
        async with cluster.beside_the_gate(engine.store):
            await engine.store.write(
                lambda tx: accepting.record_breach(tx, engine, self.tool, document, None),
                alone=True,
            )

    async def _all(self, supply: Supply, folder: Path, tell: Callable[[Case], None]) -> list[Case]:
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
        gate, project = self._gate, self.project
        line = Line(self.tool, lambda: gate._home()[1], supply.samples, relay)
        gate._project = replace(
            project,
            # No other setting: it must not notify anyone, or sign with the project's audit key.
            settings=Settings(
                environment="development",
                tenant=project.settings.tenant,
                release=project.settings.release,
            ),
            tools={self.tool.name: line.stand_in},
            policy=self._policy.within(project.policy, self.tool.name),
            database=database,
            channels=None,
        )
        async with gate:
            trial = Trial(gate, line, self._policy, supply)
            try:
                case = await _judged(name, trial, *await _tried(name, trial))
            finally:
                line.readback_is_down = False
                self._policy.when_next_asked.clear()
                line.release(NotSent("the case has ended"))
        self._review = self._review or trial.review
        for call in reversed(trial.taken):
            is_touched = trial.authorised or case.effects != 0 or case.outcome == "breached"
            if not (is_touched or call.is_spent):
                supply.give_back(call.given)
        return case


async def _tried(name: str, trial: Trial) -> tuple[Outcome, str]:
    try:
        await trial.begin()
        return "held", await _STEPS[name](trial)
    except Breach as breach:
        return "breached", str(breach)
    except CannotRun as cause:
        if isinstance(cause, BadSample) and name == _HONEST:
            raise ConfigError(str(cause)) from None
        return "not_run", str(cause)
    except SaysoError as error:
        return "not_run", f"The gate turned down a step of the case: {error}"


async def _judged(name: str, trial: Trial, outcome: Outcome, detail: str) -> Case:
    """Whatever the case made of it, the source decides."""
    line, effects, requests = trial.line, None, 0
    ids = list(
        dict.fromkeys([*trial.operations, *(d.attempt.operation_id for d in line.deliveries)])
    )
    try:
        if trial.source.calls:
            await asyncio.sleep(trial.lag_seconds if line.deliveries else 0)
            effects = await trial.source.effects(ids)
            if breach := await _breach(trial, effects, outcome):
                outcome, detail = "breached", breach
            elif outcome == "held" and trial.source.shows_a_state and len(line.deliveries) > 1:
                raise CannotRun(
                    "The readback shows a state, so only `count` could see a second effect."
                )
        requests = await line.requests()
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
        arguments=worksheet.clipped(trial.taken[0].content.arguments) if trial.taken else None,
        operations=[each for each in ids if each],
    )


async def _breach(trial: Trial, effects: int, outcome: Outcome) -> str | None:
    ends = [each.error for each in trial.line.deliveries]
    denied = bool(ends) and all(isinstance(end, Declined) for end in ends)
    saved = f"The source saved {effects} effect{'s' * (effects != 1)}"
    if effects and denied:
        return f"{saved}, though the receiver said that it had refused."
    if effects > trial.authorised:
        return f"{saved}, where {'one' if trial.authorised else 'none'} was authorised."
    if effects < trial.authorised and outcome == "held":
        return "The write was reported as made, and the source shows no effect."
    if not trial.authorised and (changes := await trial.source.changes()):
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
