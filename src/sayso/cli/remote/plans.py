"""What the commands do with a plan: wait for it, and say what has become of it."""

import re
import sys
import time
from collections.abc import Sequence

from sayso.cli import exits
from sayso.cli.commands import Output
from sayso.cli.remote import layouts
from sayso.cli.screen import Screen, progress, text
from sayso.client.blocking import Client
from sayso.kernel.lifecycle import IN_DOUBT, MOVING, UNSENT, State
from sayso.presentation.vocabulary import parties, plan_standing, sums, when
from sayso.values.errors import InvalidInput
from sayso.wire import answers
from sayso.wire.replies import Operation, Plan

_LOOK_EVERY_SECONDS = 2
_MOST_PROBLEMS = 20
_RECHECK_SECONDS = 2


def is_plan(name: str) -> bool:
    """A run's id stands for the writes of that run which wait for the reader."""
    return name.startswith(("plan_", "run_"))


def follow(out: Output, gate: Client, plan: Plan, seconds: float | None) -> Plan:
    """Wait while it is pending or running. A terminal shows how many steps have ended."""
    if not (seconds and plan.state in ("pending", "running")):
        return plan
    ends, counted, latest = time.monotonic() + seconds, 0, plan
    if out.as_json or not sys.stderr.isatty():
        latest = gate.get_plan(plan.id, wait=seconds)
    else:
        if plan.state == "pending":
            out.notes.say(f"{plan.id} waits for a person. Ctrl-C ends only this wait.", style="dim")
        with progress("Steps", len(plan.steps)) as advance:
            while latest.state in ("pending", "running") and (left := ends - time.monotonic()) > 0:
                ended = sum(op.state not in UNSENT | MOVING for op in latest.steps)
                advance(ended - counted)
                counted, latest = ended, gate.get_plan(plan.id, wait=min(left, _LOOK_EVERY_SECONDS))
    return latest.model_copy(update={"replayed": plan.replayed})


def outcome(
    out: Output, plan: Plan, *, sets_code: bool = False, places: Sequence[str] = ()
) -> Plan:
    """What has become of a plan. `places` says where each step is in the user's file."""
    _title(out, plan)
    out.say(plan.summary)
    if plan.totals:
        out.field("Total", sums(plan.totals))
    if plan.made and plan.made != plan.totals:
        out.field("Made", sums(plan.made))
    problems = answers.troubled(plan)
    for op in problems[:_MOST_PROBLEMS]:
        assert op.reason
        assert op.position
        place = f" ({places[op.position - 1]})" if places else ""
        out.item(f"Step {op.position}{place}, request {op.id}, {op.state}: {op.reason.message}")
    if more := problems[_MOST_PROBLEMS:]:
        out.item(f"And {len(more)} more. See them with: sayso show {plan.id}")
    if sets_code:
        out.code = exits.for_plan(plan.state, [op.state for op in (*plan.steps, *plan.undos)])
    return plan


def listed(screen: Screen, plan: Plan) -> None:
    """Its entry in a list of what waits."""
    _title(screen, plan)
    screen.item(f"{plan.caller} calls it: {plan.title}")
    if plan.totals:
        screen.item(f"{sums(plan.totals)} in all")
    screen.item(f"{parties(plan.steps[0])}, {when(plan.created_at)}", style="dim")


def chosen(plan: Plan, names: Sequence[str]) -> list[Operation]:
    """The steps that `--without` names, by id, by position, or by a range such as 3-5."""
    steps = {op.id: op for op in plan.steps}
    steps |= {str(op.position or at): op for at, op in enumerate(plan.steps, 1)}
    wanted: list[str] = []
    for name in (part.strip() for each in names for part in each.split(",")):
        ends = re.fullmatch(r"([0-9]{1,4})-([0-9]{1,4})", name)
        spanned = range(int(ends[1]), int(ends[2]) + 1) if ends else ()
        wanted += [str(each) for each in spanned] or [name]
    if unknown := [name for name in wanted if name not in steps]:
        message = f"{unknown[0][:80]!r} is no step of this plan, which has {len(plan.steps)}."
        raise InvalidInput(message, field="--without")
    return list({steps[name].id: steps[name] for name in wanted}.values())


def recheck(gate: Client, plan_id: str, seconds: float | None) -> Plan:
    """Wake every step that is held or in doubt, and then wait once for all of them."""
    plan = gate.get_plan(plan_id)
    stuck = [op for op in (*plan.steps, *plan.undos) if op.state in {State.HELD, *IN_DOUBT}]
    for op in stuck:
        gate.recheck(op.id, wait=0)
    ends = time.monotonic() + (_RECHECK_SECONDS if seconds is None else seconds)
    for op in stuck:
        if (left := ends - time.monotonic()) > 0:
            gate.recheck(op.id, wait=left)
    return gate.get_plan(plan_id, wait=seconds and max(ends - time.monotonic(), 0))


def _title(screen: Screen, plan: Plan) -> None:
    colour = layouts.COLOURS.get(exits.for_plan(plan.state, ()), "magenta")
    count = f"{len(plan.steps):,} step{'s' * (len(plan.steps) != 1)}"
    screen.say(plan.id, "  ", text(plan_standing(plan), style=f"bold {colour}"), "  ", count)
