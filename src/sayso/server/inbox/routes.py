"""Every page of this package."""

from functools import partial

from sayso.server.auth import passkeys
from sayso.server.inbox import batch, editing, granting, news, operation, plan, queue, results
from sayso.server.web.routing import Page, form
from sayso.wire import routes

_ONE, _PLAN = "/operations/{id}", "/plans/{id}"
_FORMS: dict[str, operation.Action] = {
    "approve": partial(operation.give_verdict, "approve"),
    "reject": partial(operation.give_verdict, "reject"),
    "withdraw": partial(operation.relay, routes.WITHDRAW),
    "recheck": partial(operation.relay, routes.RECHECK),
    "manual": partial(operation.relay, routes.BY_HAND),
    "cancel": partial(operation.relay, routes.CANCEL),
    "send_back": operation.send_back,
    "finding": operation.record_finding,
    "grant": granting.allow,
    "revoke": granting.revoke,
}

PAGES = [
    Page("GET", "", queue.show),
    Page("GET", "/reject-all", queue.show_flood),
    form("/reject-all", queue.reject_flood, queue.show_flood),
    Page("GET", "/batch", batch.show),
    Page("POST", "/batch", batch.decide),
    Page("GET", "/batch/news", news.of_a_batch),
    Page("GET", "/batch/result", results.show),
    Page("GET", _ONE, operation.show),
    Page("GET", f"{_ONE}/news", news.of_one),
    Page("GET", f"{_ONE}/progress", operation.progress),
    *(
        form(f"{_ONE}/{name}", partial(operation.submit, action), operation.show)
        for name, action in _FORMS.items()
    ),
    form(f"{_ONE}/undo", operation.undo, operation.show),
    passkeys.challenge(_ONE, operation.challenge),
    Page("GET", f"{_ONE}/edit", editing.show),
    form(f"{_ONE}/edit", editing.edit, editing.show),
    Page("POST", f"{_ONE}/edit/outlook", editing.foresee, is_repeatable=True),
    form(f"{_ONE}/unedit", operation.withdraw_edit, operation.show),
    Page("GET", _PLAN, plan.show),
    # With the totals and records that follow from its ticks.
    Page("POST", _PLAN, plan.show, is_repeatable=True),
    Page("GET", f"{_PLAN}/news", news.of_a_plan),
    Page("GET", f"{_PLAN}/progress", plan.progress),
    passkeys.challenge(_PLAN, plan.challenge),
    form(f"{_PLAN}/approve", plan.approve, plan.show),
    form(f"{_PLAN}/reject", plan.reject, plan.show),
    form(f"{_PLAN}/withdraw", plan.withdraw, plan.show),
    form(f"{_PLAN}/cancel", plan.cancel, plan.show),
    form(f"{_PLAN}/send_back", plan.send_back, plan.show),
]
