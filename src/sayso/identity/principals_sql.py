"""People, agents and services, with their roles."""

from collections.abc import Iterable

from sayso.db.base import Row, Tx, marks
from sayso.kernel.model.principals import Principal

PRINCIPAL = (
    "tenant, name, kind, roles, owner, disabled, group_roles, groups_expire_at, deputy_until,"
    " sponsors, inviters"
)
_PRINCIPALS = f"SELECT {PRINCIPAL} FROM principals"
_NO_ROLES = frozenset[str]()


def from_row(row: Row, now: float) -> Principal:
    """Every check reads roles through here, so roles from an expired sign-in count nowhere."""
    tenant, name, kind, roles, owner, disabled, group_roles, groups_expire_at, *rest = row
    deputy_until, sponsors, inviters = rest
    granted = frozenset(roles.split())
    from_groups = frozenset(group_roles.split()) - granted
    fresh, lapsed = (from_groups, _NO_ROLES) if now < groups_expire_at else (_NO_ROLES, from_groups)
    held, is_deputy = granted | fresh, now < deputy_until
    return Principal(
        *(tenant, name, kind, held, owner, bool(disabled), fresh, lapsed, is_deputy),
        sponsors=frozenset(sponsors.split()),
        inviters=frozenset(inviters.split()),
    )


def principals(tx: Tx, tenant: str, names: Iterable[str]) -> dict[str, Principal]:
    wanted = list(dict.fromkeys(names))
    rows = tx.rows(f"{_PRINCIPALS} WHERE tenant = ? AND name IN ({marks(wanted)})", tenant, *wanted)
    return {each.name: each for each in (from_row(row, tx.now) for row in rows)}


def principal(tx: Tx, tenant: str, name: str) -> Principal | None:
    row = tx.row(f"{_PRINCIPALS} WHERE tenant = ? AND name = ?", tenant, name)
    return from_row(row, tx.now) if row else None


def by_full_name(tx: Tx, full_name: str) -> Principal | None:
    tenant, _, name = full_name.partition("/")
    return principal(tx, tenant, name)


def principals_after(tx: Tx, tenant: str, after: str, size: int) -> list[Principal]:
    query = f"{_PRINCIPALS} WHERE tenant = ? AND name > ? ORDER BY name LIMIT ?"
    return [from_row(row, tx.now) for row in tx.rows(query, tenant, after, size)]


def persons(tx: Tx, tenant: str) -> list[Principal]:
    rows = tx.rows(f"{_PRINCIPALS} WHERE tenant = ? AND kind = 'person' ORDER BY name", tenant)
    return [from_row(row, tx.now) for row in rows]


def names(tx: Tx, tenant: str) -> list[str]:
    return [name for (name,) in tx.rows("SELECT name FROM principals WHERE tenant = ?", tenant)]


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


def groups_expire_at(tx: Tx, it: Principal) -> float:
    query = "SELECT groups_expire_at FROM principals WHERE tenant = ? AND name = ?"
    return float(tx.rows(query, it.tenant, it.name)[0][0])


def end_sessions(tx: Tx, person: Principal) -> None:
    tx.run(
        "UPDATE tokens SET revoked_at = ? WHERE tenant = ? AND principal = ? AND run_id IS NULL"
        " AND purpose = 'session' AND revoked_at IS NULL",
        *(tx.now, person.tenant, person.name),
    )
