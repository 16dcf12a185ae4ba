"""The step of the migration to format 11 that the two databases cannot do in the same SQL."""

from collections import defaultdict
from contextlib import suppress

from sayso.db.base import Row, Tx, dump, load, marks

_BATCH = 50  # an operation can be a few megabytes
# Given a list of ids, a PostgreSQL that has no statistics yet could read the whole table each time.
_IN_BATCH = "operation_id BETWEEN ? AND ?"
_PROPOSAL = "FROM proposals p WHERE p.operation_id = operations.id AND p.number = proposal_number"
# An operation whose proposal is missing keeps an empty one, which can never be sent.
_FILL = (
    f"UPDATE operations SET sends = ?, observation = ?, snapshot = (SELECT p.snapshot {_PROPOSAL}),"
    f" body = COALESCE((SELECT p.body {_PROPOSAL}), body),"
    f" body_digest = COALESCE((SELECT p.digest {_PROPOSAL}), body_digest) WHERE id = ?"
)


def fill_operations(tx: Tx) -> None:
    """Bring each operation's proposal, attempts and latest observation into its own row.

    Stored JSON is copied as text, so one damaged value cannot stop the whole upgrade.
    """
    query, last = "SELECT id FROM operations WHERE id > ? ORDER BY id LIMIT ?", ""
    while ids := [name for (name,) in tx.rows(query, last, _BATCH)]:
        first, last = ids[0], ids[-1]
        sends, observations = _sends(tx, first, last), _take_latest_observations(tx, first, last)
        for name in ids:
            tx.run(_FILL, sends.get(name), observations.get(name), name)
        # To drop a full table, SQLite would keep a copy of it in memory, in case it had to undo.
        for table in ("proposals", "attempts"):
            tx.run(f"DELETE FROM {table} WHERE {_IN_BATCH}", first, last)


def _sends(tx: Tx, first: str, last: str) -> dict[str, str]:
    rows = tx.rows(
        "SELECT operation_id, authority, snapshot, baseline, refusal, number, digest, claimed_at,"
        f" outcome, redeemed_at, closed_at, redeemable FROM attempts WHERE {_IN_BATCH}"
        " ORDER BY operation_id, number",
        *(first, last),
    )
    found = defaultdict(list)
    for name, *attempt in rows:
        found[name].append(_send(tuple(attempt)))
    return {name: f"[{','.join(each)}]" for name, each in found.items()}


def _send(attempt: Row) -> str:
    authority, snapshot, baseline, refusal, *plain, redeemable = attempt
    names = ("number", "digest", "claimed_at", "outcome", "redeemed_at", "closed_at")
    fields = dict(zip(names, map(dump, plain), strict=True))
    fields |= {"authority": authority, "snapshot": snapshot, "refusal": refusal}
    fields["redeemable"] = dump(bool(redeemable))
    with suppress(ValueError, TypeError):
        # Format 10 listed only the items that were there already.
        baseline = baseline and dump(dict.fromkeys(load(baseline), "old"))
    fields["baseline"] = baseline
    return "{" + ",".join(f'"{name}":{text or "null"}' for name, text in fields.items()) + "}"


def _take_latest_observations(tx: Tx, first: str, last: str) -> dict[str, str]:
    query = f"SELECT MAX(id) FROM observations WHERE {_IN_BATCH} GROUP BY operation_id"
    ids = [each for (each,) in tx.rows(query, first, last)]
    latest = f"FROM observations WHERE id IN ({marks(ids) or 'NULL'})"
    rows = tx.rows(
        f"SELECT operation_id, observed_at, reader, verdict, detail, effects {latest}", *ids
    )
    tx.run(f"DELETE {latest}", *ids)
    return {
        name: f"[{','.join(str(dump(each)) for each in plain)},{effects}]"
        for name, *plain, effects in rows
    }
