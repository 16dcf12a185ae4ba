"""What the inbox's pages share: loading an operation, reading a form, saying what is wrong."""

from typing import Any

from starlette.responses import Response

from sayso.queries import operation_page
from sayso.queries.operation_page import OperationPage
from sayso.server.web.visits import Visit
from sayso.values.errors import Conflict, Forbidden, InvalidInput, SaysoError
from sayso.values.sentences import label
from sayso.wire import routes

# What a form can be told. Anything else is not about what was typed.
REFUSALS = (InvalidInput, Forbidden, Conflict)
PARTLY_DONE = "partly_done"  # the code of a refusal that came after the form had an effect

_PROBLEMS = {
    "stale_digest": "This changed after you opened it, so nothing was done. Read it again.",
    "not_pending": "This is no longer waiting, so nothing was done.",
}


def id_of(visit: Visit) -> str:
    return str(visit.request.path_params["id"])


async def load(visit: Visit, operation_id: str | None = None) -> OperationPage:
    one = routes.REVIEW.parse({"id": operation_id or id_of(visit)})
    return await visit.use(operation_page.of, one.id)


def page(visit: Visit, name: str, error: SaysoError | None, /, **values: Any) -> Response:
    return visit.page(
        f"inbox/{name}.html",
        status=error.status if error else 200,
        section="queue",
        error=error,
        problem=problem(error) if error else None,
        **values,
    )


def stale() -> Conflict:
    return Conflict(_PROBLEMS["stale_digest"], code="stale_digest")


def problem(error: SaysoError) -> str:
    if error.code in _PROBLEMS:
        return _PROBLEMS[error.code]
    if error.field in (None, "arguments"):
        return error.message[:1].upper() + error.message[1:]
    name = str(error.field).removeprefix("arguments.").removeprefix("at_most.")
    return f"{label(name)}: {error.message}"


def typed(visit: Visit, name: str) -> str:
    """A browser sends each line break as CR LF."""
    return visit.field(name).replace("\r\n", "\n")
