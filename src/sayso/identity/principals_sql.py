"""People, agents and services, with their roles."""

from collections.abc import Iterable
from functools import lru_cache

from sayso.db.base import Row, Tx, marks
from sayso.kernel.principals import Principal

PRINCIPAL = "tenant, name, kind, roles, owner, disabled, group_roles, groups_expire_at"
_PRINCIPALS = f"SELECT {PRINCIPAL} FROM principals"


def from_row(row: Row, now: float) -> Principal:
    """Every check reads roles through here, so those that are too old count nowhere."""
    return _as_stored(row, now < row[7])


@lru_cache(maxsize=1024)  # by the row that was just read, so it cannot go stale
def _as_stored(row: Row, groups_count: bool) -> Principal:
    granted, none = frozenset(row[3].split()), frozenset[str]()
    from_groups = frozenset(row[6].split()) - granted
    fresh, lapsed = (from_groups, none) if groups_count else (none, from_groups)
    return Principal(row[0], row[1], row[2], granted | fresh, row[4], bool(row[5]), fresh, lapsed)


def principals(tx: Tx, tenant: str, names: Iterable[str]) -> dict[str, Principal]:
    wanted = list(dict.fromkeys(names))
    rows = tx.rows(f"{_PRINCIPALS} WHERE tenant = ? AND name IN ({marks(wanted)})", tenant, *wanted)
    return {row[1]: from_row(row, tx.now) for row in rows}


def principal(tx: Tx, tenant: str, name: str) -> Principal | None:
    row = tx.row(f"{_PRINCIPALS} WHERE tenant = ? AND name = ?", tenant, name)
    return from_row(row, tx.now) if row else None


def principals_after(tx: Tx, tenant: str, after: str, size: int) -> list[Principal]:
    query = f"{_PRINCIPALS} WHERE tenant = ? AND name > ? ORDER BY name LIMIT ?"
    return [from_row(row, tx.now) for row in tx.rows(query, tenant, after, size)]


def has_tenant(tx: Tx, tenant: str) -> bool:
    return tx.row("SELECT 1 FROM principals WHERE tenant = ? LIMIT 1", tenant) is not None


def save_principal(tx: Tx, it: Principal) -> None:
    granted = " ".join(sorted(it.roles - it.group_roles))
    tx.run(
        "INSERT INTO principals (tenant, name, kind, roles, owner, disabled)"
        " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, name)"
        " DO UPDATE SET roles = excluded.roles, disabled = excluded.disabled",
        *(it.tenant, it.name, it.kind, granted, it.owner, int(it.disabled)),
    )
    if it.disabled:  # for good: enabling the person again brings none of them back
        end_sessions(tx, it)


def save_group_roles(tx: Tx, it: Principal, roles: Iterable[str], expires_at: float) -> None:
    tx.run(
        "UPDATE principals SET group_roles = ?, groups_expire_at = ? WHERE tenant = ? AND name = ?",
        *(" ".join(sorted(roles)), expires_at, it.tenant, it.name),
    )


def end_sessions(tx: Tx, person: Principal) -> None:
    tx.run(
        "UPDATE tokens SET revoked_at = ? WHERE tenant = ? AND principal = ? AND run_id IS NULL"
        " AND purpose = 'session' AND revoked_at IS NULL",
        *(tx.now, person.tenant, person.name),
    )
