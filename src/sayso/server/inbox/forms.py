"""What the inbox's pages share: loading an operation, reading a form, saying what is wrong."""

from collections.abc import Sequence
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from sayso.queries.review import operation_page
from sayso.queries.review.operation_page import OperationPage
from sayso.server.web.visits import Visit
from sayso.values.documents import storable
from sayso.values.errors import Conflict, InvalidInput, SaysoError
from sayso.values.text.sentences import label

PARTLY_DONE = "partly_done"  # the code of a refusal that came after the form had an effect

_PROBLEMS = {
    "stale_digest": "This changed after you opened it, so nothing was done. Read it again.",
    "not_pending": "This is no longer waiting, so nothing was done.",
}


class FaultsError(InvalidInput):
    """All that is wrong with one form, so that it need not be sent once for each slip."""

    def __init__(self, faults: Sequence[SaysoError]) -> None:
        super().__init__("Nothing was done. Put this right, and send it again:")
        self.faults = faults


def ids(visit: Visit, name: str) -> list[str]:
    # No route has checked these, and PostgreSQL refuses to look for text with a NUL in it.
    return list(dict.fromkeys(storable(each) for each in visit.fields(name) if each))


async def load(visit: Visit) -> OperationPage:
    return await visit.use(operation_page.of, visit.id)


async def page(visit: Visit, name: str, /, **values: Any) -> Response:
    """What an agent wrote can be slow to lay out, and other requests must not wait for that."""
    error = visit.error
    values |= {"section": "queue", "problem": error and problem(error), "faults": faults(error)}
    return await run_in_threadpool(visit.page, f"inbox/{name}.html", **values)


def faults(error: SaysoError | None) -> dict[str, str]:
    """What is wrong, by the name of each field that it is about."""
    found = error.faults if isinstance(error, FaultsError) else [error] if error else []
    return {".".join(it.field.split(".")[:2]): problem(it) for it in found if it.field}


def stale() -> Conflict:
    return Conflict(_PROBLEMS["stale_digest"], code="stale_digest")


def no_reason() -> InvalidInput:
    return InvalidInput("Say why you reject it, so that the agent can act on it.", field="comment")


def problem(error: SaysoError) -> str:
    if error.code in _PROBLEMS:
        return _PROBLEMS[error.code]
    if error.field in (None, "arguments") or error.message[:1].isupper():
        return error.message[:1].upper() + error.message[1:]
    name = str(error.field).removeprefix("arguments.").removeprefix("at_most.")
    return f"{label(name)}: {error.message}"


def typed(visit: Visit, name: str) -> str:
    """A browser sends each line break as CR LF."""
    return visit.field(name).replace("\r\n", "\n")


def comment(visit: Visit) -> str | None:
    return typed(visit, "comment").strip() or None
