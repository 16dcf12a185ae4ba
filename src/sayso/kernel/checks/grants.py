"""Whether a grant stands in for a person's approval now."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from sayso.kernel.lifecycle import HOLDS_TARGET, UNSENT, State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.review import Approval, Requesters, Requirement
from sayso.kernel.model.runs import Grant

# Whether the approval that a grant was made with has had its effect, may yet, or never will.
Footing = Literal["stands", "waits", "fallen"]


class Backing(NamedTuple):
    """A grant, with the present state of everything that could make it invalid."""

    grant: Grant
    footing: Footing
    maker: Principal | None  # None for an issuer, which is not a principal
    excess: str | None  # what it gives beyond the allowance of its host or issuer
    reviewing_roles: Collection[str]  # those that policy can ask about its tool
    # For one that was made with an approval: the names of the arguments that its maker saw.
    seen: Collection[str] | None = None

    def foresaw(self, names: Collection[str]) -> bool:
        """An argument that the approved call left out must be left out again, and not be null."""
        return self.seen is None or all(name in self.seen for name in names)

    def holds(self, requesters: Requesters, now: float, need: Requirement | None = None) -> bool:
        is_in_force = self.grant.is_live(now) and self.footing == "stands"
        return is_in_force and self.maker_may(requesters, now, need)

    def maker_may(
        self, requesters: Requesters, now: float, need: Requirement | None = None
    ) -> bool:
        """Whether its maker could say this yes now: to a call with this need, or else to some."""
        grant, maker = self.grant, self.maker
        if grant.maker_kind == "issuer":
            return self.excess is None
        if maker is None or maker.disabled:
            return False
        if grant.maker_kind == "service":
            return self.excess is None
        if need and now >= grant.created_at + need.valid_seconds:
            return False  # their approval would have lapsed by now
        roles = need.seats if need else self.reviewing_roles
        return any(requesters.may_fill(maker, role) for role in roles)


def footing(grant: Grant, op: Operation, approvals: Sequence[Approval], now: float) -> Footing:
    """A grant that was made with an approval of `op` counts only once that has had its effect.

    Until then a call like it may be a retry of the approved one, which the grant must not pay.
    """
    # An approval that its maker gave later, after a withdrawal or a lapse, is another one.
    own = [
        each
        for each in approvals
        if (each.kind, each.approver, each.digest) == ("person", grant.maker, op.digest)
        and each.given_at <= grant.created_at
    ]
    if op.state in UNSENT:
        return "waits" if any(now < each.expires_at for each in own) else "fallen"
    if not any(each.spent for each in own):
        return "fallen"
    if op.state in (State.SUCCEEDED, State.UNVERIFIED):
        return "stands"
    return "waits" if op.state in HOLDS_TARGET else "fallen"


def is_usable(grant: Grant, op: Operation) -> bool:
    """A claimed write has spent its use already, and can go on with that grant alone."""
    if op.claimed_at:
        return any(send.authority["grant"] == grant.id for send in op.sends[:1])
    return grant.used < grant.uses
