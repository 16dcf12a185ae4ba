"""What an approver's passkey signs, and whether that covers a given operation.

One signature can approve a whole plan. It names the root of a Merkle tree with a leaf for each
approved step, and each step keeps only the path from its own leaf. The claim and the auditor's
offline check both use this module.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache

from sayso.kernel.model.proposals import Content
from sayso.values import merkle, passkeys
from sayso.values.documents import canonical, digest
from sayso.values.passkeys import Assertion, Passkey

FORMAT = "sayso-approval-1"


@dataclass(frozen=True, slots=True)
class Statement:
    gate: str
    tenant: str
    person: str
    verdict: str
    subject: str  # the id of the operation, the plan or the run that was on screen
    digest: str  # its digest
    without: str  # the digest of the list of steps that were left out
    root: str  # of the tree of what was approved
    size: int
    nonce: str
    issued_at: float

    @property
    def challenge(self) -> bytes:
        return hashlib.sha256(canonical({"format": FORMAT, **asdict(self)})).digest()


@dataclass(frozen=True, slots=True)
class ShownUndo:
    """The call that would reverse a step. It is a digest, so retention has nothing to erase."""

    tool: str
    left_open: tuple[str, ...]  # the arguments that only the step's write can tell
    digest: str

    @classmethod
    def of(cls, call: Content, left_open: Sequence[str]) -> "ShownUndo":
        fixed = {name: it for name, it in call.arguments.items() if name not in left_open}
        known = [call.tenant, call.initiator, call.caller, call.build, call.currency, fixed]
        return cls(call.tool, tuple(left_open), digest(canonical(known)))


@dataclass(frozen=True, slots=True)
class Leaf:
    operation: str
    tool: str
    digest: str
    undo: ShownUndo | None = None

    @property
    def hash(self) -> bytes:
        undo = self.undo and [self.undo.tool, list(self.undo.left_open), self.undo.digest]
        return merkle.leaf(canonical([self.operation, self.tool, self.digest, undo]))


@dataclass(frozen=True, slots=True)
class Signature:
    """All that one operation needs in order to prove its approval."""

    passkey: str  # its fingerprint
    statement: Statement
    assertion: Assertion
    leaf: Leaf
    index: int
    path: tuple[str, ...]

    def is_by(self, key: Passkey, tenant: str, person: str) -> bool:
        """Whether this person's key said yes to its leaf, at the gate that the key belongs to."""
        said = self.statement
        if not (said.tenant, said.person) == (key.tenant, key.person) == (tenant, person):
            return False
        if (said.gate, said.verdict) != (key.gate, "approve"):
            return False
        return self._has_its_leaf() and _is_genuine(said, self.assertion, key)

    def _has_its_leaf(self) -> bool:
        try:
            root, *path = map(passkeys.decode, (self.statement.root, *self.path))
        except ValueError:
            return False
        return merkle.is_included(self.leaf.hash, self.index, self.statement.size, path, root)

    def is_for(self, operation: str, tool: str, its_digest: str) -> bool:
        leaf = self.leaf
        return (leaf.operation, leaf.tool, leaf.digest) == (operation, tool, its_digest)

    def is_for_undo(self, original: str | None, tool: str, call: Content | None) -> bool:
        """`call` is None only for an auditor who has the log without the arguments."""
        shown = self.leaf.undo
        if shown is None or (self.leaf.operation, shown.tool) != (original, tool):
            return False
        return call is None or shown == ShownUndo.of(call, shown.left_open)


@lru_cache(maxsize=1_024)  # every step of a plan asks about the same signature
def _is_genuine(statement: Statement, assertion: Assertion, key: Passkey) -> bool:
    return passkeys.answers(assertion, statement.challenge, key) is not None
