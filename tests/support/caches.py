"""Work that would be repeated for each of the thousands of gates that the tests start.

Each function here gives the same answer for the same arguments, so a test sees no difference.
"""

import inspect
import os
import ssl
from functools import cache, lru_cache
from types import SimpleNamespace

import cedarpy
import fastapi.routing
import httpcore2
import typer.main

from sayso.notify import webhooks
from sayso.tools import options, toolset
from sayso.tools.arguments import Arguments

_getblock = inspect.getblock
_lately = lru_cache(maxsize=2048)
_PLAIN_DEFAULTS = (type, type(None), str, int, bool)  # a class stands for no default
_signatures = {}


def install():
    fastapi.routing.create_model_field = cache(fastapi.routing.create_model_field)
    typer.main.get_group = cache(typer.main.get_group)
    inspect.getblock = lambda lines: list(_block(tuple(lines)))
    httpcore2.default_ssl_context = _shared_tls(httpcore2.default_ssl_context)
    webhooks.ssl = SimpleNamespace(create_default_context=_shared_tls(ssl.create_default_context))
    cedarpy.policies_to_json_str = _lately(cedarpy.policies_to_json_str)
    cedarpy.validate_policies = _lately(cedarpy.validate_policies)
    cedarpy.PolicySet.from_str = staticmethod(_lately(cedarpy.PolicySet.from_str))
    cedarpy.Schema.from_json_str = staticmethod(_lately(cedarpy.Schema.from_json_str))
    options.defaults = cache(options.defaults)
    toolset.Arguments = _arguments


@cache
def _block(lines):
    return _getblock(lines)


def _shared_tls(make):
    """Tests that name their own certificates get contexts of their own."""
    made = cache(lambda *trusted, **given: make(**given))
    return lambda **given: made(os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR"), **given)


def _arguments(function):
    """Pydantic's models of a tool's parameters, shared by tools that are declared alike."""
    parameters = function.parameters.values()
    if not all(type(each.default) in _PLAIN_DEFAULTS for each in parameters):
        return Arguments(function)
    hints = tuple(function.hints.get(each.name) for each in parameters)
    # The spelling counts too, because 1 equals True, and `int | str` equals `str | int`.
    key = function.place, hints, repr((hints, parameters))
    try:
        known = _signatures.get(key)
    except TypeError:  # an annotation holds a list, say
        return Arguments(function)
    return known or _signatures.setdefault(key, Arguments(function))
