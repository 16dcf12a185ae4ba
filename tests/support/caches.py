"""Work that would be repeated for each of the thousands of gates that the tests start.

Each function here gives the same answer for the same arguments, so a test sees no difference.
"""

import inspect
import os
import ssl
from functools import cache, lru_cache, partial
from types import SimpleNamespace

import cedarpy
import fastapi.dependencies.utils as dependencies
import fastapi.routing
import httpcore2
import starlette.routing
import typer.main

from sayso.notify import webhooks
from sayso.tools import options, toolset
from sayso.tools.arguments import Arguments

_getblock = inspect.getblock
_analyze_param, _typed_signature = dependencies.analyze_param, dependencies.get_typed_signature
_compile_path = starlette.routing.compile_path
_lately = lru_cache(maxsize=2048)
_PLAIN = (type(None), str, int, bool)
_made = {}


def install():
    fastapi.routing.create_model_field = cache(fastapi.routing.create_model_field)
    fastapi.routing.compile_path = starlette.routing.compile_path = cache(_compile_path)
    dependencies.analyze_param, dependencies.get_typed_signature = _parameter, _signature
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


def _once(make, hints, defaults, *names):
    """What `make` gave before for parameters like these, if they are plain enough to tell."""
    if not all(each is inspect.Parameter.empty or type(each) in _PLAIN for each in defaults):
        return make()
    # The spelling counts too, because 1 equals True, and `int | str` equals `str | int`.
    key = names, hints, repr((hints, defaults))
    try:
        known = _made.get(key)
    except TypeError:  # an annotation holds a list, say
        return make()
    return known or _made.setdefault(key, make())


def _arguments(function):
    """Pydantic's models of a tool's parameters, shared by tools that are declared alike."""
    hints = tuple(map(function.hints.get, function.names))
    defaults = [each.default for each in function.parameters.values()]
    return _once(partial(Arguments, function), hints, defaults, function.place, *function.names)


def _parameter(**given):
    """FastAPI's reading of one parameter of a route."""
    name, hint, default = given["param_name"], given["annotation"], given["value"]
    is_in_path = name in given["path_param_names"]
    return _once(partial(_analyze_param, **given), (hint,), [default], name, is_in_path)


def _signature(call):
    """The gate's routes are one method of many objects."""
    if not inspect.ismethod(call):
        return _typed_signature(call)
    return _once(partial(_typed_signature, call), (), [], call.__func__)
