"""Every page of this package."""

from sayso.server.web.routing import Page

PAGES: list[Page] = []
