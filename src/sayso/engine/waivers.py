"""Whether a grant stands in for a person, now."""

from sayso.core.checks import Case, Votes
from sayso.core.operations import Operation
from sayso.core.proposals import Content
from sayso.core.review import Requesters, Requirement
from sayso.core.runs import Grant
from sayso.engine.runtime import Engine
from sayso.store import authority, runs, trail
from sayso.store.base import Tx
from sayso.tools import context


def covering(
    tx: Tx, engine: Engine, op: Operation, content: Content, need: Requirement | None, cast: Votes
) -> Grant | None:
    if op.run_id is None or need is None or not cast.missing(need, tx.now):
        return None
    # One yes cannot be a quorum, and its maker never saw the duplicate or the doubt.
    if sum(need.seats.values()) > 1 or op.concern:
        return None
    grants = runs.grants(tx, op.run_id)
    if op.claimed_at:
        spent = {each.approver for each in trail.approvals(tx, op.id) if each.kind == "grant"}
        usable = [grant for grant in grants if grant.id in spent]
    else:
        usable = [grant for grant in grants if grant.used < grant.uses]
    covers = (grant for grant in usable if grant.is_live(tx.now) and grant.covers(content))
    return next((g for g in covers if maker_may(tx, engine, g, cast.requesters, need)), None)


def maker_may(
    tx: Tx, engine: Engine, grant: Grant, requesters: Requesters, need: Requirement | None = None
) -> bool:
    """Whether its maker could say this yes now: to the call with this need, or else to some."""
    tenant = requesters.tenant
    if grant.maker_kind == "issuer":
        return excess(engine, grant, tenant) is None
    maker = authority.principal(tx, tenant, grant.maker)
    if maker is None or maker.disabled:
        return False
    if grant.maker_kind == "service":
        return excess(engine, grant, tenant) is None
    if need and tx.now >= grant.created_at + need.valid_seconds:
        return False  # their approval would have lapsed by now
    roles = need.seats if need else engine.policy.tools[grant.tool].reviewing_roles
    return any(requesters.may_fill(maker, role) for role in roles)


def excess(engine: Engine, grant: Grant, tenant: str) -> str | None:
    """What this grant gives beyond the allowance that its host or issuer has now."""
    granters = engine.policy.issuers if grant.maker_kind == "issuer" else engine.policy.hosts
    granter = granters.get(grant.maker)
    if granter is None or tenant not in granter.tenants or grant.tool not in granter.allowances:
        return grant.tool
    return granter.allowances[grant.tool].exceeded_by(grant)


def for_tool_code(tx: Tx, engine: Engine, case: Case) -> tuple[context.Grant, ...]:
    run_id, spent = case.operation.run_id, case.grant

    def stands(grant: Grant) -> bool:
        tool = engine.tools.get(grant.tool)
        is_current = tool is not None and tool.build == grant.build and grant.is_live(tx.now)
        is_usable = is_current and grant.used < grant.uses
        return is_usable and maker_may(tx, engine, grant, case.votes.requesters)

    return tuple(
        context.Grant(
            id=grant.id,
            tool=grant.tool,
            arguments={**grant.arguments, **grant.exactly},
            at_most=grant.at_most,
            maker=grant.maker,
            uses_left=grant.uses - grant.used,
            spent_here=is_spent,
        )
        for grant in (runs.grants(tx, run_id) if run_id else ())
        if (is_spent := spent is not None and grant.id == spent.id) or stands(grant)
    )
