"""The client's methods. The blocking client borrows them, so they await only the transport."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, Literal, Self, TypeVar

import pydantic_core

from sayso.client.transports import Http, Transport
from sayso.kernel.lifecycle import AWAITED
from sayso.kernel.model.principals import Kind
from sayso.values import documents
from sayso.values.errors import InvalidInput
from sayso.wire import routes
from sayso.wire.observing import Observed, Prediction
from sayso.wire.proofs import MOST_LINES, AuditCheckpoint, AuditKeys, AuditLines, Passkey, Receipt
from sayso.wire.releases import Outstanding
from sayso.wire.replies import (
    Acceptance,
    AuditEntry,
    Deputy,
    Grant,
    Halt,
    IssuedToken,
    Me,
    OpenedRun,
    Operation,
    Page,
    Plan,
    PlanReview,
    Principal,
    Reconciliation,
    Review,
    Run,
    Token,
    Tool,
)
from sayso.wire.requests import MAX_WAIT_SECONDS
from sayso.wire.routes import Out, Route
from sayso.wire.statements import PeriodStatement
from sayso.wire.sweeps import Explained, FindingKind, Sweep, SweepFinding

Followed = TypeVar("Followed", Operation, Plan)


class AsyncClient:
    """Talks to a gate. `url` and `token` default to SAYSO_URL and SAYSO_TOKEN.

    A call that policy refuses is an `Operation` in the state `refused`; a request that the gate
    cannot take raises a `SaysoError`. Wherever there is a `wait`, it is the seconds to wait while
    the operation is pending, ready or running. `timeout` comes on top of it.
    """

    _transport: Transport

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float = 90
    ) -> None:
        self._transport = Http(url, token, timeout)

    @classmethod
    def _over(cls, transport: Transport) -> Self:
        client = cls.__new__(cls)
        client._transport = transport
        return client

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        wait: float | None = None,
        key: str | None = None,
        repeat_of: str | None = None,
        call_id: str | None = None,
    ) -> Operation:
        """Propose a write, or run a read. Calling again is safe: it finds the same operation."""
        fields = {"tool": tool, "arguments": _plain(arguments), "key": key, "repeat_of": repeat_of}
        return await self._follow(routes.CALL, wait, call_id=call_id, **fields)

    async def get(self, operation_id: str, *, wait: float | None = None) -> Operation:
        return await self._follow(routes.OPERATION, wait, id=operation_id)

    async def operations(
        self,
        *,
        state: str | Sequence[str] = (),
        tool: str | None = None,
        decidable: bool = False,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Page[Operation]:
        """Newest first. `decidable` keeps only what waits for this token's holder."""
        filters = {"state": listed(state), "tool": tool, "decidable": decidable}
        return await self._send(routes.OPERATIONS, cursor=cursor, limit=limit, **filters)

    async def review(self, operation_id: str) -> Review:
        """The operation with its record, approvals, attempts, observations and history."""
        return await self._send(routes.REVIEW, id=operation_id)

    async def approve(
        self,
        operation_id: str,
        digest: str,
        *,
        comment: str | None = None,
        wait: float | None = None,
    ) -> Operation:
        """`digest` is the one that the person was shown."""
        fields = {"id": operation_id, "digest": digest, "comment": comment}
        return await self._follow(routes.DECIDE, wait, verdict="approve", **fields)

    async def reject(
        self, operation_id: str, digest: str, *, comment: str | None = None
    ) -> Operation:
        """The caller sees the comment."""
        fields = {"id": operation_id, "digest": digest, "comment": comment}
        return await self._send(routes.DECIDE, verdict="reject", **fields)

    async def withdraw(self, operation_id: str) -> Operation:
        """Take back your own approval. Raises `Conflict` once the write has been claimed."""
        return await self._send(routes.WITHDRAW, id=operation_id)

    async def edit(
        self,
        operation_id: str,
        digest: str,
        arguments: Mapping[str, Any],
        *,
        wait: float | None = None,
    ) -> Operation:
        """Replace some arguments. Returns the new operation, which goes through policy afresh."""
        fields = {"id": operation_id, "digest": digest, "arguments": _plain(arguments)}
        return await self._follow(routes.EDIT, wait, **fields)

    async def cancel(self, operation_id: str, *, comment: str | None = None) -> Operation:
        return await self._send(routes.CANCEL, id=operation_id, comment=comment)

    async def take_over(self, operation_id: str, *, comment: str | None = None) -> Operation:
        """Close an unsent operation before making its change by hand."""
        return await self._send(routes.BY_HAND, id=operation_id, comment=comment)

    async def recheck(self, operation_id: str, *, wait: float | None = None) -> Operation:
        """Have the gate look at held or doubtful work now; `wait` ends when its state changes."""
        return await self._send(routes.RECHECK, id=operation_id, wait=wait)

    async def resolve(
        self,
        operation_id: str,
        *,
        applied: bool,
        evidence: str,
        next_by: Literal["agent", "person"] | None = None,
    ) -> Operation:
        """Record what the tool's owner found in the source system.

        If it was not applied, `next_by` says who makes the change: the agent by a retry, or this
        person by hand. Without it, a retry waits for a reviewer.
        """
        return await self._send(
            routes.FINDING, id=operation_id, applied=applied, evidence=evidence, next_by=next_by
        )

    async def undo(self, operation_id: str, *, wait: float | None = None) -> Operation:
        """Propose the call that reverses a write. Asking again finds the same undo."""
        return await self._follow(routes.UNDO, wait, id=operation_id)

    async def propose_plan(
        self,
        title: str,
        steps: Sequence[Mapping[str, Any]],
        *,
        on_failure: Literal["stop", "continue", "undo"] = "stop",
        wait: float | None = None,
        key: str | None = None,
        call_id: str | None = None,
    ) -> Plan:
        """Each step is `{"tool": ..., "arguments": ...}`. Calling again finds the same plan."""
        plain = [_plain_step(each) for each in steps] if isinstance(steps, Iterable) else steps
        fields = {"title": title, "steps": plain, "on_failure": on_failure, "call_id": call_id}
        return await self._follow(routes.PROPOSE, wait, key=key, **fields)

    async def get_plan(self, plan_id: str, *, wait: float | None = None) -> Plan:
        """With a run's id, that run's writes which wait for this token's holder."""
        return await self._follow(routes.PLAN, wait, id=plan_id)

    async def review_plan(self, plan_id: str) -> PlanReview:
        """The plan with its unusual steps, its records before and after, and who approves."""
        return await self._send(routes.PLAN_REVIEW, id=plan_id)

    async def approve_plan(
        self,
        plan_id: str,
        digest: str,
        *,
        without: Sequence[str] = (),
        comment: str | None = None,
        wait: float | None = None,
    ) -> Plan:
        """`without` are the ids of steps to leave out, which are then rejected."""
        fields = {"id": plan_id, "digest": digest, "without": listed(without), "comment": comment}
        return await self._follow(routes.DECIDE_PLAN, wait, verdict="approve", **fields)

    async def reject_plan(self, plan_id: str, digest: str, *, comment: str | None = None) -> Plan:
        fields = {"id": plan_id, "digest": digest, "comment": comment}
        return await self._send(routes.DECIDE_PLAN, verdict="reject", **fields)

    async def withdraw_plan(self, plan_id: str) -> Plan:
        """Take back your own approval of the steps that have not been claimed."""
        return await self._send(routes.WITHDRAW_PLAN, id=plan_id)

    async def cancel_plan(self, plan_id: str, *, comment: str | None = None) -> Plan:
        """No further step is sent. What was made stays made."""
        return await self._send(routes.CANCEL_PLAN, id=plan_id, comment=comment)

    async def open_run(
        self,
        agent: str,
        *,
        initiator: str | None = None,
        request: str | None = None,
        scope: Sequence[str] | None = None,
        valid_for: str | None = None,
        key: str | None = None,
    ) -> OpenedRun:
        """Give the agent its `token`. `request` is the initiator's own words, never a ticket's."""
        fields = {"initiator": initiator, "request": request, "valid_for": valid_for}
        tools = None if scope is None else listed(scope)
        return await self._send(routes.OPEN_RUN, agent=agent, scope=tools, key=key, **fields)

    async def get_run(self, run_id: str) -> Run:
        return await self._send(routes.RUN, id=run_id)

    async def add_message(self, run_id: str, text: str) -> Run:
        """For whoever opened the run: the initiator's own later words, never the agent's."""
        return await self._send(routes.ADD_MESSAGE, id=run_id, text=text)

    async def close_run(self, run_id: str) -> Run:
        """End its token, its grants and its sub-agents' runs. What waits for people still does."""
        return await self._send(routes.CLOSE_RUN, id=run_id)

    async def grant(
        self,
        run_id: str,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        at_most: Mapping[str, Any] | None = None,
        currency: str | None = None,
        uses: int = 1,
        valid_for: str | None = None,
    ) -> Grant:
        """Waive review in this run, for calls with these arguments and amounts up to these."""
        bounds = {"tool": tool, "arguments": _plain(arguments), "at_most": _plain(at_most)}
        terms = {"currency": currency, "uses": uses, "valid_for": valid_for}
        return await self._send(routes.GRANT, id=run_id, **bounds, **terms)

    async def exchange(self, run_id: str, token: str) -> Grant:
        """Turn a configured issuer's signed token into a grant, once."""
        return await self._send(routes.EXCHANGE, id=run_id, token=token)

    async def grants(self, run_id: str) -> list[Grant]:
        return (await self._send(routes.GRANTS, id=run_id)).items

    async def revoke_grant(self, grant_id: str) -> Grant:
        return await self._send(routes.REVOKE_GRANT, id=grant_id)

    async def tools(self) -> list[Tool]:
        return (await self._send(routes.TOOLS)).items

    async def accept_build(
        self,
        tool: str,
        build: str,
        *,
        report: Mapping[str, Any] | None = None,
        responses: Mapping[str, str] | None = None,
        not_drilled: str | None = None,
    ) -> Tool:
        """A write needs its drill's `report`, with `responses` for its gaps.

        Without a report, `not_drilled` is one safe response for every case.
        """
        grounds = {"report": report, "responses": responses, "not_drilled": not_drilled}
        given = {name: each for name, each in grounds.items() if each is not None}
        return await self._send(routes.ACCEPT, name=tool, build=build, **given)

    async def acceptance(self, tool: str) -> Acceptance:
        """The report and responses on which the build that runs now was accepted."""
        return await self._send(routes.ACCEPTANCE, name=tool)

    async def outstanding(
        self, *, release: str, builds: Mapping[str, str], rules: str
    ) -> Outstanding:
        """What people have yet to accept of these builds and rules. `sayso release` asks this."""
        return await self._send(routes.OUTSTANDING, release=release, builds=builds, rules=rules)

    async def submit_release(self, submission: Mapping[str, Any]) -> Operation:
        """Ask people to accept a release, which `sayso release` has prepared."""
        return await self._send(routes.RELEASE, **submission)

    async def halts(self) -> list[Halt]:
        return (await self._send(routes.HALTS)).items

    async def halt(
        self,
        reason: str,
        *,
        tool: str | None = None,
        build: str | None = None,
        agent: str | None = None,
        tenant: str | None = None,
    ) -> Halt:
        """Stop whatever matches every scope given; with none, everything."""
        scopes = {"tool": tool, "build": build, "agent": agent, "tenant": tenant}
        return await self._send(routes.HALT, reason=reason, **scopes)

    async def resume(self, halt_id: str) -> Halt:
        return await self._send(routes.RESUME, id=halt_id)

    async def reconciliation(self) -> Reconciliation:
        return await self._send(routes.RECONCILIATION)

    async def end_reconciliation(self, comment: str) -> Reconciliation:
        """Let policy decide again which of a restored gate's writes need review."""
        return await self._send(routes.RECONCILED, comment=comment)

    async def audit(self, *, cursor: str | None = None, limit: int = 50) -> Page[AuditEntry]:
        return await self._send(routes.AUDIT, cursor=cursor, limit=limit)

    async def audit_keys(self) -> AuditKeys:
        return await self._send(routes.AUDIT_KEYS)

    async def audit_checkpoint(self, *, since: int = 0, seal: bool = True) -> AuditCheckpoint:
        return await self._send(routes.CHECKPOINT, since=since, seal=seal)

    async def audit_lines(self, *, start: int = 0, limit: int = MOST_LINES) -> AuditLines:
        return await self._send(routes.LINES, start=start, limit=limit)

    async def receipt(self, operation_id: str) -> Receipt:
        return await self._send(routes.RECEIPT, id=operation_id)

    async def statement(
        self, since: date | str, until: date | str, *, timezone: str = "UTC", sweep: bool = True
    ) -> PeriodStatement:
        """Signed and printable. `until` is left out. A long period needs a long `timeout`."""
        period = {"since": str(since), "until": str(until), "timezone": timezone}
        return await self._send(routes.STATEMENT, sweep=sweep, **period)

    async def sweep(
        self,
        tool: str,
        *,
        since: date | str | None = None,
        until: date | str | None = None,
        wait: float | None = MAX_WAIT_SECONDS,
    ) -> Sweep:
        """Compare what the tool's source lists with what the gate sent."""
        period = {"since": since and str(since), "until": until and str(until)}
        return await self._send(routes.SWEEP, tool=tool, wait=wait, **period)

    async def get_sweep(self, sweep_id: str, *, wait: float | None = None) -> Sweep:
        return await self._send(routes.GET_SWEEP, id=sweep_id, wait=wait)

    async def findings(
        self,
        tool: str,
        *,
        sweep: str | None = None,
        kind: FindingKind | None = None,
        explained: bool = False,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Page[SweepFinding]:
        """What sweeps have found and nobody has explained, latest first."""
        fields = {"sweep": sweep, "kind": kind, "explained": explained, "cursor": cursor}
        return await self._send(routes.SWEEP_FINDINGS, tool=tool, limit=limit, **fields)

    async def explain(
        self,
        tool: str,
        findings: Sequence[str] = (),
        *,
        comment: str,
        before: date | str | None = None,
    ) -> Explained:
        """Explain these findings, or all open ones that are dated `before` a time."""
        which = {"findings": listed(findings), "before": before and str(before)}
        return await self._send(routes.EXPLAIN, tool=tool, comment=comment, **which)

    async def observe(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        missed: int = 0,
        age_seconds: float = 0,
    ) -> Prediction:
        """Report a call that the agent makes by itself, and hear what the gate would have done."""
        return await self._send(
            routes.OBSERVE,
            tool=tool,
            arguments=_plain(arguments),
            missed=missed,
            age_seconds=age_seconds,
        )

    async def observed(self, *, tool: str | None = None, days: int | None = None) -> Observed:
        return await self._send(routes.OBSERVED, tool=tool, days=days)

    async def me(self) -> Me:
        return await self._send(routes.ME)

    async def principals(
        self, *, tenant: str | None = None, cursor: str | None = None, limit: int = 50
    ) -> Page[Principal]:
        return await self._send(routes.PRINCIPALS, tenant=tenant, cursor=cursor, limit=limit)

    async def add_principal(
        self,
        name: str,
        kind: Kind,
        *,
        roles: Sequence[str] = (),
        owner: str | None = None,
        tenant: str | None = None,
    ) -> Principal:
        fields = {"kind": kind, "roles": listed(roles), "owner": owner, "tenant": tenant}
        return await self._send(routes.ADD_PRINCIPAL, name=name, **fields)

    async def add_role(self, name: str, role: str, *, tenant: str | None = None) -> Principal:
        """Raises `ChangeWaits` if a second person must agree, as `add_principal`, `enable`,
        `invite` and `confirm` do. The change is then made as soon as they approve it."""
        return await self._send(routes.ADD_ROLE, name=name, role=role, tenant=tenant)

    async def remove_role(self, name: str, role: str, *, tenant: str | None = None) -> Principal:
        return await self._send(routes.REMOVE_ROLE, name=name, role=role, tenant=tenant)

    async def disable(self, name: str, *, tenant: str | None = None) -> Principal:
        return await self._send(routes.DISABLE, name=name, tenant=tenant)

    async def enable(self, name: str, *, tenant: str | None = None) -> Principal:
        return await self._send(routes.ENABLE, name=name, tenant=tenant)

    async def confirm(self, name: str, *, tenant: str | None = None) -> Principal:
        """Ask a second person to confirm that an invited account is not its inviter's."""
        return await self._send(routes.CONFIRM, name=name, tenant=tenant)

    async def add_deputy(
        self,
        deputy: str,
        *,
        starts: date | str | None = None,
        until: date | str | None = None,
        valid_for: str | None = None,
    ) -> Deputy:
        """Let a person decide in your place, `until` a day or a time, or for a length of time."""
        period = {"starts": starts and str(starts), "until": until and str(until)}
        return await self._send(routes.ADD_DEPUTY, deputy=deputy, valid_for=valid_for, **period)

    async def deputies(self) -> list[Deputy]:
        return (await self._send(routes.DEPUTIES)).items

    async def revoke_deputy(self, appointment_id: str) -> Deputy:
        """The deputy's approvals of writes that have not been sent stop counting too."""
        return await self._send(routes.REVOKE_DEPUTY, id=appointment_id)

    async def passkeys(self, *, tenant: str | None = None) -> list[Passkey]:
        """Your own. An administrator or an investigator gets everyone's."""
        return (await self._send(routes.PASSKEYS, tenant=tenant)).items

    async def remove_passkey(self, fingerprint: str) -> Passkey:
        """The approvals that it signed stop counting, for writes that have not been sent."""
        return await self._send(routes.REMOVE_PASSKEY, id=fingerprint)

    async def tokens(self, name: str, *, tenant: str | None = None) -> list[Token]:
        return (await self._send(routes.TOKENS, name=name, tenant=tenant)).items

    async def issue_token(
        self,
        name: str,
        *,
        acts_for: str | None = None,
        label: str | None = None,
        valid_for: str | None = None,
        tenant: str | None = None,
    ) -> IssuedToken:
        fields = {"acts_for": acts_for, "label": label, "valid_for": valid_for, "tenant": tenant}
        return await self._send(routes.ISSUE_TOKEN, name=name, **fields)

    async def rotate_token(
        self, token_id: str, *, overlap: str = "1h", valid_for: str | None = None
    ) -> IssuedToken:
        """A new token in place of this one, which goes on working for `overlap`."""
        fields = {"overlap": overlap, "valid_for": valid_for}
        return await self._send(routes.ROTATE_TOKEN, id=token_id, **fields)

    async def revoke_token(self, token_id: str) -> Token:
        return await self._send(routes.REVOKE_TOKEN, id=token_id)

    async def invite(self, name: str, *, tenant: str | None = None) -> IssuedToken:
        """A one-time invitation for a person who has never had a token."""
        return await self._send(routes.INVITE, name=name, tenant=tenant)

    async def join(self) -> IssuedToken:
        """Trade the invitation that this client holds for a token of one's own."""
        return await self._send(routes.JOIN)

    async def _send(self, route: Route[Any, Out], /, **fields: Any) -> Out:
        return await self._transport.send(route, route.parse(fields))

    async def _follow(
        self, route: Route[Any, Followed], wait: float | None, /, **fields: Any
    ) -> Followed:
        again: Route[Any, Any] = routes.PLAN if route.reply is Plan else routes.OPERATION
        began = asked = time.monotonic()
        operation = await self._send(route, wait=wait, **fields)
        while wait and wait > MAX_WAIT_SECONDS and operation.state in AWAITED:
            now = time.monotonic()
            # A gate that answers early is stopping, and would answer the next request at once.
            if (left := float(wait) - (now - began)) <= 0 or now - asked < MAX_WAIT_SECONDS / 2:
                break
            asked = now
            latest = await self._send(again, id=operation.id, wait=left)
            operation = latest.model_copy(update={"replayed": operation.replayed})
        return operation


def listed(names: Sequence[str]) -> list[str]:
    """One name must not be taken for a list of its letters."""
    return [names] if isinstance(names, str) else list(names)


def _plain_step(step: Any) -> Any:
    """What is no step at all is left for the request's check, which names its position."""
    if not (isinstance(step, Mapping) and isinstance(step.get("arguments"), Mapping)):
        return step
    return {**step, "arguments": _plain(step["arguments"])}


def _is_whole(value: object) -> bool:
    return isinstance(value, Decimal) and value >= 1 and value == value.to_integral_value()


def _plain(arguments: Mapping[str, Any] | None) -> Any:
    """As JSON values, so that an embedded gate gets what a remote one would."""
    given = dict(arguments) if isinstance(arguments, Mapping) else arguments
    given = {} if given is None else given
    documents.check({"arguments": given})
    if isinstance(given, dict):
        # `str` would spell 100 as 1E+2 after `normalize()`, and no amount has an exponent.
        given = {name: f"{v:f}" if _is_whole(v) else v for name, v in given.items()}
    try:
        return pydantic_core.to_jsonable_python(given)
    except ValueError:
        raise InvalidInput("holds a value that has no JSON form.", field="arguments") from None
