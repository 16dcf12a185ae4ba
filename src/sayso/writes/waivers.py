"""Whether a grant stands in for a person, now."""

from typing import Literal

from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.kernel.checks import Case, Votes
from sayso.kernel.lifecycle import HOLDS_TARGET, UNSENT, State
from sayso.kernel.operations import Operation
from sayso.kernel.proposals import Content
from sayso.kernel.review import Requesters, Requirement
from sayso.kernel.runs import Grant
from sayso.node.runtime import Engine
from sayso.runs import runs_sql
from sayso.tools import context
from sayso.writes import operations_sql, trail_sql


def covering(
    tx: Tx, engine: Engine, op: Operation, content: Content, need: Requirement | None, cast: Votes
) -> Grant | None:
    if op.run_id is None or need is None or not cast.missing(need, tx.now):
        return None
    # One yes cannot be a quorum, and its maker never saw the duplicate or the doubt.
    if sum(need.seats.values()) > 1 or op.concern:
        return None
    grants = runs_sql.grants(tx, op.run_id)
    if op.claimed_at:
        spent = {each.approver for each in trail_sql.approvals(tx, op.id) if each.kind == "grant"}
        usable = [grant for grant in grants if grant.id in spent]
    else:
        usable = [grant for grant in grants if grant.used < grant.uses]
    total = engine.tools[op.tool].arguments.total(content.arguments) if usable else None
    covers = (g for g in usable if g.covers(content, total) and _is_in_force(tx, g))
    return next((g for g in covers if maker_may(tx, engine, g, cast.requesters, need)), None)


def _is_in_force(tx: Tx, grant: Grant) -> bool:
    return grant.is_live(tx.now) and footing(tx, grant) == "stands"


def footing(tx: Tx, grant: Grant) -> Literal["stands", "waits", "fallen"]:
    """A grant that was made with an approval counts only once that approval has had its effect.

    Until then a call like it may be a retry of the approved one, which the grant must not pay.
    """
    if grant.operation_id is None:
        return "stands"
    op = operations_sql.get(tx, grant.operation_id)
    # An approval that its maker gave later, after a withdrawal or a lapse, is another one.
    own = [
        each
        for each in trail_sql.approvals(tx, op.id)
        if (each.kind, each.approver, each.digest) == ("person", grant.maker, op.digest)
        and each.given_at <= grant.created_at
    ]
    if op.state in UNSENT:
        return "waits" if any(tx.now < each.expires_at for each in own) else "fallen"
    if not any(each.spent for each in own):
        return "fallen"
    if op.state in (State.SUCCEEDED, State.UNVERIFIED):
        return "stands"
    return "waits" if op.state in HOLDS_TARGET else "fallen"


def maker_may(
    tx: Tx, engine: Engine, grant: Grant, requesters: Requesters, need: Requirement | None = None
) -> bool:
    """Whether its maker could say this yes now: to the call with this need, or else to some."""
    tenant = requesters.tenant
    if grant.maker_kind == "issuer":
        return excess(engine, grant, tenant) is None
    maker = principals_sql.principal(tx, tenant, grant.maker)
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
        is_current = tool is not None and tool.build == grant.build and _is_in_force(tx, grant)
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
        for grant in (runs_sql.grants(tx, run_id) if run_id else ())
        if (is_spent := spent is not None and grant.id == spent.id) or stands(grant)
    )
