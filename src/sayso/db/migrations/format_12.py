"""The step of the migration to format 12 that the two databases cannot do in the same SQL."""

from contextlib import suppress

from sayso.db.base import Tx, load
from sayso.kernel.model.principals import THE_HOST

_BATCH = 1_000


def fill_issuers(tx: Tx) -> None:
    """Earlier formats say who issued a token only in the audit log."""
    query = (
        "SELECT id, tenant, actor, event, detail FROM audit WHERE id > ?"
        " AND event IN ('token_issued', 'token_rotated') ORDER BY id LIMIT ?"
    )
    last = 0
    while rows := tx.rows(query, last, _BATCH):
        last = rows[-1][0]
        for _, tenant, actor, event, detail in rows:
            with suppress(ValueError, LookupError, TypeError):  # a damaged entry stops no upgrade
                said = load(detail)
                if event == "token_issued":
                    _issued(tx, said["token"], tenant, actor)
                else:
                    _rotated(tx, said["token"], said["successor"])


def _issued(tx: Tx, token_id: str, tenant: str, actor: str | None) -> None:
    in_full = actor if actor is None or "/" in actor else f"{tenant}/{actor}"
    change = "UPDATE tokens SET issued_by = ?, issuers = ? WHERE id = ?"
    tx.run(change, actor or THE_HOST, in_full or "", token_id)


def _rotated(tx: Tx, token_id: str, successor: str) -> None:
    rows = tx.rows("SELECT issuers FROM tokens WHERE id IN (?, ?)", token_id, successor)
    names = sorted({name for (issuers,) in rows for name in issuers.split()})
    tx.run("UPDATE tokens SET issuers = ? WHERE id = ?", " ".join(names), successor)
