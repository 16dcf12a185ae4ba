"""What `authorize` is given. `sayso.writes.facts` loads it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from sayso.kernel.checks.changes import FieldChange
from sayso.kernel.checks.grants import Backing
from sayso.kernel.checks.policy import Rules
from sayso.kernel.duplicates import Twin
from sayso.kernel.model.limits import Usage
from sayso.kernel.model.operations import Neighbour, Operation, Reading
from sayso.kernel.model.principals import Halt, Principal
from sayso.kernel.model.review import Approval
from sayso.kernel.model.traits import Traits
from sayso.kernel.planning.plans import Plan


@dataclass(slots=True, kw_only=True)
class Facts:
    """Everything that the checks look at. All but `reading` come from one transaction."""

    now: float
    operation: Operation
    tool: Traits
    rules: Rules
    reading: Reading  # what the source showed just before
    people: Mapping[str, Principal]  # caller, initiator, agents above the caller, and approvers
    is_accepted: bool  # the proposal's build, for this release
    halts: Sequence[Halt] = ()
    verifier: Principal | None = None  # who reads results back, if the tool names someone
    approvals: Sequence[Approval] = ()
    grants: Sequence[Backing] = ()  # of its run
    twins: Sequence[Twin] = ()  # other operations with this effect, or nearly
    neighbours: Sequence[Neighbour] = ()  # other writes to its target
    total: Decimal | None = None  # the money that it moves
    usage: Sequence[Usage] = ()  # of each of the rules' limits, by other writes
    changes: Sequence[FieldChange] = ()  # of the fields that the rules ask about
    sent_at: float | None = None  # where that is not now, as for a redemption
    plan: Plan | None = None  # that it is a step of
    original: Operation | None = None  # that it would undo
