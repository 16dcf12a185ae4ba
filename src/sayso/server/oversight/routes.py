"""Every page of this package."""

from functools import partial

from sayso.server.oversight import (
    agents,
    attention,
    health,
    observed,
    people,
    statements,
    sweeps,
    tools,
)
from sayso.server.oversight.searches import AUDIT, REFUSED
from sayso.server.web.routing import Answer, Page, form
from sayso.wire import routes

_ON_A_PROFILE: dict[str, Answer] = {
    "give-role": partial(people.change_role, routes.ADD_ROLE),
    "take-role": partial(people.change_role, routes.REMOVE_ROLE),
    "disable": partial(people.change_access, routes.DISABLE),
    "enable": partial(people.change_access, routes.ENABLE),
    "confirm": partial(people.change_access, routes.CONFIRM),
    "invite": people.invite,
    "issue-token": people.issue_token,
    "revoke-token": people.revoke_token,
}

PAGES: list[Page] = [
    Page("GET", "/attention", attention.page),
    form("/attention/{id}/close", attention.close, attention.page),
    Page("GET", "/halts/{id}", tools.one_halt),
    Page("GET", "/agents/{name}", agents.page),
    form("/agents/{name}/issue-token", agents.issue_token, agents.page),
    form("/agents/{name}/revoke-token", agents.revoke_token, agents.page),
    Page("GET", "/sweeps/{name}", sweeps.page),
    form("/sweeps/{name}/check", sweeps.sweep, sweeps.page),
    form("/sweeps/{name}/explain", sweeps.explain, sweeps.page),
    form("/sweeps/{name}/halt", sweeps.halt, sweeps.page),
    Page("GET", "/tools", tools.page),
    form("/tools/halt", tools.halt, tools.page),
    form("/tools/lift", tools.lift, tools.page),
    form("/tools/accept", tools.accept, tools.page),
    Page("GET", "/people", people.roster),
    # Not under /people, where any word may be somebody's name.
    form("/new-person", people.add_person, people.roster),
    form("/new-agent", people.add_agent, people.roster),
    Page("GET", "/people/{name}", people.profile),
    *(form(f"/people/{{name}}/{it}", act, people.profile) for it, act in _ON_A_PROFILE.items()),
    Page("GET", "/refused", REFUSED.page),
    Page("GET", "/refused.csv", REFUSED.export),
    Page("GET", "/audit", AUDIT.page),
    Page("GET", "/audit.csv", AUDIT.export),
    Page("GET", "/statement", statements.page),
    form("/statement", statements.make, statements.page, is_repeatable=True),
    Page("GET", "/statement.css", statements.style),
    Page("GET", "/observed", observed.page),
    Page("GET", "/health", health.page),
]
