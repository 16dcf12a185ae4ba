"""What the gate would have done with the calls that agents reported."""

from starlette.responses import Response

from sayso.presentation import observing as words
from sayso.server.oversight.charts import Chart, Row
from sayso.server.web.visits import Visit
from sayso.values import amounts
from sayso.values.errors import Forbidden
from sayso.wire import routes
from sayso.wire.observing import Threshold

_PERIODS = {"": "Present rules", "1": "24 hours", "7": "7 days", "30": "30 days", "90": "90 days"}


async def page(visit: Visit) -> Response:
    if "observed" not in visit.areas:
        raise Forbidden(
            "This page is for administrators, investigators and the owners of actions, once an"
            " agent has been set up to report its calls."
        )
    days = visit.field("days") or ""
    report = await visit.ask(routes.OBSERVED, days=days or None)
    charts = {
        tool.name: [_chart(curve, currency) for currency, curve in tool.thresholds.items()]
        for tool in report.tools
    }
    return visit.page(
        "oversight/observed.html",
        report=report,
        days=days,
        periods=_PERIODS,
        charts=charts,
        words=words,
    )


def _chart(curve: list[Threshold], currency: str) -> Chart:
    rows = [
        Row(
            f"Above {amounts.shown(each.amount, currency)}",
            each.reviews_per_day,
            [words.per_day(each.reviews_per_day), amounts.shown(each.alone, currency)],
        )
        for each in curve
    ]
    title = f"Reviews per day, by the threshold in {currency}"
    return Chart(title, ["A person reviews", "Per day", "Then runs alone"], rows)
