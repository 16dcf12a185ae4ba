"""Sort what a tool returned by who could have written it."""

import types
import typing
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from sayso.core import texts
from sayso.tools.functions import to_json

_T = TypeVar("_T")
_TRUSTED = "sayso:trusted"
_SENSITIVE = "sayso:sensitive"

Trusted: TypeAlias = Annotated[_T, _TRUSTED]
"""Marks a field that no outsider can write."""

Sensitive: TypeAlias = Annotated[_T, _SENSITIVE]
"""Marks a field whose value should not leave in the text of a call that reaches outside."""

Kind = Literal["trusted", "untrusted", "sensitive"]

# Whether an agent can influence this field of this class, though it is marked as trusted.
Influenced = Callable[[type[BaseModel], str], bool]


@lru_cache(maxsize=256)
def trusted_fields(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(name for name, field in model.model_fields.items() if _has(field, _TRUSTED))


@lru_cache(maxsize=256)
def sensitive_fields(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(name for name, field in model.model_fields.items() if _has(field, _SENSITIVE))


def _has(field: FieldInfo, mark: str) -> bool:
    """Pydantic does not look for the mark inside `Trusted[str] | None`."""
    choices = [each for each in alternatives(field.annotation) if each is not types.NoneType]
    on_each = bool(choices) and all(mark in getattr(c, "__metadata__", ()) for c in choices)
    return on_each or mark in field.metadata


def alternatives(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def values_in(result: Any, influenced: Influenced) -> Iterator[tuple[Kind, str, str]]:
    """Each value's kind, field and text. Only a model's own marks make a value trusted."""
    return _walk(result, influenced, "", trusted=False, sensitive=False)


def _walk(
    value: Any, influenced: Influenced, path: str, *, trusted: bool, sensitive: bool
) -> Iterator[tuple[Kind, str, str]]:
    if isinstance(value, BaseModel):
        model = type(value)
        for name in model.model_fields:
            yield from _walk(
                getattr(value, name),
                influenced,
                f"{path}.{name}".lstrip("."),
                trusted=name in trusted_fields(model) and not influenced(model, name),
                sensitive=sensitive or name in sensitive_fields(model),
            )
    elif isinstance(value, Mapping | list | tuple | set | frozenset):
        # A key is not part of the path: an outsider may have chosen it.
        for inner in (*value, *value.values()) if isinstance(value, Mapping) else value:
            yield from _walk(inner, influenced, path, trusted=trusted, sensitive=sensitive)
    else:
        for text in texts.leaves(to_json(value)):
            yield from _kinds(text, path or "the result", trusted, sensitive)


def _kinds(text: str, path: str, trusted: bool, sensitive: bool) -> Iterator[tuple[Kind, str, str]]:
    if sensitive:
        yield "sensitive", path, text
    if not trusted:
        yield "untrusted", path, text
        return
    # Of what a trusted text merely mentions, only links and addresses cannot match by chance.
    for each in dict.fromkeys((text, *texts.links(text), *texts.addresses(text))):
        yield "trusted", path, each
