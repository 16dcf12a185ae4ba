"""The use case behind each route. HTTP, MCP and embedded callers all come through `handle`."""

from collections.abc import Awaitable, Callable
from typing import Any

from sayso.approvals import close, decide, edits
from sayso.audit import proofs
from sayso.changes import giving, releases
from sayso.controls import accepting, drilling, halting
from sayso.identity import credentials, delegation, deputies, people, tokens
from sayso.identity.sign_in import passkeys
from sayso.kernel.model.principals import Identity
from sayso.node import cluster, large, tracing
from sayso.node.runtime import Engine
from sayso.observing import predict, summary
from sayso.plans import decide as plan_decisions
from sayso.plans import propose, reading, undo
from sayso.queries import listings
from sayso.queries.review import plan_review
from sayso.restore import reconcile
from sayso.runs import granting, messages, opening
from sayso.statements import make
from sayso.sweep import findings
from sayso.values.errors import SaysoError
from sayso.wire import routes
from sayso.wire.routes import In, Out, Route
from sayso.writes import submit

USE_CASES: dict[Route[Any, Any], Callable[[Engine, Identity, Any], Awaitable[Any]]] = {
    routes.CALL: submit.call,
    routes.OPERATIONS: listings.listing,
    routes.OPERATION: listings.operation,
    routes.REVIEW: listings.review,
    routes.DECIDE: decide.decide,
    routes.WITHDRAW: decide.withdraw,
    routes.EDIT: edits.edit,
    routes.CANCEL: close.cancel,
    routes.BY_HAND: close.take_over,
    routes.RECHECK: close.recheck,
    routes.FINDING: close.resolve,
    routes.REDEEM: drilling.redeem,
    routes.UNDO: undo.undo,
    routes.PROPOSE: propose.propose,
    routes.PLAN: reading.get,
    routes.PLAN_REVIEW: plan_review.review,
    routes.DECIDE_PLAN: plan_decisions.decide,
    routes.WITHDRAW_PLAN: plan_decisions.withdraw,
    routes.CANCEL_PLAN: plan_decisions.cancel,
    routes.OPEN_RUN: opening.open_run,
    routes.RUN: opening.show,
    routes.CLOSE_RUN: opening.close,
    routes.ADD_MESSAGE: messages.add,
    routes.GRANTS: granting.listing,
    routes.GRANT: granting.mint,
    routes.EXCHANGE: granting.exchange,
    routes.REVOKE_GRANT: granting.revoke,
    routes.TOOLS: accepting.tools,
    routes.ACCEPT: accepting.accept,
    routes.ACCEPTANCE: accepting.acceptance,
    routes.RELEASE: releases.submit,
    routes.OUTSTANDING: releases.outstanding,
    routes.HALTS: halting.halts,
    routes.HALT: halting.halt,
    routes.RESUME: halting.resume,
    routes.RECONCILIATION: reconcile.status,
    routes.RECONCILED: reconcile.end,
    routes.AUDIT: listings.audit_log,
    routes.AUDIT_KEYS: proofs.keys,
    routes.CHECKPOINT: proofs.checkpoint,
    routes.LINES: proofs.lines,
    routes.RECEIPT: proofs.receipt,
    routes.STATEMENT: make.statement,
    routes.SWEEP: findings.start,
    routes.GET_SWEEP: findings.show,
    routes.SWEEP_FINDINGS: findings.listing,
    routes.EXPLAIN: findings.explain,
    routes.OBSERVE: predict.report,
    routes.OBSERVED: summary.of_period,
    routes.ME: people.me,
    routes.PRINCIPALS: people.roster,
    routes.ADD_PRINCIPAL: giving.add,
    routes.ADD_ROLE: giving.add_role,
    routes.REMOVE_ROLE: people.remove_role,
    routes.DISABLE: people.disable,
    routes.ENABLE: giving.enable,
    routes.CONFIRM: giving.confirm,
    routes.DEPUTIES: deputies.listing,
    routes.ADD_DEPUTY: deputies.appoint,
    routes.REVOKE_DEPUTY: deputies.revoke,
    routes.PASSKEYS: passkeys.listing,
    routes.REMOVE_PASSKEY: passkeys.remove,
    routes.TOKENS: tokens.listing,
    routes.ISSUE_TOKEN: tokens.issue,
    routes.REVOKE_TOKEN: tokens.revoke,
    routes.ROTATE_TOKEN: tokens.rotate,
    routes.INVITE: giving.invite,
    routes.JOIN: tokens.join,
}


async def handle(
    engine: Engine,
    route: Route[In, Out],
    token: delegation.Bearer,
    request: Callable[[], In],
    channel: str = "api",
) -> Out:
    """Answer a request, count it and trace it. `request` is parsed only for a known caller."""
    if route is routes.CALL or route is routes.EDIT:
        cluster.require_running(engine)
    outcome = "ok"
    try:
        answering = _answer(engine, route, token, request, channel)
        return await (tracing.request(route, answering) if tracing.is_on() else answering)
    except BaseException as error:
        outcome = _outcome(error)
        raise
    finally:
        engine.counters.requests[route.method, route.path, outcome] += 1


async def _answer(
    engine: Engine,
    route: Route[In, Out],
    token: delegation.Bearer,
    request: Callable[[], In],
    channel: str,
) -> Out:
    purpose: credentials.Purpose = "invitation" if route is routes.JOIN else "access"
    identity = await delegation.arrive(engine, token, purpose, channel)
    is_large = isinstance(request, large.Parsing)
    fields = await engine.large.run(request) if is_large else request()
    with await engine.admission.enter(route, identity.caller, fields):
        reply: Out = await USE_CASES[route](engine, identity, fields)
    return reply


def _outcome(error: BaseException) -> str:
    if isinstance(error, SaysoError):
        return error.code
    return "internal" if isinstance(error, Exception) else "abandoned"
