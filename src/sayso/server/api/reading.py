"""Turn an HTTP request into a route's fields, strictly."""

from typing import Any, get_origin

from fastapi import Request

from sayso.core import documents
from sayso.core.errors import InvalidInput, TooLarge, Unauthenticated, did_you_mean
from sayso.wire.routes import KEY_HEADER, In, Route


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
            raise TooLarge(f"The request is larger than {documents.MAX_BYTES} bytes.")
    return bytes(body)


def parse(route: Route[In, Any], request: Request, body: bytes) -> In:
    fields = documents.parse(body) if body and route.method == "POST" else {}
    if not isinstance(fields, dict):
        raise InvalidInput("must be a JSON object.", field="body")
    documents.check(list(fields))
    known = [name for name, place in route.places.items() if place == "body"]
    if unknown := [name for name in fields if name not in known]:
        hint = did_you_mean(unknown[0], known)
        raise InvalidInput(f"is not a field of this request.{hint}", field=unknown[0][:80])
    for name, place in route.places.items():
        if place == "path":
            fields[name] = request.path_params[name]
        elif place == "header" and KEY_HEADER in request.headers:
            fields[name] = _only(request.headers.getlist(KEY_HEADER), KEY_HEADER)
        elif place == "query" and name in request.query_params:
            values = request.query_params.getlist(name)
            is_list = get_origin(route.request.model_fields[name].annotation) is list
            fields[name] = values if is_list else _only(values, name)
    # Ignoring a misplaced tenant would act on a namesake in the caller's own.
    if "tenant" in request.query_params and route.places.get("tenant") == "body":
        raise InvalidInput("belongs in the body of this request.", field="tenant")
    try:
        return route.parse(fields)
    except InvalidInput as error:
        if error.field == "key":
            raise InvalidInput("must be 1 to 255 ASCII characters.", field=KEY_HEADER) from None
        raise


def _only(values: list[str], name: str) -> str:
    if len(values) > 1:
        raise InvalidInput("is given more than once.", field=name)
    return values[0]
