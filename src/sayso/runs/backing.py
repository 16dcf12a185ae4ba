"""Load what a grant rests on: its maker, their allowance, and the approval that it came with."""

from sayso.approvals import approvals_sql
from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.kernel.checks import grants
from sayso.kernel.checks.grants import Backing, Footing
from sayso.kernel.model.runs import Grant
from sayso.node.runtime import Engine
from sayso.writes.sql import operations_sql


def load(tx: Tx, engine: Engine, grant: Grant, tenant: str) -> Backing:
    is_principal, rules = grant.maker_kind != "issuer", engine.policy.tools.get(grant.tool)
    return Backing(
        grant,
        footing(tx, grant),
        maker=principals_sql.principal(tx, tenant, grant.maker) if is_principal else None,
        excess=None if grant.maker_kind == "person" else _excess(engine, grant, tenant),
        reviewing_roles=rules.reviewing_roles if rules else (),
        seen=seen(tx, grant),
    )


def seen(tx: Tx, grant: Grant) -> list[str] | None:
    if grant.operation_id is None:
        return None
    content = operations_sql.get(tx, grant.operation_id).content
    return list(content.arguments) if content else []


def footing(tx: Tx, grant: Grant) -> Footing:
    if grant.operation_id is None:
        return "stands"
    op = operations_sql.get(tx, grant.operation_id)
    return grants.footing(grant, op, approvals_sql.approvals(tx, op.id), tx.now)


def _excess(engine: Engine, grant: Grant, tenant: str) -> str | None:
    granters = engine.policy.issuers if grant.maker_kind == "issuer" else engine.policy.hosts
    granter = granters.get(grant.maker)
    if granter is None or tenant not in granter.tenants or grant.tool not in granter.allowances:
        return grant.tool
    return granter.allowances[grant.tool].exceeded_by(grant)
