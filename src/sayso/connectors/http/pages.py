"""Whether a list goes on, and where.

Services have no common word for this, so a reply is searched for names that can only mean it.
"""

import re
from collections.abc import Iterator
from typing import Any

import httpx2

from sayso.connectors.declarative.replies import SIGNS_OF_MORE, convert
from sayso.connectors.http import settings
from sayso.connectors.http.endpoint import Endpoint
from sayso.connectors.http.replies import MorePages, Response
from sayso.values.text import naming

# Beyond SIGNS_OF_MORE, the name of a sign has a word of _ONWARD, and only words of _OF_PAGING.
# So `nextRecordsUrl` is one, and `next_invoice_url` is not.
_ONWARD = frozenset({"next", "more", "continuation", "truncated"})
_TOKENS = frozenset({"token", "cursor", "marker"})
_OF_PAGING = _ONWARD | {
    *("has", "is", "odata", "page", "pages", "record", "records", "result", "results", "items"),
    *("url", "uri", "link", "href", "offset", "start", *_TOKENS),
}
_WRAPPERS = frozenset({"links", "link", "meta", "metadata", "paging", "pagination", "page", "info"})
_LINK = re.compile(r"https?://|[/?]")
_DEEPEST = 3


def next_page(endpoint: Endpoint, declared: settings.Listing, reply: Response) -> httpx2.URL | None:
    """None after the last page. Raises if there is a further one that cannot be asked for."""
    if declared.cursor and (cursor := reply.get(declared.cursor.source)) not in (None, ""):
        cursor = convert(cursor, "string", declared.cursor.source)
        return reply.url.copy_set_param(declared.cursor.query, cursor)
    if link := (declared.next and reply.get(declared.next)) or _next_link(reply):
        return endpoint.follow(reply.url, convert(link, "string", "the next page"))
    if declared.pages:
        return _counted(declared, declared.pages, reply)
    signs = {sign: value for sign in SIGNS_OF_MORE if (value := reply.get(sign))}
    if declared.items and not (declared.next or declared.cursor):
        signs |= dict(_signs(reply.document, reply.find(declared.items), ()))
        signs |= _pages_left(reply)
        links = {link for name, value in signs.items() if (link := _link(name, value))}
        # Only a GET is certain to change nothing, wherever in the service the link leads.
        if len(links) == 1 and reply.asked.method == "GET":
            return endpoint.follow(reply.url, links.pop())
    if signs:
        raise MorePages(f"the reply has more pages ({min(signs)}); declare `next` or `cursor`")
    return None


def _counted(
    declared: settings.Listing, pages: settings.Pages, reply: Response
) -> httpx2.URL | None:
    """Such a list goes on until a page is empty, or says that it is the last."""
    items, asked = reply.items(declared.items or "."), reply.url.params.get(pages.query)
    if not items or any(reply.get(each) is False for each in ("has_more", "hasMore")):
        return None
    if pages.by == "last_id":
        onward = reply.need_text(getattr(declared, "id", None) or "id", items[-1])
    elif pages.by == "offset":
        onward = str(convert(asked or 0, "integer", pages.query) + len(items))
    else:
        onward = str(convert(asked or 1, "integer", pages.query) + 1)
    return reply.url.copy_set_param(pages.query, onward)


def _next_link(reply: Response) -> str | None:
    # httpx2's own parser cuts a URL at a semicolon and misses a link with several relations.
    for url, rest in re.findall(r"<([^<>]*)>([^<]*)", reply.headers.get("link", "")):
        relations = re.search(r';\s*rel\s*=\s*("[^"]*"|[^\s;,]*)', rest.lower())
        if relations and "next" in relations[1].strip("\"'").split():
            return str(url)
    return None


def _signs(node: Any, items: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Beside the list or in a wrapper such as `meta`, but never in an item or another record."""
    if isinstance(node, list) and path:  # [{"rel": "next", "href": ...}]
        for each in node:
            if isinstance(each, dict) and "next" in (each.get("rel"), each.get("relation")):
                yield ".".join(path), each
    for name, value in node.items() if isinstance(node, dict) else ():
        words = set(naming.words(name))
        here = (*path, re.sub(r"[^A-Za-z_.@-]", "", name)[:40])  # it goes into a message
        if value is items or not value:
            continue
        if words & _ONWARD and words <= _OF_PAGING:
            yield ".".join(here), value
        elif len(here) < _DEEPEST and (words & _WRAPPERS or _holds(value, items)):
            yield from _signs(value, items, here)


def _pages_left(reply: Response) -> dict[str, Any]:
    """As in `{"page": 1, "total_pages": 3}`."""
    for wrapper in ("", "meta.", "pagination.", "meta.pagination."):
        page = reply.get(f"{wrapper}page") or reply.get(f"{wrapper}current_page") or 1
        for name in ("total_pages", "totalPages", "last_page"):
            last = reply.get(wrapper + name)
            if isinstance(page, int) and isinstance(last, int) and page < last:
                return {wrapper + name: last}
    return {}


def _holds(node: Any, items: Any) -> bool:
    return isinstance(node, dict) and any(each is items for each in node.values())


def _link(name: str, sign: Any) -> str | None:
    if isinstance(sign, dict):
        sign = next(filter(None, map(sign.get, ("href", "url", "uri", "link"))), None)
    is_token = not _TOKENS.isdisjoint(naming.words(name)[-1:])  # base 64 may begin with a /
    return sign if isinstance(sign, str) and _LINK.match(sign) and not is_token else None
