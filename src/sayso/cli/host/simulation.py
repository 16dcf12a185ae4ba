"""sayso replay, and sayso policy test"""

import json
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.text import Text

from sayso.cli import files
from sayso.cli.commands import HOST, Commands, Output
from sayso.cli.exits import Code
from sayso.cli.options import DEFAULT_CONFIG, Config, argument, option
from sayso.cli.screen import Screen, progress, spans, text
from sayso.presentation.spans import pairs
from sayso.values import durations
from sayso.values.errors import InvalidInput, blaming, did_you_mean

if TYPE_CHECKING:
    from sayso.project.loading import Project
    from sayso.project.policy_tests import Outcome
    from sayso.simulation.replay import Compared

commands = Commands(HOST)
policy = commands.group("policy", "Test the policy against example calls.")

Candidate = Annotated[
    Path | None, option("DIR", "Policy files to use in place of the project's own.")
]

_ALARM = "rejected_now_runs"


def _load(out: Output, config: Path, candidate: Path | None, *, is_offline: bool) -> "Project":
    from sayso.project import loading

    loaded = loading.load(config, is_offline=is_offline)
    loaded = loaded.with_policy_from(candidate) if candidate else loaded
    if any(finding.blocks for finding in loaded.policy.findings):
        warning = "`sayso check` has an error for this policy, so no gate would start with it."
        out.warnings.say(text("Warning: ", style="bold yellow"), warning)
    return loaded


@policy.add("test")
def check_examples(
    out: Output,
    file: Annotated[
        Path | None, argument("FILE", "By default the project's policy-tests.toml.")
    ] = None,
    config: Config = DEFAULT_CONFIG,
    candidate: Candidate = None,
) -> object:
    """Check example calls against their expected verdicts.

    No tool is called. It exits with 8 if an example gets another verdict.
    """
    from sayso.project import policy_tests

    loaded = _load(out, config, candidate, is_offline=True)
    outcomes = list(policy_tests.run(loaded, file or loaded.folder / policy_tests.FILE))
    failed = show_outcomes(out, outcomes)
    cases = [each._asdict() | {"verdict": asdict(each.verdict)} for each in outcomes]
    return {"passed": len(outcomes) - failed, "failed": failed, "cases": cases}


def show_outcomes(out: Output, outcomes: list["Outcome"]) -> int:
    """Print them, and set the exit code. Returns how many failed."""
    failed = sum(bool(each.misses) for each in outcomes)
    for name, place, verdict, misses in outcomes:
        out.say(Text("FAIL  ", "bold red") if misses else Text("ok    ", "green"), name)
        if misses:
            out.hang(Text(" " * 6), text(f"{place}: {' '.join(misses)} {verdict.why}"))
    out.say(f"Passed: {len(outcomes) - failed}. Failed: {failed}.", style="bold")
    out.code = Code.UNSOUND if failed else Code.OK
    return failed


@commands.add()
def replay(
    out: Output,
    config: Config = DEFAULT_CONFIG,
    candidate: Candidate = None,
    since: Annotated[str | None, option("WHEN", "A date, or a length of time such as 30d.")] = None,
    tool: Annotated[str | None, option("NAME", "Only this tool's calls.")] = None,
    at: Annotated[
        str | None, option("TIME", "The date and time that rules and windows see for every call.")
    ] = None,
    limit: Annotated[int, option("N", "How many to show of each change.", min=0, max=1000)] = 5,
    output: Annotated[
        Path | None, option("FILE", "Write every change here, as JSON Lines.")
    ] = None,
) -> object:
    """Show what a policy would have done with the recorded calls.

    Nothing is sent. It exits with 8 if a call that a person rejected would now run alone.
    """
    from sayso.db import offline
    from sayso.policy import clock
    from sayso.simulation import history_sql
    from sayso.simulation import replay as engine_replay

    with blaming("--at"):
        start, moment = _start_of(since), None if at is None else clock.moment(at)
    loaded = _load(out, config, candidate, is_offline=False)
    if tool and tool not in loaded.tools:
        hint = did_you_mean(tool, loaded.tools)
        raise InvalidInput(f"no tool is named {tool!r}.{hint}", field="--tool")

    engine, totals = loaded.engine(), _Totals(limit)
    with ExitStack() as stack:
        source = stack.enter_context(offline.read_only(loaded.database))
        with files.explaining(str(output), "--output"):
            lines = output and stack.enter_context(output.open("x", encoding="ascii"))
        total = history_sql.count_calls(source, start - engine_replay.lead_in_seconds(engine))
        advance = stack.enter_context(progress("Replaying", total))
        for result in engine_replay.replay(
            source, engine, start, lambda op: tool in (None, op.tool), moment
        ):
            advance(1)
            if isinstance(result, engine_replay.Skipped):
                totals.skipped[result.cause] += 1
                totals.rejected_skipped += result.was_rejected
            elif result and (change := totals.add(result)) and lines:
                print(json.dumps(change), file=lines)
    report = totals.report()
    _show(out, report)
    out.code = Code.UNSOUND if totals.changes[_ALARM] else Code.OK
    return report


def _start_of(since: str | None) -> float:
    if since is None:
        return 0.0
    try:
        if since[-1:] in "dhms":
            return time.time() - durations.seconds(since)
        moment = datetime.fromisoformat(since)
    except ValueError:
        message = "must be a date such as 2026-01-31, or a length of time such as 30d."
        raise InvalidInput(message, field="--since") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class _Totals:
    """Counts everything, and keeps only the first few of each change."""

    def __init__(self, kept: int) -> None:
        self.skipped, self.changes = Counter[str](), Counter[str | None]()
        self.rejected_skipped = 0
        self._kept, self._before, self._after = kept, 0, 0
        self._examples = defaultdict[str, list[dict[str, Any]]](list)

    def add(self, it: "Compared") -> dict[str, Any] | None:
        op, change = it.operation, it.change
        self.changes[change] += 1
        self._before += it.was_asked
        self._after += it.now.answer == "waits"
        if change is None:
            return None
        described = {
            "change": change,
            "id": op.id,
            "tenant": op.tenant,
            "tool": op.tool,
            "called_at": datetime.fromtimestamp(op.created_at, UTC).isoformat(),
            "arguments": op.content and op.content.arguments,
            "was": it.was,
            "was_because": op.reason.message if op.reason and not op.claimed_at else None,
            "now": asdict(it.now),
        }
        if len(self._examples[change]) < self._kept:
            self._examples[change].append(described)
        return described

    def report(self) -> dict[str, Any]:
        from sayso.simulation.replay import CHANGES

        before, after = self._before, self._after
        return {
            "replayed": self.changes.total(),
            "unchanged": self.changes[None],
            "interruptions": {"before": before, "after": after, "saved": before - after},
            "changes": {
                key: {"means": means, "count": self.changes[key], "first": self._examples[key]}
                for key, means in CHANGES.items()
            },
            "skipped": dict(self.skipped),
            "rejected_not_replayed": self.rejected_skipped,
        }


def _show(screen: Screen, report: dict[str, Any]) -> None:
    asked = report["interruptions"]
    changed = report["replayed"] - report["unchanged"]
    screen.say(f"Calls replayed: {report['replayed']:,}. Would change: {changed:,}.", style="bold")
    gain = f"{abs(asked['saved']):,} {'saved' if asked['saved'] >= 0 else 'more'}"
    screen.say(f"Interruptions: {asked['before']:,} then, {asked['after']:,} now, so {gain}.")
    if unknown := report["rejected_not_replayed"]:
        screen.say(f"Rejected by a person, and not replayed: {unknown:,}.", style="yellow")
    elif not report["changes"][_ALARM]["count"]:
        screen.say("Nothing that a person rejected would run alone.", style="green")
    for key, change in report["changes"].items():
        if change["count"]:
            screen.say()
            style = "bold red" if key == _ALARM else "bold"
            screen.say(f"{change['means']}: {change['count']:,}", style=style)
        for each in change["first"]:
            screen.item(each["id"], " ", each["tool"], " ", spans(pairs(each["arguments"])))
            if each["was_because"]:
                screen.hang(Text("    Then: "), text(each["was_because"]))
            screen.hang(Text("    Now:  "), text(each["now"]["why"]))
        if more := change["count"] - len(change["first"]):
            screen.item(f"{more:,} more. --output FILE lists all.", style="dim")
    screen.section("Not replayed", [f"{n:,}: {cause}" for cause, n in report["skipped"].items()])
