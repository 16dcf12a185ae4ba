"""The tools, and the acceptance of their builds: the release gate."""

import json
from collections import Counter
from datetime import datetime
from typing import Any

from sayso.audit import audit_sql
from sayso.controls import builds_sql, drills_sql
from sayso.db.base import Tx
from sayso.identity import people
from sayso.kernel.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries import views
from sayso.tools.declaration import Declaration
from sayso.values import documents
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound, did_you_mean
from sayso.values.reasons import ADMIN, INVESTIGATOR
from sayso.wire import drills as reports
from sayso.wire import replies, requests

EVERY_CASE = "*"

_BY_A_DRILL = "sayso drill"  # no principal's name has a space
_CLOCK_SLACK_SECONDS = 300  # a drill runs on another machine, whose clock may be a little ahead


async def tools(
    engine: Engine, identity: Identity, request: requests.Request
) -> replies.Page[replies.Tool]:
    actor = identity.caller

    def is_listed(tool: Declaration) -> bool:
        policy = engine.policy.tools[tool.name]
        roles = (ADMIN, INVESTIGATOR, tool.owner, policy.reviewers)
        if identity.run and not identity.run.allows(tool.name):
            return False
        return policy.might_permit(actor) or any(actor.acts_as(role) for role in roles)

    items = await engine.store.read(
        lambda tx: [
            views.tool(tx, engine, each) for each in engine.tools.values() if is_listed(each)
        ]
    )
    return replies.Page[replies.Tool](items=items)


def may_accept(engine: Engine, actor: Principal, owner: str) -> bool:
    return actor.kind == "person" and actor.tenant == engine.home and actor.holds(owner)


async def accept(engine: Engine, identity: Identity, request: requests.Acceptance) -> replies.Tool:
    def body(tx: Tx, actor: Principal) -> replies.Tool | Conflict:
        tool = engine.tools.get(request.name)
        if tool is None:
            raise NotFound(f"No tool is named {request.name!r}.")
        if not may_accept(engine, actor, tool.owner):
            raise Forbidden(f"Only a person with the role {tool.owner} may accept its builds.")
        if request.build != tool.build:
            raise Conflict("is not the build that runs now.", code="stale_build", field="build")
        if tool.drift:
            raise Conflict(f"{tool.drift}.", code="drifted")
        if request.report is not None or request.responses or request.not_drilled:
            if breach := _weigh(tx, engine, tool, actor.name, request):
                return breach
        elif not tool.is_write:
            _accept(tx, engine, tool, actor.name)
        elif engine.development:  # which must not count if this database goes into production
            _accept(tx, engine, tool, actor.name, counts=False)
        else:
            raise InvalidInput(
                f"a write needs one. Run `sayso drill {tool.name}` in a test environment, or"
                " record a safe response for accepting it not drilled.",
                code="report_needed",
                field="report",
            )
        people.reconsider_held(tx, engine)
        return views.tool(tx, engine, tool)

    answer = await people.govern(engine, identity, body)
    if isinstance(answer, Conflict):
        raise answer  # outside the transaction, so that the breach stays recorded
    return answer


def _weigh(
    tx: Tx, engine: Engine, tool: Declaration, person: str, request: requests.Acceptance
) -> Conflict | None:
    """Accept the build on what its owner offers, or record the breach that forbids it."""
    if not tool.is_write:
        raise InvalidInput(f"{tool.name} is a read, which needs no drill.", field="report")
    if request.not_drilled and (request.report is not None or request.responses):
        raise InvalidInput("stands alone, without a report or responses.", field="not_drilled")
    report, responses = None, {EVERY_CASE: request.not_drilled or ""}
    if not request.not_drilled:
        if request.report is None:
            raise InvalidInput("need the report whose cases they answer.", field="responses")
        report, responses = _fitting(engine, tool, reports.read(request.report)), request.responses

    if report and (breached := report.named("breached")):
        record_breach(tx, engine, tool, request.report or {}, person)
        message = (
            f"shows a breach in {', '.join(breached)}, so this build is off."
            " Repair it, and drill again."
        )
        return Conflict(message, code="drill_breached", field="report")
    if report and _seconds(report.ran_at) > tx.now + _CLOCK_SLACK_SECONDS:
        message = f"{report.ran_at} is in the future. Correct the drill's clock, and drill again."
        raise InvalidInput(message, field="report.ran_at")
    if standing := _breaches(tx, tool, request.report):
        message = (
            f"another one showed a breach of this build in {', '.join(standing)}. Only a later"
            " drill in which that holds can clear it."
        )
        raise Conflict(message, code="drill_breached", field="report")
    if report:
        _check_responses(report.named("not_run"), responses)
    is_proof = report and "honest_path" in report.named("held")
    offer = drills_sql.Offer(
        "drilled" if is_proof else "not_drilled", request.report, responses, person, tx.now
    )
    _accept(tx, engine, tool, person, **_store(tx, engine, tool, offer), responses=responses)
    return None


def record_breach(
    tx: Tx, engine: Engine, tool: Declaration, report: dict[str, Any], person: str | None
) -> None:
    """Turn the build off until its owner accepts it again. For a write that runs alone."""
    offer = drills_sql.Offer("breached", report, {}, person or _BY_A_DRILL, tx.now)
    detail = _build(engine, tool) | _store(tx, engine, tool, offer)
    drills_sql.turn_off(tx, tool.name, tool.build)
    breached = reports.read(report).named("breached")
    audit_sql.record(tx, engine.home, person, "build_refused", **detail, breached=breached)


def _store(
    tx: Tx, engine: Engine, tool: Declaration, offer: drills_sql.Offer
) -> documents.Document:
    """Returns what the audit log says of the offer."""
    drills_sql.add(tx, tool.name, tool.build, engine.release, offer)
    text = json.dumps(offer.report, sort_keys=True, default=str)
    return {"drill": offer.standing, "report": offer.report and documents.digest(text.encode())}


def _fitting(engine: Engine, tool: Declaration, report: reports.Report) -> reports.Report:
    for name, here in _build(engine, tool).items():
        if (there := getattr(report, name)) != here:
            message = f"is for the {name} {there[:100]!r}, and this is {here!r}. Drill this one."
            raise Conflict(message, code="wrong_report", field="report")
    names = Counter(case.name for case in report.cases)
    if lacking := [n for n in reports.cases_for(bool(tool.guarded_by)) if n not in names]:
        raise InvalidInput(f"lacks {_some(lacking)}.", code="incomplete_report", field="report")
    if twice := [name for name, count in names.items() if count > 1]:
        raise InvalidInput(f"has {_some(twice)} more than once.", field="report")
    return report


def _breaches(tx: Tx, tool: Declaration, offered: dict[str, Any] | None) -> list[str]:
    """The cases that were breached when they last ran, whichever report was offered last."""
    known = drills_sql.reports(tx, tool.name, tool.build)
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


def _check_responses(not_run: list[str], responses: dict[str, str]) -> None:
    for name in responses:
        if name not in not_run:
            message = f"{name!r} is no case that was not run.{did_you_mean(name, not_run)}"
            raise InvalidInput(message, field="responses")
    if lacking := [name for name in not_run if name not in responses]:
        message = (
            f"a case that was not run needs a safe response. None is given for {_some(lacking)}."
        )
        raise InvalidInput(message, code="response_needed", field="responses")


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if names[8:] else "")


async def acceptance(
    engine: Engine, identity: Identity, request: requests.OneTool
) -> replies.Acceptance:
    tool = engine.tools.get(request.name)
    if tool is None or not may_inspect(engine, identity.caller, tool):
        raise NotFound(f"No tool is named {request.name!r}, or you do not oversee it.")
    if found := await engine.store.read(lambda tx: grounds(tx, engine, tool)):
        return found
    raise NotFound(f"Nothing is recorded for this build and release of {tool.name}.")


def may_inspect(engine: Engine, actor: Principal, tool: Declaration) -> bool:
    """A report says where a tool is weak, so it is not for those who only call it."""
    roles = (ADMIN, INVESTIGATOR, tool.owner)
    return actor.tenant == engine.home and any(actor.acts_as(role) for role in roles)


def grounds(tx: Tx, engine: Engine, tool: Declaration) -> replies.Acceptance | None:
    offer = drills_sql.accepted(tx, tool.name, tool.build, engine.release)
    return offer and views.shown(
        replies.Acceptance,
        offer,
        **_build(engine, tool),
        drill=offer.standing,
        accepted_by=offer.offered_by,
        accepted_at=offer.offered_at,
    )


def accept_unseen(tx: Tx, engine: Engine) -> list[str]:
    """What a development gate does at start-up. Returns the tools with new builds."""
    tools = [t for t in engine.tools.values() if not drills_sql.is_breached(tx, t.name, t.build)]
    new = [t for t in tools if builds_sql.acceptance(tx, t.name, t.build, engine.release) is None]
    for tool in new:
        _accept(tx, engine, tool, None, counts=False)
    return [tool.name for tool in new]


def _accept(
    tx: Tx,
    engine: Engine,
    tool: Declaration,
    person: str | None,
    counts: bool = True,
    **detail: Any,
) -> None:
    """One that does not count is for development only, and replaces none that does."""
    build = (tool.name, tool.build, engine.release)
    if counts or builds_sql.acceptance(tx, *build) is None:
        builds_sql.accept_build(tx, *build, person if counts else None)
    audit_sql.record(tx, engine.home, person, "build_accepted", **_build(engine, tool), **detail)


def _build(engine: Engine, tool: Declaration) -> documents.Document:
    return {"tool": tool.name, "build": tool.build, "release": engine.release}
