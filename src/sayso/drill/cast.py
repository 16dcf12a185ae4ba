"""The drill's own people, and the project's policy as a drill applies it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sayso.client.blocking import Client
from sayso.harness.gate import ScratchGate
from sayso.harness.project import Unsigned
from sayso.harness.steps import Cast
from sayso.kernel.checks.policy import Question, Review
from sayso.kernel.model.principals import Principal
from sayso.policy.compiled import ToolPolicy
from sayso.values.reasons import INITIATOR

INITIATOR_NAME = "drill-initiator"
STRANGERS = "drill-other-tenant"


class AlwaysReviewed(Unsigned):
    """The tool's policy, changed so that every call needs a person and no limit or window applies.

    A call that runs alone has no approval to attack, and a limit would end the drill early.
    """

    def __init__(self, policy: ToolPolicy) -> None:
        super().__init__(policy)
        self.set_aside = [limit.name for limit in policy.limits]
        self.limits, self.window = [], None
        self.waivers: set[str] = set()
        self.when_next_asked: list[Callable[[], None]] = []  # inside the deciding transaction

    def review(self, principal: Principal, question: Question) -> Review:
        while self.when_next_asked:
            self.when_next_asked.pop()()
        review = super().review(principal, question)
        if review.error or review.demands:
            return review
        self.waivers.update(review.waived_by)
        return Review([self.demand("review_required", "A drill puts every call to a person.")])

    def roles_for(self, who: Principal, question: Question) -> list[str] | None:
        """Few roles with which policy permits this call. None if there are none."""
        named = self.calling_roles
        for roles in ([], *([each] for each in named), named):
            if self.access(replace(who, roles=frozenset(roles)), question).allowed:
                return roles
        return None


class DrillCast(Cast):
    """An agent and the person whom it acts for, each with few roles that permit the sample call."""

    def __init__(
        self, gate: ScratchGate, tenant: str, policy: AlwaysReviewed, question: Question
    ) -> None:
        super().__init__(gate, tenant, "drill-owner")
        self.caller = caller = question.content.caller
        agents = policy.roles_for(Principal(tenant, caller, "agent", frozenset()), question)
        persons = policy.roles_for(
            Principal(tenant, INITIATOR_NAME, "person", frozenset()), question
        )
        self._needs_no_role = {caller: agents == [], INITIATOR_NAME: persons == []}
        reading = [] if policy.verifier else policy.reading_roles
        self.roles = {caller: [*(policy.calling_roles if agents is None else agents), *reading]}
        # Where policy admits only agents, the agent starts its own work.
        acts_for = None if agents is not None and persons is None else INITIATOR_NAME
        if acts_for:
            self.roles[acts_for] = policy.calling_roles if persons is None else persons
        self.initiator = self.person(INITIATOR_NAME, *self.roles.get(INITIATOR_NAME, []))
        roles = self.roles[caller]
        token = gate.enrol(
            caller, "agent", roles=roles, owner=INITIATOR_NAME, acts_for=acts_for, tenant=tenant
        )
        self.agent = gate.client(token)

    def reviewers(self, seats: Sequence[str]) -> list[Client]:
        return [
            self.initiator if role == INITIATOR else self.person(f"drill-reviewer-{n}", role)
            for n, role in enumerate(seats, start=1)
        ]

    def revoke(self, name: str) -> None:
        for role in self.roles[name]:
            self.owner.remove_role(name, role)
        if self._needs_no_role[name]:
            self.owner.disable(name)

    def restore(self, name: str) -> None:
        for role in self.roles[name]:
            self.owner.add_role(name, role)
        self.owner.enable(name)
