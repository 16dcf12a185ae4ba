"""Which policy and builds are in force, for every node on this database."""

from typing import NamedTuple

from sayso.db.base import Tx


class Rules(NamedTuple):
    policy: str  # the digest of the files, and in production then that of the accepted rules
    code: str

    @property
    def files(self) -> str:
        return self.policy.partition(" ")[0]

    @property
    def is_unaccepted(self) -> bool:
        return len(set(self.policy.split())) > 1


class InForce(NamedTuple):
    rules: Rules
    number: int  # goes up with each change of rules
    nodes: int  # how many joined and have not left. One that crashed is still counted.
    questioned: int  # 1 while a starting node waits for any of them to show that it is alive


def in_force(tx: Tx) -> InForce | None:
    row = tx.row(
        "SELECT policy, code, number, nodes, questioned FROM rules ORDER BY number DESC LIMIT 1"
    )
    return InForce(Rules(*row[:2]), *row[2:]) if row else None


def changed_at(tx: Tx) -> float:
    return float(tx.rows("SELECT MAX(adopted_at) FROM rules WHERE number > 1")[0][0] or 0)


def were_in_force(tx: Tx, rules: Rules) -> bool:
    """Whether these files were, whichever rules were the accepted ones then."""
    query = "SELECT 1 FROM rules WHERE policy LIKE ? AND code = ?"
    return tx.row(query, f"{rules.files}%", rules.code) is not None


def put_in_force(tx: Tx, rules: Rules, number: int) -> None:
    tx.run("DELETE FROM rules WHERE policy = ? AND code = ?", *rules)
    tx.run(
        "INSERT INTO rules (policy, code, number, adopted_at, nodes, questioned)"
        " VALUES (?, ?, ?, ?, 0, 0)",
        *(*rules, number, tx.now),
    )


def answer(tx: Tx, number: int, *, joining: bool) -> None:
    tx.run("UPDATE rules SET nodes = nodes + ?, questioned = 0 WHERE number = ?", +joining, number)


def leave(tx: Tx, number: int) -> None:
    tx.run("UPDATE rules SET nodes = nodes - 1 WHERE number = ?", number)


def question(tx: Tx, number: int) -> None:
    tx.run("UPDATE rules SET questioned = 1 WHERE number = ?", number)
