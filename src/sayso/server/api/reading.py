"""Turn an HTTP request into a route's fields, strictly."""

from collections.abc import Iterable
from typing import Any, get_origin

from fastapi import Request
from starlette.datastructures import QueryParams

from sayso.values import documents
from sayso.values.errors import InvalidInput, Unauthenticated, did_you_mean
from sayso.wire.routes import KEY_HEADER, In, Location, Route

_NO_QUERY = QueryParams()


def bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthenticated("Send a token, as `Authorization: Bearer ...`.")
    return token.strip()


async def bounded_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > documents.MAX_BYTES:
            raise documents.too_large()
    return bytes(body)


def parse(route: Route[In, Any], request: Request, body: bytes) -> In:
    fields = documents.parse(body) if body else {}
    if not isinstance(fields, dict):
        raise InvalidInput("must be a JSON object.", field="body")
    if not fields.keys() <= route.places.keys():
        documents.check(list(fields))  # before an error quotes one of them
    if route.method != "POST":  # such a body means nothing, unless it holds a misplaced field
        fields = {name: value for name, value in fields.items() if name in route.places}
    _check_places(route, "body", fields)
    query = request.query_params if request.scope.get("query_string") else _NO_QUERY
    _check_places(route, "query", query)
    for name, place in route.places.items():
        if place == "path":
            fields[name] = request.path_params[name]
        elif place == "header" and (keys := request.headers.getlist(KEY_HEADER)):
            fields[name] = _only(keys, KEY_HEADER)
        elif place == "query" and (values := query.getlist(name)):
            is_list = get_origin(route.request.model_fields[name].annotation) is list
            fields[name] = values if is_list else _only(values, name)
    try:
        return route.parse(fields)
    except InvalidInput as error:
        if error.field == "key":
            raise InvalidInput("must be 1 to 255 ASCII characters.", field=KEY_HEADER) from None
        raise


def _check_places(route: Route[In, Any], place: Location, names: Iterable[str]) -> None:
    # Ignoring a misspelt or misplaced tenant would act on a namesake in the caller's own.
    for name in names:
        proper = route.places.get(name)
        if proper is None:
            hint = did_you_mean(name, route.places)
            field = documents.storable(name[:80]) or place
            raise InvalidInput(f"is not a field of this request.{hint}", field=field)
        if proper != place:
            where = f"{KEY_HEADER} header" if proper == "header" else proper
            raise InvalidInput(f"belongs in the {where} of this request.", field=name)


def _only(values: list[str], name: str) -> str:
    if len(values) > 1:
        raise InvalidInput("is given more than once.", field=name)
    return values[0]
