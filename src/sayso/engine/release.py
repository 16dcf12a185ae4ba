"""The tools, and the acceptance of their builds."""

from sayso.core.errors import Conflict, Forbidden, NotFound
from sayso.core.principals import Identity, Principal
from sayso.core.reasons import ADMIN, INVESTIGATOR
from sayso.engine import people, views
from sayso.engine.runtime import Engine
from sayso.store import audit, authority
from sayso.store.base import Tx
from sayso.tools.tool import Declaration
from sayso.wire import replies, requests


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
    def body(tx: Tx, actor: Principal) -> replies.Tool:
        tool = engine.tools.get(request.name)
        if tool is None:
            raise NotFound(f"No tool is named {request.name!r}.")
        if not may_accept(engine, actor, tool.owner):
            raise Forbidden(f"Only a person with the role {tool.owner} may accept its builds.")
        if request.build != tool.build:
            raise Conflict("is not the build that runs now.", code="stale_build", field="build")
        _accept(tx, engine, tool, actor.name)
        people.reconsider_held(tx, engine)
        return views.tool(tx, engine, tool)

    return await people.govern(engine, identity, body)


def accept_unseen(tx: Tx, engine: Engine) -> list[str]:
    """What a development gate does at start-up. Returns the tools with new builds."""
    tools = engine.tools.values()
    new = [t for t in tools if authority.acceptance(tx, t.name, t.build, engine.release) is None]
    for tool in new:
        _accept(tx, engine, tool, None)
    return [tool.name for tool in new]


def _accept(tx: Tx, engine: Engine, tool: Declaration, person: str | None) -> None:
    authority.accept_build(tx, tool.name, tool.build, engine.release, person)
    detail = {"tool": tool.name, "build": tool.build, "release": engine.release}
    audit.record(tx, engine.home, person, "build_accepted", **detail)
