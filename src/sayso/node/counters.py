"""What this node has done since it started. Plain counts, since every write pays for them."""

import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from functools import partial

from sayso.db.base import Tx
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation

BOUNDS_SECONDS = (0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3_600, 14_400, 86_400)

changes = logging.getLogger("sayso.operations")


class Stays:
    """How long operations stayed in one state."""

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS_SECONDS) + 1)
        self.seconds = 0.0


class Counters:
    """Changed and read on the gate's event loop only."""

    def __init__(self) -> None:
        self.moves: Counter[tuple[str, State, str]] = Counter()  # by tool, state and reason
        self.stays: defaultdict[tuple[str, State], Stays] = defaultdict(Stays)
        self.requests: Counter[tuple[str, str, str]] = Counter()  # by method, path and outcome

    def note(
        self, tx: Tx, op: Operation, source: State | None, since: float, actor: str | None
    ) -> None:
        """It was in `source` from `since`. This counts only if the transaction commits."""
        code, seconds = op.reason.code if op.reason else "", max(tx.now - since, 0.0)
        tx.after_commit.append(partial(self._moved, op, source, op.state, code, seconds, actor))

    def _moved(
        self,
        op: Operation,
        source: State | None,
        state: State,
        code: str,
        seconds: float,
        actor: str | None,
    ) -> None:
        self.moves[op.tool, state, code] += 1
        if source:
            stays = self.stays[op.tool, source]
            stays.counts[bisect_left(BOUNDS_SECONDS, seconds)] += 1
            stays.seconds += seconds
        if changes.isEnabledFor(logging.INFO):
            # Names and codes only: a target or a reason's message can quote an argument.
            fields = {
                "operation": op.id,
                "tenant": op.tenant,
                "tool": op.tool,
                "caller": op.caller,
                "initiator": op.initiator,
                "actor": actor,
                "from": source,
                "state": state,
                "reason": code or None,
                "seconds": round(seconds, 3) if source else None,
            }
            changes.info("%s (%s) is %s.", op.id, op.tool, state, extra={"sayso": fields})
