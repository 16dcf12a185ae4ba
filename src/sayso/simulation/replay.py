"""Put recorded calls to another policy. No tool is called, and the gate's database is only read.

Each call is judged on the facts of its own time:

- Its arguments, record and origins are those of its last proposal.
- Roles come from the audit log. Those from a provider's groups are taken not to have lapsed.
- Limits count the calls that would have run under this policy, also before `since`. People are
  taken to decide as they did, and to approve what ran alone.
- Changes of a field are the writes that were really made before the call.
- A grant covers the call that spent it, if this policy would still let it.
- A possible duplicate still waits, if that is why it was first put to a person.

Calls that say nothing about policy are only counted, by cause: those stopped by a halt, a scope or
an earlier rejection, those whose record was never read, and those that retention has erased. Any
of them that a person rejected count as `rejected_not_replayed`, and leave the exit code alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from sayso.db import offline
from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import FOREVER, Operation
from sayso.kernel.model.principals import Principal
from sayso.node.runtime import Engine
from sayso.policy import clock
from sayso.runs import runs_sql
from sayso.simulation import history_sql, rehearsal
from sayso.simulation.history_sql import Recorded, RoleChange
from sayso.simulation.rehearsal import Verdict
from sayso.values.errors import InvalidInput
from sayso.writes import claim, history

# What came of it at the time.
Was = Literal["ran", "approved", "rejected", "undecided", "refused"]

_BY_POLICY = ("not_permitted", "policy_denied", "policy_error", "limit_reached", "cannot_verify")


@dataclass(frozen=True, slots=True)
class Compared:
    operation: Operation
    was: Was
    now: Verdict
    was_sent_when_closed: bool = False  # by the window of the policy that is tried

    @property
    def was_asked(self) -> bool:
        return self.was not in ("ran", "refused")

    @property
    def change(self) -> str | None:
        """A key of `CHANGES`."""
        return self._change_of_answer or ("now_held" if self.was_sent_when_closed else None)

    @property
    def _change_of_answer(self) -> str | None:
        was, now, need = self.was, self.now, self.operation.requirement
        if now.answer == "held":  # it runs alone, only later
            now = replace(now, answer="runs")
        if was == "refused":
            return None if now.answer == "refused" else f"refused_now_{now.answer}"
        if now.answer == "refused":
            return "rejected_now_refused" if was == "rejected" else "now_refused"
        if now.answer == "runs":
            return None if was == "ran" else f"{was}_now_runs"
        if was == "ran":
            return "ran_now_waits"
        return None if need and list(need.order.values()) == now.stages else "other_reviewers"


@dataclass(frozen=True, slots=True)
class Skipped:
    cause: str
    was_rejected: bool


# The most worrying first.
CHANGES = {
    "rejected_now_runs": "A person rejected or edited it, and it would run alone",
    "refused_now_runs": "Policy refused it, and it would run alone",
    "undecided_now_runs": "Nobody approved it, and it would run alone",
    "refused_now_waits": "Policy refused it, and a person could approve it",
    "now_refused": "Policy allowed it, and would refuse it",
    "ran_now_waits": "It ran alone, and would wait for a person",
    "now_held": "It was sent, and would be held until its window opens",
    "other_reviewers": "It would wait for other reviewers, or another number of them",
    "approved_now_runs": "A person approved it, and it would run alone",
    "rejected_now_refused": "A person rejected it, and policy would refuse it first",
}


def lead_in_seconds(engine: Engine) -> int:
    """How far before its start a replay must look, for limits to hold what they held then."""
    limits = (limit for tool in engine.policy.tools.values() for limit in tool.limits)
    return max((limit.window_seconds for limit in limits), default=0)


def replay(
    source: Tx,
    engine: Engine,
    since: float,
    is_wanted: Callable[[Operation], bool],
    at: datetime | None = None,
    earliest: float = 0.0,
) -> Iterator[Compared | Skipped | None]:
    """For each call: the comparison, or why there is none, or None if it was not asked for.

    With `at`, rules and windows see that time for every call, in place of the call's own.
    Calls before `earliest` are not counted against limits.
    """
    with offline.scratch() as tx:
        history.copy(source, tx, engine, since)
        for entry in history_sql.in_order(source, max(since - lead_in_seconds(engine), earliest)):
            if isinstance(entry, RoleChange):
                _change_roles(tx, entry)
                continue
            op = entry.operation
            misfit = _refit(engine, op)
            tx.now = op.created_at
            result = None
            if op.created_at >= since and is_wanted(op):
                result = misfit or _compare(tx, engine, entry, at)
            if _would_have_spent(op, result) and not misfit:
                claim.reserve(tx, engine, op)
            yield Skipped(result, _is_rejected(op)) if isinstance(result, str) else result


def _change_roles(tx: Tx, change: RoleChange) -> None:
    tenant, event, detail = change
    it = principals_sql.principal(tx, tenant, detail["principal"])
    if event == "principal_added":
        roles = frozenset(detail["roles"])
        it = Principal(tenant, detail["principal"], detail["kind"], roles, detail["owner"])
    if it is None:
        return
    if event == "group_roles_changed":
        principals_sql.save_group_roles(tx, it, detail["roles"], FOREVER)
        return
    if event == "role_granted":
        it = it.with_role(detail["role"])
    elif event == "role_revoked":
        it = replace(it, roles=it.roles - {detail["role"]})
    elif event in ("disabled", "enabled"):
        it = replace(it, disabled=event == "disabled")
    principals_sql.save_principal(tx, it)


def _refit(engine: Engine, op: Operation) -> str | None:
    """Restate this copy of a call for the tool as it is now, or say why that cannot be done."""
    tool, content = engine.tools.get(op.tool), op.content
    if content is None:
        return "its content is no longer stored"
    if tool is None:
        return "its tool is gone"
    if tool.loader and op.proposal.snapshot is None:
        return "its record was never read"
    if tool.currency and content.currency is None and content.build == tool.build:
        return "it was refused before its currency was set"
    try:
        if content.build != tool.build:
            tool.arguments.normalise(content.arguments)
        # It was recorded without a currency, before its money was declared as an Amount.
        if tool.currency and not content.currency:
            snapshot = op.proposal.snapshot
            op.proposal = tool.bind(content, snapshot).seal(op.proposal.number, snapshot)
            op.digest = op.proposal.digest
    except InvalidInput:
        return "its arguments no longer fit the tool"
    return None


def _compare(tx: Tx, engine: Engine, recorded: Recorded, at: datetime | None) -> Compared | str:
    op, _, grant, concern = recorded
    if op.supersedes:
        return "a reviewer proposed it, as an edit"
    if (was := _was(recorded)) is None:
        return "it was stopped for a cause other than policy"
    if grant:
        runs_sql.add_grant(tx, replace(grant, used=0, revoked_at=None, operation_id=None), None)
    rules = engine.policy.tools[op.tool]
    time = clock.timestamp(at, rules.local_zone) if at else None
    verdict = rehearsal.judge(tx, engine, replace(op, concern=concern), at=time)
    if grant:
        tx.run("DELETE FROM grants")  # it covers only the call that spent it
    is_closed = op.claimed_at and rules.window and not rules.window.is_open(time or op.claimed_at)
    return Compared(op, was, verdict, bool(is_closed))


def _was(recorded: Recorded) -> Was | None:
    op, approved, grant, _ = recorded
    if op.requirement and not grant:
        if _is_rejected(op):
            return "rejected"
        return "approved" if approved else "undecided"
    if op.claimed_at or op.awaits_window:
        return "ran"
    return "refused" if op.reason and op.reason.code in _BY_POLICY else None


def _is_rejected(op: Operation) -> bool:
    return op.standing in ("rejected", "superseded")


def _would_have_spent(op: Operation, result: Compared | str | None) -> bool:
    """People are taken to decide as they did, and to approve what ran."""
    answer = result.now.answer if isinstance(result, Compared) else "waits"
    is_sent = answer in ("runs", "held") or (answer == "waits" and op.claimed_at is not None)
    return op.is_write and is_sent and op.state is not State.FAILED
