"""What each token was used for, and the work that a revocation may concern."""

from sayso.db.base import Tx
from sayso.identity.tokens_sql import Token
from sayso.kernel.model.operations import FOREVER

# An unknown write may be sent again, and a guarded receiver may yet ask about a running one.
_OPEN = "is_write = 1 AND state IN ('pending', 'held', 'ready', 'running', 'unknown')"


def note(tx: Tx, token_id: str, made: str) -> None:
    insert = "INSERT INTO token_uses (token_id, made) VALUES (?, ?) ON CONFLICT DO NOTHING"
    tx.run(insert, token_id, made)


def note_likewise(tx: Tx, original: str, made: str) -> None:
    """Whichever tokens `original` rests on, `made` does too."""
    for (token_id,) in tx.rows("SELECT token_id FROM token_uses WHERE made = ?", original):
        note(tx, token_id, made)


def made_with(tx: Tx, token: Token) -> set[str]:
    """The ids of all that came of this token, or of a run's token that it obtained."""
    recorded = tx.rows(
        "WITH RECURSIVE found (id) AS (SELECT made FROM token_uses WHERE token_id = ?"
        " UNION SELECT made FROM token_uses JOIN found ON token_id = found.id)"
        " SELECT id FROM found",
        token.id,
    )
    # A run that was stored in an earlier format names no token, so any that could have opened it
    # is taken to have.
    opener = "parent_id = ?" if token.run_id else "parent_id IS NULL AND opened_by = ?"
    possible = tx.rows(
        f"SELECT id FROM runs WHERE tenant = ? AND {opener} AND created_at BETWEEN ? AND ?"
        " AND NOT EXISTS (SELECT 1 FROM token_uses WHERE made = runs.id)",
        *(token.tenant, token.run_id or token.principal, *lifetime(token)),
    )
    return {made for (made,) in recorded + possible * (token.purpose == "access")}


def lifetime(token: Token) -> tuple[float, float]:
    return token.created_at, min(token.expires_at or FOREVER, token.revoked_at or FOREVER)


def open_writes(tx: Tx, tenant: str) -> list[str]:
    query = f"SELECT id FROM operations WHERE {_OPEN} AND tenant = ? ORDER BY id"
    return [name for (name,) in tx.rows(query, tenant)]


def open_runs(tx: Tx, tenant: str) -> list[str]:
    query = "SELECT id FROM runs WHERE tenant = ? AND closed_at IS NULL AND expires_at > ?"
    return [name for (name,) in tx.rows(query, tenant, tx.now)]


def revoked_since_untraced_work(tx: Tx) -> list[str]:
    """Tokens that were revoked after an open write was stored without the id of its token."""
    rows = tx.rows(
        "SELECT id FROM tokens WHERE purpose = 'access' AND revoked_at >="
        f" (SELECT MIN(created_at) FROM operations WHERE {_OPEN} AND token_id IS NULL)"
        # Closing a run ends its tokens too, and that is no revocation.
        " AND NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = run_id AND closed_at = revoked_at)"
    )
    return [name for (name,) in rows]
