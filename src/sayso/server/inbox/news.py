"""What an open page asks every few seconds: has the record of anything on it changed?"""

from starlette.responses import JSONResponse, Response

from sayso.kernel.lifecycle import State
from sayso.presentation import record_news
from sayso.queries.review import operation_page, plan_page
from sayso.queries.review.records_now import News
from sayso.server.inbox import forms
from sayso.server.web import rendering
from sayso.server.web.visits import Visit
from sayso.values.documents import Document


async def of_one(visit: Visit) -> Response:
    return JSONResponse(_notices(await visit.use(operation_page.news, [visit.id])))


async def of_a_batch(visit: Visit) -> Response:
    found = await visit.use(operation_page.news, forms.ids(visit, "id"))
    ended = {it.op.id: _notice(ended=it.op) for it in found if it.op.state is not State.PENDING}
    return JSONResponse(_notices(found) | ended)


async def of_a_plan(visit: Visit) -> Response:
    found = await visit.use(plan_page.news, visit.id)
    # A source that is down is said once, and not on each of a thousand steps.
    known = [it for it in found if not (it.check and it.check.status == "unchecked")]
    whole = _notice(about_all=record_news.of_steps(found))
    return JSONResponse(_notices(known) | {visit.id: whole})


def _notices(found: list[News]) -> dict[str, Document]:
    return {
        it.op.id: _notice(news=news) | {"is_outdated": news.is_outdated}
        for it in found
        if (news := record_news.of(*it))
    }


def _notice(**values: object) -> Document:
    return {"html": rendering.render("inbox/news.html", values)}
