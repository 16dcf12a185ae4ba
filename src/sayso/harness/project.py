"""A user's project, changed as far as a scratch gate needs and no further."""

import copy
import re
from dataclasses import replace

from sayso.kernel.checks.policy import Question, Review
from sayso.kernel.model.principals import Principal
from sayso.policy.compiled import ToolPolicy
from sayso.policy.questions import RuleSet
from sayso.project.loading import Project
from sayso.project.settings import Settings

_ROLE = re.compile(r'Role\s*::\s*"([^"]+)"')


def cut_off(project: Project) -> Project:
    """The same tools and policy, in a gate that reaches nothing but what the tools reach.

    Settings are left out unless they are named here. So it notifies nobody, asks no sign-in
    provider, and does not sign with the project's audit key.
    """
    real = project.settings
    settings = Settings(
        environment="development", tenant=real.tenant, release=real.release, observe=real.observe
    )
    tools = {name: copy.copy(tool) for name, tool in project.tools.items()}
    for tool in tools.values():
        tool.listing = None  # a sweep would report all that the real gate has sent
    return replace(project, settings=settings, tools=tools, channels=None)


class Unsigned(ToolPolicy):
    """A tool's policy for made-up people, who have no passkeys: it asks for no signature."""

    def __init__(self, policy: ToolPolicy) -> None:
        vars(self).update(vars(policy))
        self._signs_all = self._signs_first = self.asks_for_signatures = False

    def review(self, principal: Principal, question: Question) -> Review:
        review = super().review(principal, question)
        return review._replace(demands=[replace(it, signed=False) for it in review.demands])

    @property
    def calling_roles(self) -> list[str]:
        return _permitted_roles(self._access)

    @property
    def reading_roles(self) -> list[str]:
        return _permitted_roles(self._readback) if self._readback else []

    @property
    def barred_roles(self) -> set[str]:
        """Those whose holders a forbid shuts out of the tool, with no condition."""
        outright = (it for it in self._access.rules if it.forbids and not it.tree["conditions"])
        return {role for rule in outright for role in _ROLE.findall(rule.text)}


def _permitted_roles(rules: RuleSet) -> list[str]:
    text = "\n".join(rule.text for rule in rules.rules if not rule.forbids)
    return sorted(set(_ROLE.findall(text)))
