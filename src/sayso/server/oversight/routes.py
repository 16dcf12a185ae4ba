"""Every page of this package."""

from sayso.server.oversight import attention, health, people, tools
from sayso.server.oversight.forms import Answer, showing, submitting
from sayso.server.oversight.searches import AUDIT, REFUSED
from sayso.server.web.routing import Page
from sayso.wire import routes

_ON_A_PROFILE: dict[str, Answer] = {
    "give-role": people.changing_role(routes.ADD_ROLE),
    "take-role": people.changing_role(routes.REMOVE_ROLE),
    "disable": people.changing_access(routes.DISABLE),
    "enable": people.changing_access(routes.ENABLE),
    "invite": people.invite,
    "issue-token": people.issue_token,
    "revoke-token": people.revoke_token,
}

PAGES: list[Page] = [
    Page("GET", "/attention", attention.page),
    Page("GET", "/tools", showing(tools.page)),
    Page("POST", "/tools/halt", submitting("halt", tools.halt, tools.page)),
    Page("POST", "/tools/lift", submitting("lift", tools.lift, tools.page)),
    Page("POST", "/tools/accept", submitting("accept", tools.accept, tools.page)),
    Page("GET", "/people", showing(people.roster)),
    # Not under /people, where any word may be somebody's name.
    Page("POST", "/new-person", submitting("person", people.add_person, people.roster)),
    Page("POST", "/new-agent", submitting("agent", people.add_agent, people.roster)),
    Page("GET", "/people/{name}", showing(people.profile)),
    *(
        Page("POST", f"/people/{{name}}/{form}", submitting(form, action, people.profile))
        for form, action in _ON_A_PROFILE.items()
    ),
    Page("GET", "/refused", REFUSED.page),
    Page("GET", "/refused.csv", REFUSED.export),
    Page("GET", "/audit", AUDIT.page),
    Page("GET", "/audit.csv", AUDIT.export),
    Page("GET", "/health", health.page),
]
