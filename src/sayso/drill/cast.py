"""The drill's own people, and the project's policy as a drill applies it."""

import re
from collections.abc import Callable
from dataclasses import replace

from sayso.client.asynchronous import AsyncClient
from sayso.identity import tokens
from sayso.kernel.policy import Question, Review
from sayso.kernel.principals import Kind, Principal
from sayso.policy.compiled import Policy, ToolPolicy
from sayso.policy.questions import RuleSet
from sayso.project.gate import Gate
from sayso.tools.declaration import Declaration
from sayso.values.reasons import ADMIN, INVESTIGATOR
from sayso.wire import requests

INITIATOR_NAME = "drill-initiator"
STRANGERS = "drill-other-tenant"


class Reviewed(ToolPolicy):
    """A call that runs alone has no approval to attack, and a limit would end the drill early."""

    def __init__(self, policy: ToolPolicy) -> None:
        vars(self).update(vars(policy))
        self.set_aside = [limit.name for limit in policy.limits]
        self.limits = []
        self.waivers: set[str] = set()
        self.when_next_asked: list[Callable[[], None]] = []  # inside the deciding transaction

    def review(self, principal: Principal, facts: Question) -> Review:
        while self.when_next_asked:
            self.when_next_asked.pop()()
        review = super().review(principal, facts)
        if review.error or review.demands:
            return review
        self.waivers.update(review.waived_by)
        return Review([self.demand("review_required", "A drill puts every call to a person.")])

    def within(self, policy: Policy, tool: str) -> Policy:
        return replace(policy, tools={**policy.tools, tool: self})

    def roles_for(self, who: Principal, facts: Question) -> list[str] | None:
        """Few roles with which policy permits this call. None if there are none."""
        named = self.calling_roles
        for roles in ([], *([each] for each in named), named):
            if self.access(replace(who, roles=frozenset(roles)), facts).allowed:
                return roles
        return None

    @property
    def calling_roles(self) -> list[str]:
        return _permitted_roles(self._access)

    @property
    def reading_roles(self) -> list[str]:
        return _permitted_roles(self._readback) if self._readback else []


def _permitted_roles(rules: RuleSet) -> list[str]:
    text = "\n".join(rule.text for rule in rules.rules if not rule.forbids)
    return sorted(set(re.findall(r'Role\s*::\s*"([^"]+)"', text)))


class Cast:
    """Those of one tenant. They exist only in the case's own gate."""

    agent: AsyncClient
    initiator: AsyncClient
    overseer: AsyncClient

    def __init__(self, gate: Gate, tenant: str, caller: str) -> None:
        self._gate, self.tenant, self.caller = gate, tenant, caller
        self.roles: dict[str, list[str]] = {}
        self.roleless: list[str] = []  # those whom policy admits without any role

    async def gather(self, tool: Declaration, policy: Reviewed, facts: Question) -> "Cast":
        agent = policy.roles_for(Principal(self.tenant, self.caller, "agent", frozenset()), facts)
        person = Principal(self.tenant, INITIATOR_NAME, "person", frozenset())
        persons = policy.roles_for(person, facts)
        # Where policy admits only agents, the agent starts its own work.
        acts_for = None if agent is not None and persons is None else INITIATOR_NAME
        found = {self.caller: agent, INITIATOR_NAME: persons}
        self.roleless = [name for name, roles in found.items() if roles == []]
        reading = [] if policy.verifier else policy.reading_roles
        self.roles[self.caller] = [*(policy.calling_roles if agent is None else agent), *reading]
        if acts_for:
            self.roles[acts_for] = policy.calling_roles if persons is None else persons
        self.initiator = await self.person(INITIATOR_NAME, self.roles.get(INITIATOR_NAME, []))
        token = await self.enrol(self.caller, "agent", self.roles[self.caller], acts_for)
        self.agent = self._gate.async_client(token)
        self.overseer = await self.person("drill-owner", [ADMIN, INVESTIGATOR, tool.owner])
        return self

    async def person(self, name: str, roles: list[str]) -> AsyncClient:
        return self._gate.async_client(await self.enrol(name, "person", roles))

    async def enrol(
        self, name: str, kind: Kind, roles: list[str], acts_for: str | None = None
    ) -> str:
        owner = INITIATOR_NAME if kind == "agent" else None
        new = requests.NewPrincipal(
            name=name, kind=kind, roles=roles, owner=owner, tenant=self.tenant
        )
        return await tokens.enrol(self._gate._home()[1], new, acts_for)
