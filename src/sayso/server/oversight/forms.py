"""What these pages share in handling a form."""

from collections.abc import Awaitable, Callable

from starlette.responses import Response

from sayso.server.web.visits import Visit
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound, SaysoError

Answer = Callable[[Visit], Awaitable[Response]]
Form = Callable[[Visit, "Refusal"], Awaitable[Response]]


class Refusal:
    """Which form of a page was turned down, and why. Empty when none was."""

    def __init__(self, form: str = "", error: SaysoError | None = None) -> None:
        self.form, self.error = form, error
        self.status = error.status if error else 200

    def of(self, form: str) -> SaysoError | None:
        return self.error if form == self.form else None


def showing(page: Form) -> Answer:
    return lambda visit: page(visit, Refusal())


def submitting(form: str, action: Answer, page: Form) -> Answer:
    """If the engine says no, the page comes back with the reason and with what was typed."""

    async def answer(visit: Visit) -> Response:
        try:
            return await action(visit)
        except (InvalidInput, Forbidden, NotFound, Conflict) as error:
            return await page(visit, Refusal(form, error))

    return answer


def given(visit: Visit, *names: str) -> dict[str, str]:
    """The fields that were filled in."""
    return {name: value for name in names if (value := visit.field(name).strip())}
