"""Every page of this package."""

from sayso.server.inbox import batch, editing, granting, operation, queue
from sayso.server.web.routing import Page

_ONE = "/operations/{id}"

PAGES = [
    Page("GET", "", queue.show),
    Page("GET", "/batch", batch.show),
    Page("POST", "/batch", batch.decide),
    Page("GET", _ONE, operation.show),
    Page("GET", f"{_ONE}/progress", operation.progress),
    Page("POST", f"{_ONE}/approve", operation.approve),
    Page("POST", f"{_ONE}/reject", operation.reject),
    Page("POST", f"{_ONE}/withdraw", operation.withdraw),
    Page("POST", f"{_ONE}/recheck", operation.recheck),
    Page("POST", f"{_ONE}/manual", operation.take_over),
    Page("POST", f"{_ONE}/cancel", operation.cancel),
    Page("POST", f"{_ONE}/finding", operation.record_finding),
    Page("POST", f"{_ONE}/grant", granting.allow),
    Page("POST", f"{_ONE}/revoke", granting.revoke),
    Page("GET", f"{_ONE}/edit", editing.show),
    Page("POST", f"{_ONE}/edit", editing.edit),
]
