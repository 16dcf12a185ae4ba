"""The service's own table: its address, and the credentials that the document asks for."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from sayso.project.openapi.document import Api, Odd, listed, table, words
from sayso.project.openapi.operations import METHODS
from sayso.values.documents import Document
from sayso.values.text import naming


def server_of(node: Document) -> str | None:
    """The first address under `servers`, with its variables at their defaults."""
    if not (servers := listed(node.get("servers"))):
        return None
    variables = table(table(servers[0]).get("variables"))
    return re.sub(
        r"\{([^{}]*)\}",
        lambda match: words(table(variables.get(match[1])).get("default")),
        words(table(servers[0]).get("url")),
    ).rstrip("/")


def address(api: Api, url: str) -> tuple[str, list[str]]:
    """The base of every request, and anything to tell the user about it."""
    server = server_of(api.root) or ""
    with suppress(ValueError):
        if not (own := urlsplit(server).path.strip("/")) or urlsplit(url).path.strip("/"):
            return url, []
        if server.startswith("/"):  # it is relative to wherever the service is
            return f"{url.rstrip('/')}/{own}", []
        return url, [f"The document's own address ends in /{own}. Check that `url` need not."]
    return url, []


def credentials(api: Api, name: str, url: str) -> tuple[Document, list[str]]:
    """Settings for the way of signing in that most operations take, and what to tell the user."""
    schemes = table(table(api.root.get("components")).get("securitySchemes"))
    asked = list(_requirements(api))
    ways = Counter(tuple(each) for each in asked if each) or Counter((each,) for each in schemes)
    stem, problems = re.sub(r"^(?=\d)", "API_", re.sub(r"\W", "_", name.upper())), []
    for way, _ in ways.most_common():
        try:
            settings: Document = {"headers": {}}
            for each in way:
                scopes = {words(it) for given in asked for it in listed(given.get(each))}
                scheme = api.follow(schemes.get(each), f"the security scheme {each}")
                more = _settings(scheme, stem, url, sorted(scopes), is_alone=len(way) == 1)
                settings |= more | {"headers": settings["headers"] | more.get("headers", {})}
            sent_to = table(settings.get("oauth")).get("token_url")
            notes = [f"The document has the client's secret sent to {sent_to}."] if sent_to else []
            return {key: value for key, value in settings.items() if value}, notes
        except Odd as error:
            problems.append(f"No credentials were set up, because {error}.")
    return {}, problems[:1]


def _requirements(api: Api) -> Iterator[Document]:
    for item in api.root["paths"].values():
        for method in (each for each in table(item) if each in METHODS):
            given = table(item[method]).get("security", api.root.get("security"))
            yield from map(table, listed(given))


def _settings(
    scheme: Document, stem: str, url: str, scopes: list[str], *, is_alone: bool
) -> Document:
    kind, key, place = (words(scheme.get(each)) for each in ("type", "name", "in"))
    how = words(scheme.get("scheme")).lower()
    if kind == "apiKey" and place in ("header", "cookie") and re.fullmatch(r"[\w-]+", key, re.A):
        own = "_".join(naming.words(key)).upper().removeprefix("X_")
        variable = {"env": f"{stem}_{'KEY' if is_alone else own}"}
        cookie = {"Cookie": variable | {"prefix": f"{key}="}}
        return {"headers": {key: variable} if place == "header" else cookie}
    if kind == "http" and how == "basic":
        return {
            "basic_auth": {each: {"env": f"{stem}_{each.upper()}"} for each in ("user", "password")}
        }
    if token_url := words(
        table(table(scheme.get("flows")).get("clientCredentials")).get("tokenUrl")
    ):
        with suppress(ValueError):
            oauth: Document = {"token_url": urljoin(f"{url.rstrip('/')}/", token_url)}
            oauth |= {it: {"env": f"{stem}_{it.upper()}"} for it in ("client_id", "client_secret")}
            return {"oauth": oauth | ({"scopes": scopes} if scopes else {})}
    if kind in ("oauth2", "openIdConnect") or (kind, how) == ("http", "bearer"):
        return {"headers": {"Authorization": {"env": f"{stem}_TOKEN", "prefix": "Bearer "}}}
    raise Odd(
        f"the connector cannot sign in by {' in the '.join(filter(None, (how or kind, place)))}"
    )


def variables(settings: object) -> list[str]:
    """The environment variables that these settings read."""
    if not isinstance(settings, dict):
        return []
    own = [settings["env"]] if isinstance(settings.get("env"), str) else []
    return own + [name for each in settings.values() for name in variables(each)]
