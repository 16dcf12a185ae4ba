"""What follows when a token is revoked: nothing that rests on it is sent without a person.

A revocation's transaction overlaps with no other, and a call checks its token inside its own. So a
call is either stored before the revocation, and is found here, or is turned away.
"""

from collections.abc import Iterator
from dataclasses import replace

from sayso.approvals import approvals_sql
from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import deputies, deputies_sql, token_uses_sql, tokens_sql
from sayso.identity.tokens_sql import Token
from sayso.kernel import duplicates
from sayso.kernel.checks import concerns
from sayso.kernel.checks.votes import still_waiting
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.node.runtime import Engine
from sayso.runs import runs_sql
from sayso.writes import facts
from sayso.writes.moves import move
from sayso.writes.sql import operations_sql


class _Reach:
    """What one token had a hand in."""

    def __init__(self, tx: Tx, token: Token) -> None:
        self._tx, self._token = tx, token
        self.made = token_uses_sql.made_with(tx, token)

    def opened(self, run_id: str | None) -> bool:
        """That run, or one above it."""
        while self.made and run_id and run_id not in self.made:
            run_id = runs_sql.get(self._tx, run_id).parent_id
        return run_id in self.made

    def part_in(self, op: Operation) -> str | None:
        calls = list(self._with_originals(op))
        if any(each.token_id == self._token.id for each in calls):
            return "proposed it"
        if self.opened(op.run_id) or any(each.token_id in self.made for each in calls):
            return "opened its run"
        if calls[-1].token_id is None and self._could_have_made(calls[-1]):
            return "may have proposed it"
        return "approved it" if op.id in self.made else None

    def _with_originals(self, op: Operation) -> Iterator[Operation]:
        """An edit keeps every argument that its editor did not change."""
        yield op
        while op.supersedes:
            yield (op := operations_sql.get(self._tx, op.supersedes))

    def _could_have_made(self, op: Operation) -> bool:
        """For a call that was stored in an earlier format, which does not name its token."""
        token = self._token
        parties = (token.principal, token.acts_for or token.principal, token.run_id)
        begins, ends = token_uses_sql.lifetime(token)
        fits = token.purpose == "access" and parties == (op.caller, op.initiator, op.run_id)
        return fits and begins <= op.created_at <= ends


def follow(tx: Tx, engine: Engine, token: Token, actor: str) -> None:
    """End the runs, grants and deputies of a revoked token, and put its writes to people."""
    reach = _Reach(tx, token)
    for run_id in token_uses_sql.open_runs(tx, token.tenant) if reach.made else ():
        if reach.opened(run_id):
            runs_sql.close(tx, run_id)
            audit_sql.record(tx, token.tenant, actor, "run_closed", run=run_id)
            continue
        for grant in runs_sql.grants(tx, run_id):
            if grant.id in reach.made and grant.is_live(tx.now):
                runs_sql.revoke_grant(tx, grant.id)
                audit_sql.record(
                    tx, token.tenant, actor, "grant_revoked", grant=grant.id, run=run_id
                )
        for token_id in reach.made.intersection(tokens_sql.tokens_of_run(tx, run_id)):
            tokens_sql.revoke_token(tx, token_id)  # it rejoined a run that another token opened
    for appointment in deputies_sql.unrevoked(tx, token.tenant, token.created_at):
        if appointment.id in reach.made:
            deputies.end(tx, engine, appointment, actor)
    for op, message in _concerned(tx, token, reach):
        # This machine's clock may be behind the one that dated an approval.
        since = max([tx.now, *(each.given_at for each in approvals_sql.approvals(tx, op.id))])
        _put_to_people(tx, engine, op, message, since)
        audit_sql.record(tx, token.tenant, actor, "token_revoked", op.id, token=token.id)


def catch_up(tx: Tx, engine: Engine) -> None:
    """For revocations in a database of an earlier format, which left the token's writes alone."""
    for token_id in token_uses_sql.revoked_since_untraced_work(tx):
        token = tokens_sql.token(tx, token_id)
        assert token
        assert token.revoked_at
        for op, message in _concerned(tx, token, _Reach(tx, token)):
            _put_to_people(tx, engine, op, message, token.revoked_at)  # later approvals stand
            audit_sql.record(tx, token.tenant, None, "token_revoked", op.id, token=token.id)


def _concerned(tx: Tx, token: Token, reach: _Reach) -> Iterator[tuple[Operation, str]]:
    """The writes that have not been questioned over this token yet, and what to say of each."""
    for operation_id in token_uses_sql.open_writes(tx, token.tenant):
        op = operations_sql.get(tx, operation_id)
        part = reach.part_in(op)
        if part and not any(token.id in each for each in concerns.revocations(op)):
            yield op, concerns.revocation(token.id, part)


def _put_to_people(tx: Tx, engine: Engine, op: Operation, message: str, since: float) -> None:
    # The copies that overtook it are named now, so that its reviewers are asked only once.
    twins = [] if op.claimed_at else operations_sql.twins(tx, op)
    if overtaken := duplicates.concern(op, twins, False, tx.now):
        message, since = f"{message} {overtaken.message}", max(since, tx.now)
    op.concern = concerns.with_revocation(op.concern, message, since)
    if op.state is State.PENDING and (need := op.requirement):
        # Said at once, so that nobody can approve it from a page that does not say why.
        need = replace(need, code=op.concern.code, message=f"{message} {need.message}")
        op.requirement = need
        waiting = still_waiting(need, op, facts.votes_on(tx, op), tx.now)
        move(tx, engine, op, State.PENDING, waiting or op.reason, due_in=0)
    else:
        if op.state is State.READY or op.awaits_window:
            op.due_at = tx.now
            engine.announce_work(tx)
        operations_sql.update(tx, op)
