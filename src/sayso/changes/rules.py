"""Changed rules wait for an administrator."""

from sayso.changes import changes_sql, new_passkeys, path
from sayso.changes.kinds import ChangeKind
from sayso.controls import rulebooks
from sayso.db.base import Tx
from sayso.identity import people, principals_sql
from sayso.kernel.administration.authority import Deciders
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Principal
from sayso.node import cluster
from sayso.node.runtime import Engine
from sayso.policy import rulebook
from sayso.presentation.rules import TOOL
from sayso.values.documents import Document
from sayso.values.reasons import ADMIN

_WHY = "The rules were changed. Until this is accepted, a call must pass both the old and the new."


def is_unasked(tx: Tx, engine: Engine) -> bool:
    """Whether this node's files are in force, are not accepted, and nobody has been asked."""
    is_current = cluster.is_current(tx, engine)
    return is_current and engine.held_to is not None and waiting(tx, engine) is None


def waiting(tx: Tx, engine: Engine) -> Operation | None:
    for op in changes_sql.waiting(tx, engine.home):
        is_live = op.tool == ACCEPT_RULES.name and op.content and not op.has_expired(tx.now)
        if is_live and _obstacle(tx, engine, op) is None:
            return op
    return None


def propose(tx: Tx, engine: Engine, replay: Document) -> Operation | None:
    """For a write that runs alone. `replay` is what the files would do to recorded calls."""
    accepted, book = engine.held_to, engine.files.policy.book
    if not (accepted and book and is_unasked(tx, engine)):
        return None
    given = {
        "difference": rulebook.difference(accepted, book),
        "replay": replay,
        "old_rules": accepted.digest,
        "new_rules": book.digest,
    }
    return path.propose(tx, engine, ACCEPT_RULES, engine.home, given, None)


def deciders(tx: Tx, engine: Engine, op: Operation) -> Deciders | None:
    """An administrator. No file has a say in that, so no file can lock the gate for good.

    Where there is none, it is a role that owned a tool under the accepted rules.
    """
    if not (persons := principals_sql.persons(tx, op.tenant)):
        return None  # nobody has ever accepted a build here, so nothing has ever run
    assert engine.accepted  # or there would have been an obstacle
    roles = {role for it in persons if not it.disabled for role in it.roles | it.lapsed_roles}
    owners = sorted(engine.accepted.owners.values())
    role = next((it for it in (ADMIN, *owners) if it in roles), ADMIN)
    # Otherwise a token from the host could accept rules that ask for no signature.
    signed = new_passkeys.are_in_use(tx, op.tenant) and engine.accepted.asks_for_signatures
    return Deciders({role: 1}, _WHY, signed=signed)


def _obstacle(tx: Tx, engine: Engine, op: Operation) -> str | None:
    given, accepted, book = path.arguments(op), engine.held_to, engine.files.policy.book
    if accepted is None or book is None:
        return "It is withdrawn: the files hold the accepted rules again."
    if (given["old_rules"], given["new_rules"]) != (accepted.digest, book.digest):
        return "It is superseded: the rules were changed again."
    return None


def _apply(tx: Tx, engine: Engine, op: Operation, approvers: list[Principal]) -> None:
    book = engine.files.policy.book
    assert book
    assert book.digest == path.arguments(op)["new_rules"]
    rulebooks.accept(tx, engine.files, op.id, approvers[0].name if approvers else None)
    put_in_force(tx, engine)


def put_in_force(tx: Tx, engine: Engine) -> None:
    """For this node's files, which have just become the accepted rules."""
    # Should this not commit, the node finds that it is out of step, and reads the rules again.
    rulebooks.follow(tx, engine)
    cluster.put_in_force(tx, engine)
    cluster.count_in(tx, engine)
    people.reconsider_held(tx, engine)


ACCEPT_RULES = ChangeKind(
    *(TOOL, "Accept the changed rules", deciders, _obstacle, _apply),
    request_seconds=30 * 86_400,
)
