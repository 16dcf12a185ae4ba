"""Load, inside a transaction, what the dispatch checks look at. Nothing here changes anything."""

from collections.abc import Sequence
from dataclasses import replace

from sayso.approvals import approvals_sql
from sayso.audit import audit_sql
from sayso.controls import builds_sql, halts_sql
from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.identity.sign_in import challenges, passkeys_sql
from sayso.kernel import duplicates
from sayso.kernel.checks import grants, votes
from sayso.kernel.duplicates import Twin
from sayso.kernel.facts import Facts
from sayso.kernel.model.operations import FOREVER, Neighbour, Operation, Reading
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.proposals import Snapshot
from sayso.kernel.model.review import Approval
from sayso.node import rules_sql
from sayso.node.runtime import Engine
from sayso.plans import plans_sql
from sayso.runs import backing, runs_sql
from sayso.writes import history, replays
from sayso.writes.sql import operations_sql, reservations_sql, schedule_sql


def load(tx: Tx, engine: Engine, op: Operation, reading: Reading, twins: Sequence[Twin]) -> Facts:
    content, rules = op.content, engine.policy.tools[op.tool]
    assert content
    approvals, people = _approvals_and_people(tx, op, engine)
    facts = Facts(
        now=tx.now,
        operation=op,
        tool=engine.traits[op.tool],
        rules=rules,
        reading=reading,
        people=people,
        is_accepted=is_accepted(tx, engine, op.tool, content.build),
        halts=halts_sql.halts(tx),
        verifier=verifier_of(tx, engine, op),
        approvals=approvals,
        twins=twins,
        neighbours=_neighbours(tx, op, reading) + replays.unseen_writes(tx, engine, op, reading),
    )
    if op.tool in engine.policy.history.readers:
        facts.changes = history.load(tx, engine, op, reading.snapshot or op.record)
    if rules.window and not op.claimed_at and rules.window.is_open(tx.now):
        tools = [name for name, it in engine.policy.tools.items() if it.window is rules.window]
        facts.neighbours = [*facts.neighbours, *schedule_sql.held_before(tx, op, tools)]
    if op.step and not op.is_new:
        facts.plan = plans_sql.get(tx, op.step.plan)
    if op.undoes and not op.claimed_at:
        facts.original = operations_sql.get(tx, op.undoes)
    if op.run_id:
        facts.grants = [
            backing.load(tx, engine, grant, op.tenant)
            for grant in runs_sql.grants(tx, op.run_id)
            if grant.is_live(tx.now) and (grant.used < grant.uses or grants.is_usable(grant, op))
        ]
    if op.is_write and (rules.limits or facts.grants):
        facts.total = engine.tools[op.tool].arguments.total(content.arguments)
        # A write that is checked again is not charged for those that were claimed after it.
        until = op.claimed_at or FOREVER
        facts.usage = [reservations_sql.usage(tx, it, op.as_counted, until) for it in rules.limits]
    return facts


def as_last_read(tx: Tx, engine: Engine, op: Operation, snapshot: Snapshot | None = None) -> Facts:
    """Present policy and authority, with the record as the gate last read it."""
    reading = Reading(tx.now, snapshot or op.record)
    return load(tx, engine, op, reading, twins(tx, engine, op, reading))


def look_ahead(tx: Tx, engine: Engine, op: Operation, reading: Reading) -> None:
    """The lookups that most claims make. One that is left out here only costs a round trip."""
    rules_sql.in_force(tx)
    twins(tx, engine, op, reading)
    _approvals_and_people(tx, op, engine)
    is_accepted(tx, engine, op.tool, engine.traits[op.tool].build)
    halts_sql.halts(tx)
    _neighbours(tx, op, reading)


def twins(tx: Tx, engine: Engine, op: Operation, reading: Reading) -> list[Twin]:
    found = operations_sql.twins(tx, op) if op.is_write else []
    return duplicates.relevant(found, engine.traits[op.tool], reading, tx.now) if found else []


def votes_on(tx: Tx, op: Operation, engine: Engine | None = None) -> votes.Votes:
    """With `engine`, a signature counts only if its passkey works on this very gate."""
    return votes.count(op, op.concern, *_approvals_and_people(tx, op, engine))


def is_accepted(tx: Tx, engine: Engine, tool: str, build: str) -> bool:
    if tool in engine.tools and engine.tools[tool].drift:
        return False
    accepted = builds_sql.acceptance(tx, tool, build, engine.release)
    # A development gate accepts builds in nobody's name, which counts for nothing in production.
    return accepted is not None and (engine.development or accepted[0] is not None)


def verifier_of(tx: Tx, engine: Engine, op: Operation) -> Principal | None:
    name = engine.policy.tools[op.tool].verifier
    return principals_sql.principal(tx, engine.home, name) if name else None


def _approvals_and_people(
    tx: Tx, op: Operation, engine: Engine | None
) -> tuple[list[Approval], dict[str, Principal]]:
    approvals = [] if op.is_new else approvals_sql.approvals(tx, op.id)
    approvals = [with_passkey(tx, op, each, engine) for each in approvals]
    approvers = [name for each in approvals if each.kind == "person" for name in sorted(each.names)]
    return approvals, principals_sql.principals(
        tx, op.tenant, [*op.agents, op.initiator, *op.barred, *approvers]
    )


def with_passkey(tx: Tx, op: Operation, approval: Approval, engine: Engine | None) -> Approval:
    """With what the kernel needs in order to check its signature, if it has one."""
    it = passkeys_sql.find(tx, approval.signature.passkey) if approval.signature else None
    if it is None or it.standing != "confirmed" or (engine and not challenges.works(engine, it)):
        return approval
    # From the log, which is sealed, and not from the approval's own row, which is not.
    entries = audit_sql.of_operations(tx, [op.id, op.undoes or op.id], ["withdrawn"])
    times = [each.recorded_at for each in entries if each.actor in approval.names]
    return replace(approval, passkey=it.key, last_withdrawal=max(times, default=0.0))


def _neighbours(tx: Tx, op: Operation, reading: Reading) -> list[Neighbour]:
    # A write that ended while the record was being read has made that reading worthless.
    since = reading.started_at if reading.saw_the_source else FOREVER
    return operations_sql.neighbours(tx, op, since) if op.is_write else []
