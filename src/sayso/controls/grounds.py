"""Whether a drill's report and its safe responses are enough to accept a build."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from sayso.controls import drills_sql
from sayso.db.base import Tx
from sayso.values.documents import Document
from sayso.values.errors import Conflict, InvalidInput, did_you_mean
from sayso.values.text.sentences import some
from sayso.wire import drills
from sayso.wire.drills import Report

_EVERY_CASE = "*"
_CLOCK_SLACK_SECONDS = 300  # a drill runs on another machine, whose clock may be a little ahead


class Build(NamedTuple):
    tool: str
    digest: str
    release: str
    is_guarded: bool

    @property
    def names(self) -> Document:
        return {"tool": self.tool, "build": self.digest, "release": self.release}


class Grounds(NamedTuple):
    standing: drills_sql.Standing
    report: dict[str, Any] | None
    responses: dict[str, str]


def weigh(
    tx: Tx, build: Build, offered: dict[str, Any] | None, responses: Mapping[str, str]
) -> Grounds:
    """Raises unless they are enough. Without a report, the one gap is `not_drilled`."""
    report = fitting(build, offered) if offered is not None else None
    if report and _seconds(report.ran_at) > tx.now + _CLOCK_SLACK_SECONDS:
        message = f"{report.ran_at} is in the future. Correct the drill's clock, and drill again."
        raise InvalidInput(message, field="report.ran_at")
    if standing := _breaches(tx, build, offered):
        message = (
            f"a drill showed a breach of this build in {', '.join(standing)}. Only a later"
            " drill in which that holds can clear it."
        )
        raise Conflict(message, code="drill_breached", field="report")
    if report is None:
        _require_responses([drills.NOT_DRILLED] * (drills.NOT_DRILLED not in responses))
        return Grounds("not_drilled", None, {_EVERY_CASE: responses[drills.NOT_DRILLED]})
    _check_responses(report, responses)
    return Grounds("drilled" if report.is_proof else "not_drilled", offered, dict(responses))


def fitting(build: Build, offered: Mapping[str, Any]) -> Report:
    """Raises unless it is a whole report, for exactly this build."""
    report = drills.read(offered)
    for name, here in build.names.items():
        if (there := getattr(report, name)) != here:
            message = f"is for the {name} {there[:100]!r}, and this is {here!r}. Drill this one."
            raise Conflict(message, code="wrong_report", field="report")
    names = Counter(case.name for case in report.cases)
    if lacking := [name for name in drills.cases_for(build.is_guarded) if name not in names]:
        raise InvalidInput(f"lacks {some(lacking)}.", code="incomplete_report", field="report")
    if twice := [name for name, count in names.items() if count > 1]:
        raise InvalidInput(f"has {some(twice)} more than once.", field="report")
    return report


def _breaches(tx: Tx, build: Build, offered: dict[str, Any] | None) -> list[str]:
    """The cases that were breached when they last ran, whichever report was offered last."""
    known = drills_sql.reports(tx, build.tool, build.digest)
    if offered:
        known.append((offered, tx.now))
    # A drill ran no later than its report was first offered, whatever date the report gives.
    ran_at: dict[str, float] = {}
    for report, offered_at in known:
        ran_at.setdefault(report["ran_at"], min(_seconds(report["ran_at"]), offered_at))
    runs = sorted(
        (ran_at[report["ran_at"]], case["outcome"] == "breached", case["name"])
        for report, _ in known
        for case in report["cases"]
        if case["outcome"] != "not_run"
    )
    latest = {name: is_breached for _, is_breached, name in runs}
    return [name for name, is_breached in latest.items() if is_breached]


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def _check_responses(report: Report, responses: Mapping[str, str]) -> None:
    """A gap is answered under its own name, or case by case."""
    gaps = report.gaps()
    known = [*gaps, *report.named("not_run")]
    for name in responses:
        if name not in known:
            message = f"{name!r} is no gap of this report.{did_you_mean(name, known)}"
            raise InvalidInput(message, field="responses")
    _require_responses(
        [
            gap
            for gap, cases in gaps.items()
            if gap not in responses and not all(case.name in responses for case in cases)
        ]
    )


def _require_responses(lacking: list[str]) -> None:
    if lacking:
        message = f"each gap needs a safe response. None is given for {some(lacking)}."
        raise InvalidInput(message, code="response_needed", field="responses")
