"""Work that libraries would repeat for each of the thousands of gates that the tests start.

Each function here gives the same answer for the same arguments, so a test sees no difference.
"""

import inspect
import os
from functools import cache

import fastapi.routing
import httpcore2
import typer.main

_getblock, _tls = inspect.getblock, httpcore2.default_ssl_context


def install():
    fastapi.routing.create_model_field = cache(fastapi.routing.create_model_field)
    typer.main.get_group = cache(typer.main.get_group)
    inspect.getblock = lambda lines: list(_block(tuple(lines)))
    httpcore2.default_ssl_context = lambda **options: _context(_trusted(), **options)


@cache
def _block(lines):
    return _getblock(lines)


def _trusted():
    return os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")


@cache
def _context(trusted, **options):
    """`trusted` keeps apart the contexts of tests that name their own certificates."""
    return _tls(**options)
