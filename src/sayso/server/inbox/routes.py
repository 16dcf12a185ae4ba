"""Every page of this package."""

from functools import partial

from sayso.server.inbox import batch, editing, granting, operation, queue
from sayso.server.web.routing import Page
from sayso.wire import routes

_ONE = "/operations/{id}"
_FORMS: dict[str, operation.Action] = {
    "approve": partial(operation.give_verdict, "approve"),
    "reject": partial(operation.give_verdict, "reject"),
    "withdraw": partial(operation.relay, routes.WITHDRAW),
    "recheck": partial(operation.relay, routes.RECHECK),
    "manual": partial(operation.relay, routes.BY_HAND),
    "cancel": partial(operation.relay, routes.CANCEL),
    "finding": operation.record_finding,
    "grant": granting.allow,
    "revoke": granting.revoke,
}

PAGES = [
    Page("GET", "", queue.show),
    Page("GET", "/batch", batch.show),
    Page("POST", "/batch", batch.decide),
    Page("GET", _ONE, operation.show),
    Page("GET", f"{_ONE}/progress", operation.progress),
    *(
        Page("POST", f"{_ONE}/{form}", partial(operation.submit, form, action))
        for form, action in _FORMS.items()
    ),
    Page("GET", f"{_ONE}/edit", editing.show),
    Page("POST", f"{_ONE}/edit", editing.edit),
]
