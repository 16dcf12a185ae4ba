"""Every error leaves as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from sayso.node.cluster import STALE
from sayso.values.errors import SaysoError
from sayso.wire.replies import Problem

MEDIA_TYPE = "application/problem+json"

_LATER = {"Retry-After": "1"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _LATER, 503: _LATER}
# On a new connection, a load balancer can give the next try to another node.
_ELSEWHERE = {**_LATER, "Connection": "close"}


def of_error(error: SaysoError) -> Response:
    headers = _ELSEWHERE if error.code == STALE else _HEADERS.get(error.status)
    return _problem(error.status, error.code, str(error), error.field, headers)


def of_routing(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    code = HTTPStatus(error.status_code).name.lower()
    what = "This route has no such method" if error.status_code == 405 else "There is no such route"
    detail = f"{what}. /openapi.json lists them."
    return _problem(error.status_code, code, detail, None, error.headers)


def _problem(
    status: int, code: str, detail: str, field: str | None, headers: Mapping[str, str] | None
) -> Response:
    title = HTTPStatus(status).phrase
    problem = Problem(title=title, status=status, detail=detail, code=code, field=field)
    return Response(problem.model_dump_json(), status, headers, MEDIA_TYPE)
