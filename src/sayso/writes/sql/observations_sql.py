"""What the source showed of a write. The latest reading is in the operation's row."""

from sayso.db.base import Tx, dump, load
from sayso.kernel.model.operations import Observation, Operation


def add_observation(tx: Tx, op: Operation, seen: Observation) -> None:
    """Make it the latest, which is saved with the operation. The one before gets a row here."""
    if last := op.observation:
        tx.run(
            "INSERT INTO observations (operation_id, observed_at, reader, verdict, detail, effects)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            *(op.id, last.observed_at, last.reader, last.verdict, last.detail, dump(last.effects)),
        )
    op.observation = seen


def observations(tx: Tx, op: Operation, most: int) -> list[Observation]:
    """The latest ones, oldest first."""
    if op.observation is None:
        return []
    rows = tx.rows(
        "SELECT observed_at, reader, verdict, detail, effects FROM observations"
        " WHERE operation_id = ? ORDER BY id DESC LIMIT ?",
        *(op.id, most - 1),
    )
    earlier = [Observation._make((*plain, load(effects))) for *plain, effects in reversed(rows)]
    return [*earlier, op.observation]
