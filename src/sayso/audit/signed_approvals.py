"""Check the approvals in a receipt or an export against the keys that an auditor keeps.

The log is taken to be a forger's, who has the gate's own key. So a write counts as signed only by
the signatures that verify, whatever its entries say of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from sayso.audit.approvers import Approvers
from sayso.audit.notes import Unproven
from sayso.kernel.model.operations import CHANGE_PREFIX
from sayso.kernel.model.proposals import Content
from sayso.kernel.model.signatures import Signature
from sayso.values.documents import Document

MOST_SHOWN = 10

_SIGNATURE = TypeAdapter(Signature)
# Each of these says that the write was sent, or may have been.
_SENT = ("running", "resent", "succeeded", "unverified", "unknown", "mismatch", "found_sent")


@dataclass(slots=True)
class _Proposal:
    tool: str
    digest: str
    undoes: str | None
    call: Content | None  # an export has none, and nor has a receipt after retention
    signed: dict[str, tuple[Signature, str | None]] = field(default_factory=dict)  # and for whom


class Check:
    """Give it the entries in order. It holds what has not been sent, and each spent nonce."""

    def __init__(self, kept: Approvers, payloads: Mapping[str, Any] | None = None) -> None:
        """`payloads` are a receipt's, by their digests."""
        self._keys = {each.fingerprint: each for each in kept.passkeys}
        self._expected, self._payloads = kept.expect, payloads
        self._unsent: dict[str, _Proposal] = {}
        self._withdrawn: set[tuple[str, str]] = set()  # each is an operation's id and a nonce
        self._spent: set[tuple[str, str, bool]] = set()  # likewise, and whether for its undo
        self._problems: list[str] = []
        self._problem_count = 0
        self.tools: set[str] = set()  # that the entries name
        self.signers: dict[str, str] = {}  # by fingerprint, of the signatures that writes rest on
        self.signed = self.unsigned = 0  # the writes that people approved
        self.undecided: list[str] = []  # only their receipts show whether they needed a signature

    def add(self, entry: Document) -> None:
        try:
            if entry["operation_id"] is not None:
                self._add(entry["operation_id"], entry)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            self._fail("An entry", "is damaged.")

    def finish(self) -> None:
        if self._problems:
            more = self._problem_count - len(self._problems)
            lines = [*self._problems, *[f"There are {more:,} more."] * bool(more)]
            raise Unproven(
                "The gate signed this, but its approvals do not hold. " + " ".join(lines)
            )

    def _fail(self, what: str, problem: str) -> None:
        self._problem_count += 1
        if len(self._problems) < MOST_SHOWN:
            self._problems.append(f"{what[:100]} {problem[:400]}")

    def _add(self, op_id: str, entry: Document) -> None:
        event, detail = entry["event"], entry["detail"]
        if event == "proposed":  # under a new digest, it starts again with no approvals
            call = self._call(op_id, detail)
            self._unsent[op_id] = _Proposal(
                detail["tool"], detail["digest"], detail.get("undoes"), call
            )
            self.tools.add(detail["tool"])
        elif (it := self._unsent.get(op_id)) is None:
            if self._payloads is not None and not self.tools:
                self._fail(op_id, "was never proposed.")
        elif "signature" in detail:
            self._approve(op_id, it, entry)
        elif event == "withdrawn":
            for name, (signature, reviewer) in list(it.signed.items()):
                if entry["actor"] in (name, reviewer):
                    self._withdrawn.add((op_id, signature.statement.nonce))
                    del it.signed[name]
        elif event in _SENT:
            self._send(op_id, self._unsent.pop(op_id), entry)
        elif event == "refused" and all(each.tool != it.tool for each in self._expected):
            del self._unsent[op_id]

    def _call(self, op_id: str, proposed: Document) -> Content | None:
        if not self._payloads or (payload := self._payloads.get(proposed["digest"])) is None:
            return None
        call = Content(*(payload[name] for name in Content._fields))
        if (call.operation, call.tool) != (op_id, proposed["tool"]):
            self._fail(op_id, "has the proposal of another operation or tool.")
        return call

    def _approve(self, op_id: str, it: _Proposal, entry: Document) -> None:
        detail = entry["detail"]
        signature = _SIGNATURE.validate_python(detail["signature"])
        name = detail.get("approver", entry["actor"])
        if flaw := self._flaw(op_id, it, signature, entry["tenant"], name):
            self._fail(op_id, f"has a signature in the name of {name} that {flaw}.")
        else:
            it.signed[name] = signature, detail.get("on_behalf_of")

    def _flaw(
        self, op_id: str, it: _Proposal, signature: Signature, tenant: str, name: str
    ) -> str | None:
        # 1. The auditor knows the key, as this person's, and it was theirs at the time.
        kept, said = self._keys.get(signature.passkey), signature.statement
        if kept is None:
            return f"is by a passkey that is not in your file ({signature.passkey})"
        if kept.removed_at and said.issued_at >= kept.removed_at.timestamp():
            return "was made after its passkey was removed"
        # 2. That key said yes, at its own gate.
        if not signature.is_by(kept.key, tenant, name):
            return "is not their approval at this gate"
        # 3. It said so of this very proposal, or of the step that this one undoes.
        is_for_it = signature.is_for(op_id, it.tool, it.digest)
        if not (is_for_it or signature.is_for_undo(it.undoes, it.tool, it.call)):
            return "was given for something else"
        # 4. It has not been taken back.
        if (signature.leaf.operation, said.nonce) in self._withdrawn:
            return "they had withdrawn"
        return None

    def _send(self, op_id: str, it: _Proposal, entry: Document) -> None:
        detail = entry["detail"] if entry["event"] == "running" else {}
        if detail.get("digest", it.digest) != it.digest:
            self._fail(op_id, "was sent with another digest than was proposed.")
        signers = it.signed.keys() & set(detail.get("approvers", ()))
        if lacking := sorted(set(detail.get("signed_by", ())) - signers):
            self._fail(op_id, f"was sent without a valid signature of {', '.join(lacking)}.")
        for name in signers:
            self._spend(op_id, it.signed[name][0])
        if not it.tool.startswith(CHANGE_PREFIX):  # a change of people or rules is no write
            self.signed += bool(signers)
            self.unsigned += bool(detail.get("approvers") and not signers)
        self._hold_to_expectations(op_id, it, signers, datetime.fromisoformat(entry["recorded_at"]))

    def _spend(self, op_id: str, signature: Signature) -> None:
        self.signers[signature.passkey] = signature.statement.person
        step = signature.leaf.operation
        if (use := (step, signature.statement.nonce, step != op_id)) in self._spent:
            self._fail(op_id, "was sent on a signature that had been spent already.")
        self._spent.add(use)

    def _hold_to_expectations(
        self, op_id: str, it: _Proposal, signers: set[str], time: datetime
    ) -> None:
        for rule in self._expected:
            count = len(signers & set(rule.by) if rule.by else signers)
            applies = rule.tool == it.tool and rule.is_in_force(time) and not rule.spares(it.call)
            if not applies or count >= rule.signatures:
                continue
            if rule.above is not None and self._payloads is None:
                self.undecided += [op_id] * (op_id not in self.undecided[-1:])
                continue
            whose = f" by {' or '.join(rule.by)}" if rule.by else ""
            unseen = " Its amount is not in the receipt." * bool(rule.above and not it.call)
            self._fail(
                op_id,
                f"({it.tool}) was sent with {count} valid signature{'s' * (count != 1)}{whose},"
                f" and you expect {rule.signatures}.{unseen}",
            )
