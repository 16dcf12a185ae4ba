"""What an id stands for, in a sentence, for a reader who may see it."""

from collections.abc import Callable, Iterable
from functools import partial

from sayso.controls import halting, halts_sql
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine
from sayso.plans import plans_sql
from sayso.presentation import entries, vocabulary
from sayso.presentation.spans import Span, value, words
from sayso.queries import finding_sql, views
from sayso.runs import opening, runs_sql
from sayso.values.text.sentences import action
from sayso.writes.sql import operations_sql

ID = entries.ID


def kind_of(an_id: str) -> str:
    return an_id.partition("_")[0]


async def of(engine: Engine, identity: Identity, ids: Iterable[str]) -> dict[str, list[Span]]:
    """An id that names nothing is left out, exactly as one that is not theirs to see."""
    left, found = list(dict.fromkeys(ids)), dict[str, list[Span]]()

    def read(wanted: list[str], tx: Tx) -> int:
        part = next(finding_sql.in_parts(tx, wanted))
        for op in operations_sql.many(tx, part):
            if visibility.may_see(engine, identity, op):
                found[op.id] = vocabulary.sentence(views.operation(op), views.sentence(engine, op))
        for each in part:
            name = _OTHERS.get(kind_of(each))
            if name and (sentence := name(tx, engine, identity, each)):
                found[each] = sentence
        return len(part)

    while left:
        del left[: await engine.store.read(partial(read, left))]
    return found


def _plan(tx: Tx, engine: Engine, identity: Identity, plan_id: str) -> list[Span]:
    for step_id in finding_sql.one_step_of_each_kind(tx, plan_id):
        op = operations_sql.get(tx, step_id)
        if visibility.may_see(engine, identity, op):
            if op.step and op.step.was_gathered:
                return [words(f"the requests of {op.caller} that were decided together")]
            return [words("the plan "), value(plans_sql.get(tx, plan_id).title)]
    return []


def _run(tx: Tx, engine: Engine, identity: Identity, run_id: str) -> list[Span]:
    run = runs_sql.find(tx, run_id)
    if not (run and opening.may_see(engine, identity, run)):
        return []
    return [words(f"the task of {run.agent} for {run.initiator}")]


def _grant(tx: Tx, engine: Engine, identity: Identity, grant_id: str) -> list[Span]:
    if not (found := opening.visible_grant(tx, engine, identity, grant_id)):
        return []
    return [words(f"the standing approval of {action(found[0].tool)} by {found[0].maker}")]


def _halt(tx: Tx, engine: Engine, identity: Identity, halt_id: str) -> list[Span]:
    halt, _ = halts_sql.find(tx, halt_id) or (None, None)
    if not (halt and halting.may_see(engine, identity.caller, halt)):
        return []
    stopped = [action(halt.tool) if halt.tool else None, halt.agent]
    return [words(f"the halt of {' for '.join(filter(None, stopped)) or 'everything'}")]


_OTHERS: dict[str, Callable[[Tx, Engine, Identity, str], list[Span]]] = {
    "plan": _plan,
    "run": _run,
    "grant": _grant,
    "halt": _halt,
}
