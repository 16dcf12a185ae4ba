"""sayso release"""

import textwrap
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from sayso.cli.commands import HOST, Commands, Output, connect
from sayso.cli.exits import FOR_STATE, Code
from sayso.cli.host import check, drill, simulation
from sayso.cli.options import DEFAULT_CONFIG, Config, Strict, flag, option
from sayso.client.blocking import Client
from sayso.values.errors import ConfigError
from sayso.wire.drills import GAPS, Report
from sayso.wire.replies import Operation

if TYPE_CHECKING:
    from sayso.drill.samples import Samples
    from sayso.project.loading import Project

commands = Commands(HOST)


class _Stopped(Exception):
    """A step has failed, and has said why and set the exit code."""


@commands.add()
def release(
    out: Output,
    config: Config = DEFAULT_CONFIG,
    note: Annotated[
        str | None, option("TEXT", "What changed and why, for whoever accepts it.")
    ] = None,
    wait: Annotated[float | None, option("SECONDS", "Wait this long for the decision.")] = None,
    dry_run: Annotated[bool, flag("--dry-run", "Drill every tool, and ask no gate.")] = False,
    strict: Strict = False,
) -> object:
    """Check, test and drill what changed, and ask production to accept it.

    Run it where the tools have test credentials, with SAYSO_ENVIRONMENT=development. SAYSO_URL and
    SAYSO_TOKEN are for the production gate. It exits with 0 only when the project can be deployed.
    """
    from sayso.project import loading

    project = loading.load(config, is_offline=True)
    result: dict[str, Any] = {"deployable": False, "drills": {}, "unanswered": {}, "request": None}
    with nullcontext() if dry_run else connect() as gate:
        try:
            result["request"] = op = _prepare(out, project, gate, note, strict, result)
        except _Stopped:
            out.say("Nothing was submitted.", style="bold")
            return result
        if gate and op:
            result["request"] = _follow(out, gate, op, wait)
    result["deployable"] = out.code is Code.OK and not dry_run
    return result


def _prepare(
    out: Output,
    project: "Project",
    gate: Client | None,
    note: str | None,
    strict: bool,
    result: dict[str, Any],
) -> Operation | None:
    """Returns the request that asks people to accept the release, if anything needs accepting."""
    from sayso.drill import release

    out.say("Check", style="bold")
    check.show(out, project, strict)
    _stop_on_failure(out)
    passed = _test_policy(out, project)
    names, sampled = list(project.tools), release.samples_of(project)
    if gate:
        if project.is_written_for_development:
            raise ConfigError(
                'sayso.toml says environment = "development", so it is not fit to deploy. Take that'
                " line out, and set SAYSO_ENVIRONMENT=development wherever you develop and test."
            )
        needed = gate.outstanding(**release.candidate(project))
        if needed.waiting:
            return gate.get(needed.waiting)
        names = [*needed.tools, *(name for name in needed.not_drilled if name in sampled)]
        if not (names or needed.rules):
            out.heading("Production has accepted all of this. It can be deployed.")
            return None
    reports = {name: _drill(out, project, sampled.get(name)) for name in names}
    result["drills"] = {name: report for name, report in reports.items() if report}
    if gaps := release.unanswered(project, reports):
        result["unanswered"] = gaps
        _ask_for_responses(out, gaps, reports)
    if gate:
        return gate.submit_release(release.submission(project, reports, passed, note))
    out.heading("All is in order. This was a dry run, so nothing was submitted.")
    return None


def _stop_on_failure(out: Output) -> None:
    if out.code is not Code.OK:
        raise _Stopped


def _test_policy(out: Output, project: "Project") -> int:
    from sayso.project import files, policy_tests

    out.heading("Policy tests")
    if not files.is_there(path := project.folder / policy_tests.FILE):
        out.say(f"The project has no {path.name}.")
        return 0
    outcomes = list(policy_tests.run(project, path))
    simulation.show_outcomes(out, outcomes)
    _stop_on_failure(out)
    return len(outcomes)


def _drill(out: Output, project: "Project", given: "Samples | None") -> Report | None:
    from sayso.drill.run import Drill

    if given is None:
        return None
    it, folder = Drill(project, given.tool), project.folder / "worksheets"
    out.heading(f"Drill of {given.tool}")
    report = drill.run(out, it, given, folder, partial(drill.show_if_failed, out))
    _stop_on_failure(out)
    return report


def _ask_for_responses(
    out: Output, gaps: dict[str, list[str]], reports: dict[str, Report | None]
) -> None:
    out.heading("Safe responses")
    out.say("No drill can cover these gaps. Say what your team does about each, in sayso.toml:")
    out.say()
    out.command("[safe_responses]")
    for gap, tools in gaps.items():
        about = f"{GAPS[gap].problem} ({', '.join(tools)}) {GAPS[gap].question}"
        for line in textwrap.wrap(about, 76):
            out.command(f"# {line}")
        out.command(f'{gap} = ""')
    out.say()
    for report in filter(None, reports.values() if "untested" in gaps else ()):
        for case in report.gaps().get("untested", ()):
            out.item(f"Untested: {report.tool}, {case.name}. {case.detail}")
    out.code = Code.BAD_INPUT
    raise _Stopped


def _follow(out: Output, gate: Client, op: Operation, wait: float | None) -> Operation:
    out.heading("Acceptance")
    if op.state == "pending" and op.reason:
        out.say(f"The release waits as {op.id}. {op.reason.message}")
        out.say("They accept it in the inbox, or with:")
        out.command(f"sayso approve {op.id}")
    op = gate.get(op.id, wait=wait) if wait else op
    out.code = FOR_STATE[op.state]
    if out.code is Code.OK:
        out.say("It is accepted, and can be deployed.", style="bold green")
    elif out.code is Code.WAITING:
        out.say("Do not deploy yet. This command exits with 0 once it is accepted.", style="bold")
    else:
        out.say(f"Do not deploy it. {op.reason.message if op.reason else ''}", style="bold red")
    return op
