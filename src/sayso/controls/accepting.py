"""The tools, and the acceptance of their builds: the release gate."""

import json
from typing import Any

from sayso.audit import audit_sql
from sayso.controls import builds_sql, drills_sql, grounds
from sayso.controls.grounds import Build, Grounds
from sayso.db.base import Tx
from sayso.identity import people
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries import views
from sayso.tools.declaration import Declaration
from sayso.values import documents
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound
from sayso.values.reasons import ADMIN, INVESTIGATOR
from sayso.wire import drills as reports
from sayso.wire import replies, requests

_BY_A_DRILL = "sayso drill"  # no principal's name has a space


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
            if breach := _accept_on_grounds(tx, engine, tool, actor.name, request):
                return breach
        elif not tool.is_write:
            _accept(tx, engine, _running(engine, tool), actor.name)
        elif engine.development:  # which must not count if this database goes into production
            _accept(tx, engine, _running(engine, tool), actor.name, counts=False)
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


def _accept_on_grounds(
    tx: Tx, engine: Engine, tool: Declaration, person: str, request: requests.Acceptance
) -> Conflict | None:
    """Accept the build on what its owner offers, or record the breach that forbids it."""
    if not tool.is_write:
        raise InvalidInput(f"{tool.name} is a read, which needs no drill.", field="report")
    build, responses = _running(engine, tool), request.responses
    if request.not_drilled:
        if request.report is not None or responses:
            raise InvalidInput("stands alone, without a report or responses.", field="not_drilled")
        responses = {reports.NOT_DRILLED: request.not_drilled}
    elif request.report is None:
        raise InvalidInput("need the report whose cases they answer.", field="responses")
    elif breached := grounds.fitting(build, request.report).named("breached"):
        record_breach(tx, engine, tool, request.report, person)
        message = (
            f"shows a breach in {', '.join(breached)}, so this build is off."
            " Repair it, and drill again."
        )
        return Conflict(message, code="drill_breached", field="report")
    record(tx, engine, build, person, grounds.weigh(tx, build, request.report, responses))
    return None


def record(
    tx: Tx, engine: Engine, build: Build, person: str, given: Grounds | None, **detail: Any
) -> None:
    """Store that person's acceptance. A read has no grounds."""
    if given:
        detail |= _store(tx, build, drills_sql.Offer(*given, person, tx.now))
        detail["responses"] = given.responses
    _accept(tx, engine, build, person, **detail)


def record_breach(
    tx: Tx, engine: Engine, tool: Declaration, report: dict[str, Any], person: str | None
) -> None:
    """Turn the build off until its owner accepts it again. For a write that runs alone."""
    build = _running(engine, tool)
    offer = drills_sql.Offer("breached", report, {}, person or _BY_A_DRILL, tx.now)
    detail = build.names | _store(tx, build, offer)
    drills_sql.turn_off(tx, tool.name, tool.build)
    breached = reports.read(report).named("breached")
    audit_sql.record(tx, engine.home, person, "build_refused", **detail, breached=breached)


def _store(tx: Tx, build: Build, offer: drills_sql.Offer) -> documents.Document:
    """Returns what the audit log says of the offer."""
    drills_sql.add(tx, build.tool, build.digest, build.release, offer)
    text = json.dumps(offer.report, sort_keys=True, default=str)
    return {"drill": offer.standing, "report": offer.report and documents.digest(text.encode())}


async def acceptance(
    engine: Engine, identity: Identity, request: requests.OneTool
) -> replies.Acceptance:
    tool = engine.tools.get(request.name)
    if tool is None or not may_inspect(engine, identity.caller, tool):
        raise NotFound(f"No tool is named {request.name!r}, or you do not oversee it.")
    if found := await engine.store.read(lambda tx: accepted_on(tx, engine, tool)):
        return found
    raise NotFound(f"Nothing is recorded for this build and release of {tool.name}.")


def may_inspect(engine: Engine, actor: Principal, tool: Declaration) -> bool:
    """A report says where a tool is weak, so it is not for those who only call it."""
    roles = (ADMIN, INVESTIGATOR, tool.owner)
    return actor.tenant == engine.home and any(actor.acts_as(role) for role in roles)


def accepted_on(tx: Tx, engine: Engine, tool: Declaration) -> replies.Acceptance | None:
    offer = drills_sql.accepted(tx, tool.name, tool.build, engine.release)
    return offer and views.shown(
        replies.Acceptance,
        offer,
        **_running(engine, tool).names,
        drill=offer.standing,
        accepted_by=offer.offered_by,
        accepted_at=offer.offered_at,
    )


def accept_unseen(tx: Tx, engine: Engine) -> list[str]:
    """What a development gate does at start-up. Returns the tools with new builds."""
    tools = [t for t in engine.tools.values() if not drills_sql.is_breached(tx, t.name, t.build)]
    new = [t for t in tools if builds_sql.acceptance(tx, t.name, t.build, engine.release) is None]
    for tool in new:
        _accept(tx, engine, _running(engine, tool), None, counts=False)
    return [tool.name for tool in new]


def _accept(
    tx: Tx, engine: Engine, build: Build, person: str | None, counts: bool = True, **detail: Any
) -> None:
    """One that does not count is for development only, and replaces none that does."""
    named = (build.tool, build.digest, build.release)
    if counts or builds_sql.acceptance(tx, *named) is None:
        builds_sql.accept_build(tx, *named, person if counts else None)
    audit_sql.record(tx, engine.home, person, "build_accepted", **build.names, **detail)


def _running(engine: Engine, tool: Declaration) -> Build:
    return Build(tool.name, tool.build, engine.release, bool(tool.guarded_by))
