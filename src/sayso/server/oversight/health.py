"""Review health: each figure as a chart, with its table beside it."""

from collections.abc import Callable

from starlette.responses import Response

from sayso.queries.oversight import review_figures as figures
from sayso.queries.oversight import review_health
from sayso.queries.oversight.review_figures import Cause, Counts, Health
from sayso.server.oversight.charts import Chart, Row
from sayso.server.web.visits import Visit
from sayso.values.errors import InvalidInput
from sayso.values.text.sentences import label

_DAYS = ("7", "30", "90")
_NO_FIGURE = "\u2013"
_REASONS = {
    "limit_reached": "A limit was reached",
    "possible_duplicate": "A possible duplicate",
    "repeat": "A deliberate repeat",
    "possibly_done": "It had been held",
    "field_changed": "A field was changed meanwhile",
    "change_unclear": "An unclear change to the record",
    "token_revoked": "A token was revoked",
    "restored": "The gate was restored",
}

Group = tuple[str, Counts]


async def page(visit: Visit) -> Response:
    days, by = visit.field("days") or "30", visit.field("by") or "rule"
    if days not in _DAYS or by not in ("rule", "reviewer"):
        raise InvalidInput("There is no such view of review health.")
    report = await visit.use(review_health.report, int(days))
    found = report.figures
    causes = [(_label(cause), counts) for cause, counts in found.by_cause.items()]
    groups = causes if by == "rule" else list(found.by_reviewer.items())
    return visit.page(
        "oversight/health.html",
        report=report,
        days=days,
        periods=_DAYS,
        by=by,
        headlines={
            "Interruptions": f"{found.overall.interruptions:,}",
            "Per task": _number(found.per_run(found.overall)),
            "Approved": _share(found.overall.approval_rate),
            "Typical time to decide": _duration(found.overall.median_seconds),
        },
        flagged=[(name, counts) for name, counts in causes if counts.is_waved_through],
        flag_seconds=figures.FLAG_SECONDS,
        spread=_spread(found),
        charts=_charts(found, by, groups),
    )


def _label(cause: Cause) -> str:
    if cause.kind == "tool":
        return f"{label(cause.name)}, by default"
    return cause.name if cause.kind == "rule" else _REASONS.get(cause.name, cause.name)


def _spread(found: Health) -> Chart:
    labels = ["None", *map(str, range(1, figures.LAST_BUCKET))]
    labels.append(f"{figures.LAST_BUCKET} or more")
    rows = [
        Row(name, count, [f"{count:,}", _share(count / found.runs if found.runs else None)])
        for name, count in zip(labels, found.runs_by_interruptions, strict=True)
    ]
    return Chart("Tasks, by how often they interrupted people", ["Times", "Tasks", "Share"], rows)


def _charts(found: Health, by: str, groups: list[Group]) -> list[Chart]:
    busiest = sorted(groups, key=lambda group: (-group[1].interruptions, group[0]))

    def rows(make: Callable[[Counts], tuple[float | None, list[object]]]) -> list[Row]:
        return [Row(name, *make(it), by == "rule" and it.is_waved_through) for name, it in busiest]

    def asked(it: Counts) -> tuple[float | None, list[object]]:
        return it.interruptions, [f"{it.interruptions:,}", _number(found.per_run(it))]

    def said(it: Counts) -> tuple[float | None, list[object]]:
        counts = (it.verdicts["approved"], it.verdicts["rejected"], it.verdicts["edited"])
        return it.approval_rate, [_share(it.approval_rate), *counts]

    def took(it: Counts) -> tuple[float | None, list[object]]:
        return it.median_seconds, [_duration(it.median_seconds), _duration(it.nine_in_ten_seconds)]

    name = by.capitalize()
    return [
        Chart(f"Interruptions by {by}", [name, "Total", "Per task"], rows(asked)),
        Chart(f"Approval rate by {by}", [name, "Rate", "Yes", "No", "Edited"], rows(said), 1),
        Chart(f"Time to decide by {by}", [name, "Typical", "9 in 10 within"], rows(took)),
    ]


def _number(value: float | None) -> str:
    return _NO_FIGURE if value is None else f"{value:.2f}"


def _share(value: float | None) -> str:
    if value is None:
        return _NO_FIGURE
    # 100% and 0% mean always and never, so rounding does not reach them.
    percent = round(100 * value)
    return f"{percent if value in (0, 1) else min(max(percent, 1), 99)}%"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return _NO_FIGURE
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7_200 else f"{seconds / 3_600:.1f} h"
