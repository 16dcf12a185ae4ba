"""What has come of a batch. Its address says what was chosen, and the gate's records the rest."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from starlette.responses import Response

from sayso.kernel.lifecycle import SETTLED, State
from sayso.presentation import vocabulary
from sayso.queries.review import decisions_page
from sayso.queries.review.decisions_page import Outcome
from sayso.queries.review.operation_page import MOST_TOGETHER
from sayso.server.inbox import forms
from sayso.server.web.visits import Visit

_CHOICES = ("approve", "reject", "send_back", "later")
_ON_ITS_WAY = (State.PENDING, State.READY, State.RUNNING)


class Row(NamedTuple):
    it: Outcome
    choice: str
    comment: str  # only where it was not saved

    @property
    def is_lost(self) -> bool:
        """A decision was chosen, and it does not count."""
        return self.choice not in ("later", self.it.verdict)

    @property
    def is_in_trouble(self) -> bool:
        """It was approved, and is neither done nor simply on its way."""
        op = self.it.op
        is_usual = op.state in (*_ON_ITS_WAY, State.SUCCEEDED, State.UNVERIFIED)
        needs_nobody = is_usual or vocabulary.is_settling(op) or vocabulary.is_scheduled(op)
        return self.choice == "approve" and not self.is_lost and not needs_nobody


async def after_deciding(visit: Visit, choices: Mapping[str, str]) -> Response:
    rows = await _rows(visit, choices)
    if any(row.comment for row in rows):  # an address is no place for what somebody typed
        return await _page(visit, choices, rows)
    return visit.redirect("batch", "result", **_query(visit, choices))


async def show(visit: Visit) -> Response:
    chosen = {key: choice for choice in _CHOICES for key in forms.ids(visit, choice)}
    choices = dict(sorted(chosen.items())[:MOST_TOGETHER])
    return await _page(visit, choices, await _rows(visit, choices))


def _query(visit: Visit, choices: Mapping[str, str]) -> dict[str, list[str]]:
    by_choice = {it: [key for key in choices if choices[key] == it] for it in _CHOICES}
    return {
        name: ids for name, ids in (by_choice | {"next": forms.ids(visit, "next")}).items() if ids
    }


async def _rows(visit: Visit, choices: Mapping[str, str]) -> list[Row]:
    rows = []
    for it in await visit.use(decisions_page.of, sorted(choices)):
        choice, comment = choices[it.op.id], forms.typed(visit, f"comment.{it.op.id}").strip()
        is_saved = choice == it.verdict or not visit.form
        rows.append(Row(it, choice, "" if is_saved else comment))
    return rows


async def _page(visit: Visit, choices: Mapping[str, str], rows: list[Row]) -> Response:
    counted = [row for row in rows if not row.is_lost]
    approved = [row.it.op for row in counted if row.choice == "approve"]
    missing = len(choices) - len(rows)
    if any(row.is_in_trouble for row in rows):
        tone = "bad"
    elif missing or len(counted) < len(rows):
        tone = "warn"
    else:  # green is for what the other system has confirmed, and for nothing less
        is_done = approved and all(vocabulary.tone(op) == State.SUCCEEDED for op in approved)
        tone = "good" if is_done else ""
    return await forms.page(
        *(visit, "results"),
        rows=rows,
        missing=missing,
        tone=tone,
        counts=Counter(row.choice for row in counted),
        standings=Counter(vocabulary.standing(op).lower() for op in approved),
        is_settled=all(row.it.op.state in SETTLED for row in rows),
        is_moving=any(op.state in (State.READY, State.RUNNING) for op in approved),
        address=visit.url("batch", "result", **_query(visit, choices)),
        next_ids=forms.ids(visit, "next"),
    )
