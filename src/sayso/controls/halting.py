"""Halts, and changes of policy.

A halt covers whatever matches every scope that it names. Its `agent` may also name a person, and
then covers all that is asked on their behalf. A halt thrown in the home tenant covers every tenant,
unless it names a tenant or an agent. One thrown elsewhere covers only that tenant.
"""

from dataclasses import replace

from sayso.audit import audit_sql
from sayso.controls import halts_sql, held_sql, in_flight_sql, rulebooks
from sayso.db.base import Tx
from sayso.identity import people, principals_sql
from sayso.identity.sign_in import passkeys
from sayso.kernel.model.principals import Halt, Identity, Principal
from sayso.node import cluster
from sayso.node.runtime import Engine, log, new_id
from sayso.policy.compiled import Policy
from sayso.queries import views
from sayso.queries.oversight import oversight_sql
from sayso.tools.declaration import Declaration
from sayso.values.errors import Forbidden, InvalidInput, NotFound, Unavailable, did_you_mean
from sayso.values.reasons import ADMIN
from sayso.wire import replies, requests


async def halt(engine: Engine, identity: Identity, request: requests.NewHalt) -> replies.Halt:
    def body(tx: Tx, actor: Principal) -> replies.Halt:
        if actor.kind == "agent":
            raise Forbidden("An agent may not throw a halt.")
        tool, tenant = _tool_in(engine, request), _tenant_in(engine, actor, request)
        agent = None
        if tenant and request.agent:
            agent = principals_sql.principal(tx, tenant, request.agent)
        owns_tool = tool is not None and actor.acts_as(tool.owner)
        owns_agent = agent is not None and (agent.tenant, agent.owner) == (actor.tenant, actor.name)
        if not (actor.is_admin or owns_tool or owns_agent):
            raise Forbidden(
                "Only an administrator, or the owner of the tool or agent, may halt it."
            )
        # A halt on a misspelt name would look like safety and stop nothing. Only someone who may
        # halt learns which names exist.
        if tenant and not principals_sql.has_tenant(tx, tenant):
            raise InvalidInput(f"there is no organisation named {tenant}.", field="tenant")
        if request.agent and agent is None:
            known = oversight_sql.agents(tx, actor.tenant, None, 500) if actor.is_admin else []
            hint = did_you_mean(request.agent, known)
            raise InvalidInput(f"there is nobody named {request.agent}.{hint}", field="agent")
        if agent:
            _require_reach(engine, agent, tool)
        new = Halt(
            id=new_id("halt", tx.now),
            tenant=tenant,
            tool=tool.name if tool else None,
            build=request.build,
            agent=request.agent,
            reason=request.reason,
            thrown_by=actor.name,
            responsible=tool.owner if tool and owns_tool else ADMIN,
            thrown_at=tx.now,
            thrown_in=actor.tenant,
        )
        for earlier in halts_sql.halts(tx):  # the same request again, as after a lost answer
            if earlier == replace(new, id=earlier.id, thrown_at=earlier.thrown_at):
                return shown_halt(tx, engine, earlier, actor)
        halts_sql.add_halt(tx, new)
        scope = {"tenant": tenant, "tool": new.tool, "build": new.build, "agent": new.agent}
        audit_sql.record(tx, actor.tenant, actor.name, "halted", halt=new.id, **scope)
        return shown_halt(tx, engine, new, actor)

    return await people.govern(engine, identity, body)


def _require_reach(engine: Engine, named: Principal, tool: Declaration | None) -> None:
    """A halt holds what is asked by or for a name. It cannot stop approving, or opening runs."""
    if named.kind == "agent":
        return
    if named.name in engine.policy.hosts:
        raise InvalidInput(
            f"{named.name} opens tasks for agents, and a halt on it would not hold their requests."
            f" Halt those agents, or disable {named.name}.",
            field="agent",
        )
    enabled = replace(named, disabled=False)
    tools = [tool.name] if tool else list(engine.tools)
    if not any(engine.policy.tools[name].might_permit(enabled) for name in tools):
        raise InvalidInput(
            f"{named.name} is a {named.kind}, and no such request can be made by or for them, so"
            f" this would stop nothing. Name an agent, or disable {named.name}.",
            field="agent",
        )


def _tool_in(engine: Engine, request: requests.NewHalt) -> Declaration | None:
    if request.tool and request.tool not in engine.tools:
        hint = did_you_mean(request.tool, engine.tools)
        raise InvalidInput(f"no tool is named {request.tool!r}.{hint}", field="tool")
    if request.build:
        for tool in engine.tools.values():
            if tool.build == request.build and request.tool in (None, tool.name):
                return tool
        raise InvalidInput("is not the current build of a tool.", field="build")
    return engine.tools[request.tool] if request.tool else None


def _tenant_in(engine: Engine, actor: Principal, request: requests.NewHalt) -> str | None:
    """None is every tenant, which only the home tenant's staff may halt."""
    if actor.tenant != engine.home:
        if request.tenant not in (None, actor.tenant):
            raise Forbidden("You may halt only your own tenant.")
        return actor.tenant
    return request.tenant or (actor.tenant if request.agent else None)


async def resume(engine: Engine, identity: Identity, request: requests.One) -> replies.Halt:
    def body(tx: Tx, actor: Principal) -> replies.Halt:
        lifted = next((h for h in visible_halts(tx, engine, actor) if h.id == request.id), None)
        if lifted is None:
            raise NotFound("No such halt is in force.")
        if not may_lift(tx, engine, actor, lifted):
            raise Forbidden(
                f"Only the role {lifted.responsible} in {lifted.thrown_in} may lift it."
            )
        halts_sql.lift_halt(tx, lifted.id)
        signature = actor.name_in(lifted.thrown_in)
        audit_sql.record(tx, lifted.thrown_in, signature, "resumed", halt=lifted.id)
        people.reconsider_held(tx, engine)
        return shown_halt(tx, engine, lifted, actor)

    return await people.govern(engine, identity, body)


def may_lift(tx: Tx, engine: Engine, actor: Principal, it: Halt) -> bool:
    agent = principals_sql.principal(tx, actor.tenant, it.agent) if it.agent else None
    # Having thrown it is not enough: the role that allowed that may be gone.
    as_its_owner = agent is not None and agent.owner == actor.name == it.thrown_by
    is_theirs = actor.tenant == it.thrown_in and (
        actor.acts_as(it.responsible) or (as_its_owner and it.tenant == actor.tenant)
    )
    return is_theirs or people.administers(engine, actor, it.thrown_in)


async def halts(
    engine: Engine, identity: Identity, request: requests.Request
) -> replies.Page[replies.Halt]:
    actor = identity.caller
    items = await engine.store.read(
        lambda tx: [
            shown_halt(tx, engine, each, actor) for each in visible_halts(tx, engine, actor)
        ]
    )
    return replies.Page[replies.Halt](items=items)


def visible_halts(tx: Tx, engine: Engine, actor: Principal) -> list[Halt]:
    if actor.kind == "agent":
        raise Forbidden("An agent may not see or lift halts.")
    return [each for each in halts_sql.halts(tx) if may_see(engine, actor, each)]


def may_see(engine: Engine, actor: Principal, it: Halt) -> bool:
    return it.kind == "halt" and (actor.tenant == engine.home or it.tenant in (None, actor.tenant))


def shown_halt(tx: Tx, engine: Engine, it: Halt, viewer: Principal) -> replies.Halt:
    only_in = None if viewer.tenant == engine.home else viewer.tenant
    in_flight = in_flight_sql.covered_by(tx, it, only_in)
    return views.shown(replies.Halt, it, in_flight=in_flight, held=held_sql.count(tx, it, only_in))


async def adopt(engine: Engine, policy: Policy) -> None:
    """Put this policy, and this node's builds, in force on all nodes. No claim sees two.

    In production it comes into force beside the accepted rules, and not in their place.
    """
    previous = engine.files, engine.policy, engine.accepted

    def body(tx: Tx) -> None:
        files = replace(engine.files, policy=policy)
        rulebooks.take_up_release(tx, files)
        rulebooks.follow(tx, engine, files)
        cluster.put_in_force(tx, engine)
        cluster.count_in(tx, engine)
        cluster.record_rules(tx, engine)
        people.reconsider_held(tx, engine)

    try:
        await engine.store.write(body, alone=True)
    except Unavailable:
        engine.files, engine.policy, engine.accepted = previous
        raise
    for warning in (*policy.warnings, *passkeys.notices(engine)):
        log.warning("%s", warning)
