"""What each thing is found by: what its page shows this reader, and nothing else."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from sayso.audit.audit_sql import Entry
from sayso.db.base import load
from sayso.identity import visibility
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.proposals import readable
from sayso.kernel.model.runs import Run
from sayso.node.runtime import Engine
from sayso.plans import totals
from sayso.presentation import history, vocabulary
from sayso.queries import names, views
from sayso.queries.finding_sql import Stored
from sayso.queries.search.terms import Findable, folded
from sayso.values.reasons import Reason
from sayso.values.text import texts
from sayso.values.text.sentences import label
from sayso.wire import replies

_ID_OR_DIGEST = re.compile(rf"{names.ID.pattern}|[0-9a-f]{{24,}}")


def findable(
    ours: Iterable[str | None],
    theirs: Any = None,
    amounts: Iterable[Decimal | str] = (),
    times: Sequence[float] = (),
) -> Findable:
    """`ours` are names and messages, with ids among them. `theirs` is any JSON value."""
    own, sums = "\n".join(filter(None, ours)), [Decimal(each) for each in amounts]
    parts = [_ID_OR_DIGEST.sub("", own), *texts.leaves(theirs), *(f"{each:f}" for each in sums)]
    return Findable(folded("\n".join(parts)), own.lower(), sums, times)


def of_operation(
    engine: Engine, reader: Principal, op: Operation, approvals: Sequence[str] = ()
) -> Findable:
    """`approvals` are who approved it, for whom, and what they said."""
    seen, content = views.operation(visibility.as_seen_by(engine, reader, op)), op.content
    record = op.record if visibility.oversees(engine, reader, op) else None
    # A field that says Yes or No has no text. Or every invoice would be found as "on hold".
    fields = record.fields.items() if record else ()
    shown = [[label(name), it] for name, it in fields if not isinstance(it, bool | None)]
    shown += [[label(name), it] for name, it in seen.arguments.items() if not isinstance(it, bool)]
    ours = [
        *(op.id, op.run_id, seen.plan, op.digest, op.tool, label(op.tool), seen.currency),
        *(phrase.words for phrase in views.sentence(engine, op)),
        *(*op.agents, "for", op.initiator, *op.editors, *approvals),
        *_standings(seen),
        seen.reason.message if seen.reason else None,
    ]
    tool, total = engine.tools.get(op.tool), totals.total_of(engine, op)
    plain = [seen.arguments.get(name) for name in tool.arguments.money.plain] if tool else []
    amounts = [each for each in (total, *plain) if each and tool and content]
    return findable(
        ours,
        [op.target, readable(op.target), shown],
        amounts,
        [op.created_at, op.changed_at],
    )


def _standings(op: replies.Operation) -> Iterator[str]:
    yield vocabulary.standing(op)
    if op.state is State.REFUSED:  # "Not done" finds what was rejected or has expired, too
        yield vocabulary.STATES[op.state]


def roughly(engine: Engine, row: Stored, approvals: Sequence[str]) -> Findable | None:
    """Enough to rule most operations out without loading them. None if it cannot say."""
    it = engine.tools.get(row.tool)
    if it is None or it.arguments.money.is_itemised:  # its sum is not stored
        return None
    state = State(row.state)
    standings = [vocabulary.STATES[state]]
    if row.undone_at or (row.reason and state is not State.PENDING):  # it may be worded otherwise
        facts = {"state": state, "reason": load(row.reason, Reason), "undone_by": row.undone_at}
        standings.append(vocabulary.standing(replies.Operation.model_construct(None, **facts)))
    parts = [
        row.id,
        row.run_id,
        row.plan_id,
        row.tool,
        it.says,
        "for",
        row.reason,
        row.texts,
        row.body,
    ]
    text = folded("\n".join(filter(None, [*parts, *standings, *approvals])))
    return Findable(text, times=[row.created_at, row.changed_at], is_rough=True)


def of_run(run: Run) -> Findable:
    ours = [run.id, "task of", run.agent, "for", run.initiator, run.opened_by]
    said = [run.request, *(each.text for each in run.messages)]
    return findable(ours, said, times=[run.created_at])


def of_entry(entry: Entry) -> Findable:
    shown = history.name_of(entry.event, entry.detail.get("code"))
    ours = [entry.event, shown, entry.actor, entry.operation_id]
    ours += [label(entry.detail["tool"])] if entry.detail.get("tool") else []
    return findable([*ours, *texts.leaves(entry.detail)], times=[entry.recorded_at])
