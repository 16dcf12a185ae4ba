"""How an operation is laid out in its row.

Values with parts are JSON, under the names of their fields. So renaming a field of `Send`,
`Reason` or any other of them changes the stored format, and takes a migration.
"""

from typing import Any

from pydantic import TypeAdapter

from sayso.db.base import Row, dump, load
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Concern, Intent, Observation, Operation, Send
from sayso.kernel.model.principals import Credential
from sayso.kernel.model.proposals import Proposal, Snapshot
from sayso.kernel.model.review import Requirement
from sayso.kernel.model.steps import Step
from sayso.kernel.planning.plans import progress_of
from sayso.values.provenance import Origin
from sayso.values.reasons import Reason

Columns = dict[str, object]

_INTENT = tuple(f"intent_{name}" for name in Intent._fields)
_STEP = TypeAdapter(Step)
LOADED = (
    *("id", "tenant", "initiator", "caller", "tool", "is_write", "target", "call_key"),
    *("effect_key", "client_key", "repeat_of", "supersedes", "editors", "created_at", "run_id"),
    *("root_id", "delegators", "token_id", *_INTENT),
    *("proposal_number", "digest", "body_digest", "body", "snapshot"),
    *("state", "standing", "reason", "requirement", "concern", "origins", "superseded_by"),
    *("result", "evidence", "sends", "observation", "changed_at", "expires_at", "due_at"),
    *("claimed_at", "lease_until", "holds_target_until", "erased_at", "revision"),
    *("barred", "credential"),
    *("step", "undoes", "undo_id", "undone_at"),
)


def fixed(op: Operation) -> Columns:
    """What is settled when the call is made."""
    return {
        "id": op.id,
        "tenant": op.tenant,
        "initiator": op.initiator,
        "caller": op.caller,
        "tool": op.tool,
        "is_write": int(op.is_write),
        "target": op.target,
        "subject": op.subject,
        "call_key": op.call_key,
        "effect_key": op.effect_key,
        "client_key": op.client_key,
        "repeat_of": op.repeat_of,
        "supersedes": op.supersedes,
        "editors": dump(op.editors or None),
        "created_at": op.created_at,
        "run_id": op.run_id,
        "root_id": op.root_id,
        "delegators": dump(op.delegators or None),
        "token_id": op.token_id,
        "credential": dump(op.credential),
        "undoes": op.undoes,
        **intended(op),
    }


def intended(op: Operation) -> Columns:
    return dict(zip(_INTENT, op.intent, strict=True)) if op.intent else {}


def proposed(proposal: Proposal) -> Columns:
    return {
        "proposal_number": proposal.number,
        "digest": proposal.digest,
        "body_digest": proposal.digest,
        "body": proposal.body,
        "snapshot": dump(proposal.snapshot),
    }


def changing(op: Operation) -> Columns:
    return {
        "state": op.state.value,
        "standing": op.standing,
        "reason": dump(op.reason),
        "requirement": dump(op.requirement),
        "concern": dump(op.concern),
        "barred": dump(op.barred or None),
        "origins": dump(op.origins or None),
        "superseded_by": op.superseded_by,
        "result": dump(op.result),
        "evidence": dump(op.evidence),
        "sends": dump(op.sends or None),
        "observation": dump(op.observation),
        "changed_at": op.changed_at,
        "expires_at": op.expires_at and op.expires_at - op.paused_seconds,
        "due_at": op.due_at,
        "claimed_at": op.claimed_at,
        "lease_until": op.lease_until,
        "holds_target_until": op.holds_target_until,
        **(_in_its_plan(op, op.step) if op.step else {}),
    }


def _in_its_plan(op: Operation, step: Step) -> Columns:
    place = {"plan_id": step.plan, "position": step.position}
    return {**place, "progress": progress_of(op), "step": dump(step)}


def operation(row: Row) -> Operation:
    """From the values of the `LOADED` columns."""
    named = dict(zip(LOADED, row, strict=True))
    intent = [named.pop(name) for name in _INTENT]
    number, body, snapshot = named.pop("proposal_number"), named.pop("body"), named.pop("snapshot")
    body = body.encode() if isinstance(body, str) else bytes(body)
    seen = load(named["observation"])
    named |= {
        "proposal": Proposal(number, named.pop("body_digest"), body, load(snapshot, Snapshot)),
        "intent": Intent._make(intent) if intent[0] else None,
        "is_write": bool(named["is_write"]),
        "state": State(named["state"]),
        "editors": load(named["editors"]) or [],
        "credential": load(named["credential"], Credential),
        "barred": load(named["barred"]) or [],
        "delegators": load(named["delegators"]) or [],
        "origins": [Origin(**each) for each in load(named["origins"]) or ()],
        "reason": load(named["reason"], Reason),
        "requirement": load(named["requirement"], Requirement),
        "concern": load(named["concern"], Concern),
        "result": load(named["result"]),
        "evidence": load(named["evidence"]),
        "sends": [_send(each) for each in load(named["sends"]) or ()],
        "step": named["step"] and _STEP.validate_json(named["step"]),
        "observation": seen and Observation._make(seen),
    }
    return Operation(**named)


def _send(fields: dict[str, Any]) -> Send:
    send = Send(**fields)
    send.snapshot = fields["snapshot"] and Snapshot(**fields["snapshot"])
    send.refusal = fields["refusal"] and Reason(**fields["refusal"])
    return send
