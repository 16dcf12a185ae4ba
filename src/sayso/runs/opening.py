"""A host opens a run; an agent may open a narrower one inside its own.

An opener that repeats its idempotency key gets the same run with a new token, so it need not store
one. A sub-agent's calls count against the limits of the agent at the top, and a halt on any agent
in the chain stops them.
"""

from dataclasses import replace

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import credentials, people, principals_sql, token_uses_sql
from sayso.kernel.model.principals import Identity, Principal
from sayso.kernel.model.runs import Grant, Run
from sayso.node.runtime import Engine, new_id
from sayso.queries.views import shown
from sayso.runs import runs_sql
from sayso.values import documents, durations
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound, did_you_mean
from sayso.values.reasons import ADMIN, INVESTIGATOR
from sayso.wire import replies, requests

_USUAL_SECONDS = 86_400
_DEEPEST = 8
_LARGEST_FAMILY = 200


async def open_run(
    engine: Engine, identity: Identity, request: requests.NewRun
) -> replies.OpenedRun:
    for name in request.scope or ():
        if name not in engine.tools:
            hint = did_you_mean(name, _tools_to_suggest(engine, identity.caller))
            raise InvalidInput(f"no tool is named {name!r}.{hint}", field="scope")

    above = identity.run
    named = (identity.caller.tenant, identity.caller.name, above and above.id, request.key)
    run_id = f"run_{documents.key(*named)}" if request.key else new_id("run")

    def body(tx: Tx) -> replies.OpenedRun:
        who = credentials.current(tx, identity)
        opener = who.caller
        if not (who.run or opener.kind == "person" or is_host(engine, opener)):
            raise Forbidden("Only a host, or the initiator in person, may open a run.")
        name = request.agent
        agent = _sub_agent(tx, opener, name) if who.run else _party(tx, opener, name, "agent")
        seconds = durations.seconds(request.valid_for) if request.valid_for else _USUAL_SECONDS
        run = Run(
            *(run_id, opener.tenant, agent.name, request.initiator or who.initiator),
            request=request.request,
            scope=request.scope,
            root_id=run_id,
            parent_id=None,
            delegators=[],
            opened_by=opener.name,
            created_at=tx.now,
            expires_at=tx.now + seconds,
        )
        run = _within(who.run, run) if who.run else _own(tx, opener, agent, run)
        if request.key and (earlier := runs_sql.find(tx, run_id)):
            return _rejoined(tx, who, earlier, run, request)
        if who.run:
            _require_room(tx, who.run)
        runs_sql.add_run(tx, run)
        token_uses_sql.note(tx, who.token_id, run.id)
        detail = {"agent": run.agent, "initiator": run.initiator, "parent": run.parent_id}
        audit_sql.record(
            tx, run.tenant, opener.name, "run_opened", run=run.id, scope=run.scope, **detail
        )
        return shown(replies.OpenedRun, run, token=credentials.issue_for_run(tx, run, who))

    return await engine.store.write(body, [above.root_id if above else run_id])


def _tools_to_suggest(engine: Engine, caller: Principal) -> list[str]:
    knows_all = caller.kind == "person" or is_host(engine, caller)
    return [
        name for name, it in engine.policy.tools.items() if knows_all or it.might_permit(caller)
    ]


def _rejoined(
    tx: Tx, who: Identity, run: Run, asked: Run, request: requests.NewRun
) -> replies.OpenedRun:
    """A request or a scope that is left out stays as it was."""
    stated = [name for name in ("request", "scope") if getattr(request, name) is not None]
    for name in ("agent", "initiator", *stated):
        if getattr(asked, name) != getattr(run, name):
            message = f"was used for {run.id}, which has another {name}."
            message += " Add later words as a message." * (name == "request")
            raise Conflict(message, code="key_reused", field="Idempotency-Key")
    if not run.is_open(tx.now):
        message = f"{run.id} is closed or has expired. Open a run with another key."
        raise Conflict(message, code="run_ended")
    audit_sql.record(tx, run.tenant, who.caller.name, "run_rejoined", run=run.id)
    return shown(replies.OpenedRun, run, token=credentials.issue_for_run(tx, run, who))


def is_host(engine: Engine, principal: Principal) -> bool:
    host = engine.policy.hosts.get(principal.name)
    is_service = principal.kind == "service" and not principal.disabled
    return is_service and host is not None and principal.tenant in host.tenants


def _party(tx: Tx, opener: Principal, name: str, field: str) -> Principal:
    found = principals_sql.principal(tx, opener.tenant, name)
    if found is None or found.disabled or (found.kind == "agent") != (field == "agent"):
        kind = "an agent" if field == "agent" else "a person or a service"
        raise InvalidInput(f"must be {kind} of {opener.tenant} that is enabled.", field=field)
    return found


def _sub_agent(tx: Tx, opener: Principal, name: str) -> Principal:
    """One answer for a stranger and for nobody, so that an agent cannot find out who exists."""
    found = principals_sql.principal(tx, opener.tenant, name)
    is_allowed = found and (name == opener.name or (found.owner and found.owner == opener.owner))
    if not (found and is_allowed and found.kind == "agent" and not found.disabled):
        raise Forbidden("An agent hands work only to itself, or to an agent with the same owner.")
    return found


def _own(tx: Tx, opener: Principal, agent: Principal, run: Run) -> Run:
    _party(tx, opener, run.initiator, "initiator")
    may_use = agent.owner == opener.name or opener.is_admin
    if opener.kind == "person" and not (run.initiator == opener.name and may_use):
        raise Forbidden(
            "A person opens a run only as its initiator, and for an agent of their own."
        )
    return run


def _within(parent: Run, run: Run) -> Run:
    if run.initiator != parent.initiator or run.request not in (None, parent.request):
        raise Forbidden("A sub-agent's run keeps the initiator, and the initiator's own request.")
    if wider := [name for name in run.scope or () if not parent.allows(name)]:
        raise Forbidden(f"{wider[0]} is outside this run's scope.", code="out_of_scope")
    return replace(
        run,
        request=parent.request,
        messages=parent.messages,
        scope=parent.scope if run.scope is None else run.scope,
        root_id=parent.root_id,
        parent_id=parent.id,
        delegators=[*parent.delegators, parent.agent],
        opened_by=parent.opened_by,
        expires_at=min(run.expires_at, parent.expires_at),
    )


def _require_room(tx: Tx, parent: Run) -> None:
    is_too_deep = len(parent.delegators) >= _DEEPEST
    if is_too_deep or len(runs_sql.family(tx, parent.root_id)) >= _LARGEST_FAMILY:
        message = f"A run nests {_DEEPEST} deep, and holds {_LARGEST_FAMILY} runs, at most."
        raise Conflict(message, code="too_many_runs")


def visible(tx: Tx, engine: Engine, who: Identity, run_id: str) -> Run:
    run = runs_sql.find(tx, run_id)
    if run and may_see(engine, who, run):
        return run
    raise NotFound("There is no such run, or it is not yours to see.")


def visible_grant(tx: Tx, engine: Engine, who: Identity, grant_id: str) -> tuple[Grant, Run] | None:
    """Whoever may see a run may see its grants."""
    grant = runs_sql.grant(tx, grant_id)
    run = runs_sql.get(tx, grant.run_id) if grant else None
    return (grant, run) if grant and run and may_see(engine, who, run) else None


def may_see(engine: Engine, who: Identity, run: Run) -> bool:
    roles = (ADMIN, INVESTIGATOR, *engine.policy.reviewing_roles)
    is_staff = any(who.caller.acts_as(role) for role in roles)
    return run.tenant == who.caller.tenant and (is_staff or _is_theirs(who, run))


def _is_theirs(who: Identity, run: Run) -> bool:
    if who.caller.kind == "agent":
        return who.run is not None and who.run.id in (run.id, run.parent_id)
    return who.caller.name in (run.opened_by, run.initiator)


async def show(engine: Engine, identity: Identity, request: requests.One) -> replies.Run:
    run = await engine.store.read(lambda tx: visible(tx, engine, identity, request.id))
    return shown(replies.Run, run)


async def close(engine: Engine, identity: Identity, request: requests.One) -> replies.Run:
    def body(tx: Tx, actor: Principal) -> Run:
        who = replace(identity, caller=actor)
        run = visible(tx, engine, who, request.id)
        if not (_is_theirs(who, run) or actor.is_admin):
            raise Forbidden("Its host, its initiator, its agent or an administrator may close it.")
        for each in runs_sql.with_those_below(tx, run):
            runs_sql.close(tx, each.id)
        if run.closed_at is None:
            audit_sql.record(tx, run.tenant, actor.name, "run_closed", run=run.id)
        return runs_sql.get(tx, run.id)

    return shown(replies.Run, await people.govern(engine, identity, body))
