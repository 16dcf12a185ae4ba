"""The form that asks for a statement, and the page from which it is downloaded and printed."""

import re
from base64 import b64encode
from datetime import UTC, date, datetime, timedelta

from starlette.responses import Response

from sayso.server.web.visits import Visit
from sayso.statements import printing
from sayso.values.errors import Forbidden, InvalidInput
from sayso.wire import routes


async def page(visit: Visit) -> Response:
    if "audit" not in visit.areas:
        raise Forbidden("This page is for investigators.")
    last = datetime.now(UTC).date().replace(day=1) - timedelta(days=1)
    usual = {"since": last.replace(day=1), "until": last, "timezone": "UTC"}
    typed = {name: visit.field(name) or each for name, each in usual.items()}
    return visit.page("oversight/statement_form.html", typed=typed)


async def make(visit: Visit) -> Response:
    first, last = _day(visit, "since"), _day(visit, "until")
    if last < first:
        raise InvalidInput("must not be before the first day.", field="until")
    made = await visit.ask(
        routes.STATEMENT,
        since=str(first),
        until=str(last + timedelta(days=1)),
        timezone=visit.field("timezone").strip() or "UTC",
    )
    # The file is in the page, so that what is printed and what is downloaded are one statement.
    return visit.page(
        "oversight/statement.html",
        made=made,
        main=printing.main_part(made.figures, made.reference),
        file=b64encode(made.html.encode()).decode(),
        name=f"statement-{first}-{last}.html",
    )


def _day(visit: Visit, name: str) -> date:
    try:
        if (day := date.fromisoformat(visit.field(name).strip())) < date.max:
            return day
    except ValueError:
        pass
    raise InvalidInput("must be a date, such as 2030-01-31.", field=name)


async def style(visit: Visit) -> Response:
    reference = visit.field("reference")
    is_one = re.fullmatch(r"[0-9a-f-]{1,40}", reference)
    return Response(printing.style(reference if is_one else ""), media_type="text/css")
