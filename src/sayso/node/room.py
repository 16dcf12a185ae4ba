"""How much unsent work an agent and its tenant may have stored, on all nodes together."""

from dataclasses import dataclass

from sayso.db.base import Tx
from sayso.kernel.model.operations import Operation
from sayso.values.errors import Overloaded
from sayso.writes.sql import schedule_sql

MOST_UNSENT_OF_AN_AGENT = 20_000
MOST_BYTES_OF_AN_AGENT = 256 * 1024 * 1024
MOST_UNSENT = 100_000  # of a tenant

_RECOUNT_WRITES = 1_000
_RECOUNT_BYTES = 16 * 1024 * 1024
_RECOUNT_SECONDS = 1.0


@dataclass(slots=True)
class _Credit:
    """Counting takes time, so one count is good for many calls."""

    writes: int = 0
    size: int = 0
    refusal: tuple[str, str] | None = None  # its message and code, if the last count ended in one
    refused_at: float = 0.0


class Room:
    def __init__(self) -> None:
        self._credits: dict[tuple[str, str], _Credit] = {}

    def require(self, tx: Tx, new: list[Operation]) -> None:
        """For one caller's writes that `tx` has just stored unsent. Raising takes them out again.

        A retry stores nothing, and a write that runs at once does not wait, so neither comes here.
        """
        tenant, caller = new[0].tenant, new[0].caller
        credit = self._credits.setdefault((tenant, caller), _Credit())
        size = sum(len(op.proposal.body) for op in new)
        if credit.writes >= len(new) and credit.size >= size:
            credit.writes -= len(new)
            credit.size -= size
            return
        # An agent that keeps trying must not make the gate keep counting.
        if not (credit.refusal and tx.now < credit.refused_at + _RECOUNT_SECONDS):
            credit = self._credits[tenant, caller] = _count(tx, tenant, caller)
        if credit.refusal:
            message, code = credit.refusal
            raise Overloaded(message, code=code)


def _count(tx: Tx, tenant: str, caller: str) -> _Credit:
    own, size = schedule_sql.measure_unsent(tx, tenant, caller)
    of_all = schedule_sql.count_unsent(tx, tenant)
    if own > MOST_UNSENT_OF_AN_AGENT:
        whose, most = caller, f"{MOST_UNSENT_OF_AN_AGENT:,} requests"
    elif size > MOST_BYTES_OF_AN_AGENT:
        whose, most = caller, f"{MOST_BYTES_OF_AN_AGENT / 2**20:g} MiB of requests"
    elif of_all > MOST_UNSENT:
        whose, most = "Your organisation", f"{MOST_UNSENT:,} requests"
    else:
        writes = min(MOST_UNSENT_OF_AN_AGENT - own, MOST_UNSENT - of_all, _RECOUNT_WRITES)
        return _Credit(writes, min(MOST_BYTES_OF_AN_AGENT - size, _RECOUNT_BYTES))
    message = (
        f"{whose} may have at most {most} waiting, and this would be more. Nothing was stored."
        " Ask again once people have decided some, or cancel those that are no longer wanted."
    )
    code = "too_many_waiting" if whose == caller else Overloaded.code
    return _Credit(refusal=(message, code), refused_at=tx.now)
