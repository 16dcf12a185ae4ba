"""Load what the kernel needs in order to choose the second person for a change."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sayso.db.base import Tx
from sayso.identity import principals_sql, sponsors_sql, tokens_sql
from sayso.kernel.administration import seconders
from sayso.kernel.administration.authority import Deciders
from sayso.kernel.administration.seconders import REMOVAL_DAYS, Asking
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Principal


def behind(tx: Tx, op: Operation) -> frozenset[str]:
    """The full names of its asker, and of whoever issued their token."""
    token = tokens_sql.token(tx, op.token_id) if op.token_id else None
    return frozenset([f"{token.tenant}/{token.principal}", *token.issuers.split()] if token else [])


def hands(tx: Tx, names: Iterable[str]) -> frozenset[str]:
    """Everyone who may be behind these accounts."""
    accounts = [principals_sql.by_full_name(tx, name) for name in names]
    owners = [
        principals_sql.principal(tx, it.tenant, it.owner) for it in accounts if it and it.owner
    ]
    return frozenset(name for it in (*accounts, *owners) if it for name in it.hands)


def asking(tx: Tx, askers: frozenset[str], gaining: Iterable[str], roles: Sequence[str]) -> Asking:
    return Asking(askers.union(gaining), hands(tx, askers), roles)


def among(tx: Tx, tenant: str, asked: Asking, *, is_undoing: bool = False) -> Deciders | None:
    """`is_undoing`: it only gives back what the asker took, which must always be possible."""
    # Many people sign in only once they are notified, and their provider's roles then return.
    people = [_with_lapsed(it) for it in sponsors_sql.able_people(tx, tenant)]
    return seconders.choose(asked, people, [] if is_undoing else removed_by(tx, tenant, asked))


def removed_by(tx: Tx, tenant: str, asked: Asking) -> list[Principal]:
    """Those whose roles the asker has lately taken, each with just those roles."""
    taken: dict[str, set[str]] = {}
    for name, role, by in sponsors_sql.removals(tx, tenant, tx.now - REMOVAL_DAYS * 86_400):
        if not asked.hands.isdisjoint(by):
            taken.setdefault(name, set()).add(role)
    people = principals_sql.principals(tx, tenant, taken) if taken else {}
    return [replace(it, roles=frozenset(taken[it.name]), disabled=False) for it in people.values()]


def _with_lapsed(person: Principal) -> Principal:
    return replace(person, roles=person.roles | person.lapsed_roles)
