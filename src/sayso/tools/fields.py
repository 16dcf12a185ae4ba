"""Sort what a tool returned by who could have written it."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel

from sayso.tools.functions import to_json
from sayso.values.text import texts

_T = TypeVar("_T")
_TRUSTED = "sayso:trusted"
_SENSITIVE = "sayso:sensitive"

Trusted: TypeAlias = Annotated[_T, _TRUSTED]
"""Marks a field that no outsider can write."""

Sensitive: TypeAlias = Annotated[_T, _SENSITIVE]
"""Marks a field whose value should not leave the organisation.

It is looked for in the text of each call that reaches outside.
"""

# Changeable: marked as trusted, but an agent can change it through a tool.
Trust = Literal["trusted", "changeable", "untrusted"]

# Its kind, its field and its text.
Value = tuple[Trust | Literal["sensitive"], str, str]

# Whether an agent can influence this field of this class, though it is marked as trusted.
Influenced = Callable[[type[BaseModel], str], bool]


@lru_cache(maxsize=256)
def trusted_fields(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(
        name
        for name, field in model.model_fields.items()
        if _TRUSTED in field.metadata or _is_all_trusted(field.annotation)
    )


@lru_cache(maxsize=256)
def sensitive_fields(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(
        name
        for name, field in model.model_fields.items()
        if _SENSITIVE in (*field.metadata, *_parts(field.annotation))
    )


def _is_all_trusted(hint: Any) -> bool:
    """Pydantic does not look for the mark inside `Trusted[str] | None` or `list[Trusted[str]]`."""
    if typing.get_origin(hint) is Annotated:
        return _TRUSTED in hint.__metadata__ or _is_all_trusted(hint.__origin__)
    inner = [each for each in typing.get_args(hint) if each not in (types.NoneType, ...)]
    return bool(inner) and all(map(_is_all_trusted, inner))


def _parts(hint: Any) -> Iterator[Any]:
    """Every type and mark in an annotation."""
    yield hint
    for inner in typing.get_args(hint):
        yield from _parts(inner)


def models_in(hint: Any) -> list[type[BaseModel]]:
    return [each for each in _parts(hint) if inspect.isclass(each) and issubclass(each, BaseModel)]


def alternatives(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def values_in(result: Any, influenced: Influenced) -> Iterator[Value]:
    """Only a model's own marks make a value trusted, however the field that holds it is marked."""
    return _walk(result, influenced, "", trust="untrusted", sensitive=False)


def values_on(
    model: type[BaseModel], saved: Mapping[str, Any], influenced: Influenced
) -> Iterator[Value]:
    """The same for a record that was saved as JSON."""
    return values_in(_Saved(model, saved), influenced)


@dataclasses.dataclass(frozen=True, slots=True)
class _Saved:
    model: type[BaseModel]
    fields: Mapping[str, Any]

    def get(self, name: str) -> Any:
        models = models_in(self.model.model_fields[name].annotation)
        return _with_models(self.fields.get(name), models)


def _with_models(value: Any, models: list[type[BaseModel]]) -> Any:
    if isinstance(value, list) and models:
        return [_with_models(each, models) for each in value]
    if isinstance(value, dict) and models:
        fitting = [model for model in models if value.keys() >= model.model_fields.keys()]
        if fitting:
            # Where JSON cannot tell two classes apart, the one that trusts less is taken.
            return _Saved(min(fitting, key=lambda model: len(trusted_fields(model))), value)
        return {key: _with_models(inner, models) for key, inner in value.items()}
    return value


def _walk(
    value: Any, influenced: Influenced, path: str, *, trust: Trust, sensitive: bool
) -> Iterator[Value]:
    if isinstance(value, BaseModel | _Saved):
        model = value.model if isinstance(value, _Saved) else type(value)
        # A tool that writes a field of a class writes it in the subclasses too.
        family = [each for each in model.__mro__ if issubclass(each, BaseModel)]
        for name in model.model_fields:
            is_open = any(influenced(each, name) for each in family)
            marked: Trust = "changeable" if is_open else "trusted"
            yield from _walk(
                value.get(name) if isinstance(value, _Saved) else getattr(value, name),
                (lambda model, name: True) if is_open else influenced,  # and all that it holds
                f"{path}.{name}".lstrip("."),
                trust=marked if name in trusted_fields(model) else "untrusted",
                sensitive=sensitive or name in sensitive_fields(model),
            )
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            inner, place = getattr(value, field.name), f"{path}.{field.name}".lstrip(".")
            yield from _walk(inner, influenced, place, trust=trust, sensitive=sensitive)
    elif isinstance(value, Mapping | list | tuple | set | frozenset):
        # A key is not part of the path: an outsider may have chosen it.
        for inner in (*value, *value.values()) if isinstance(value, Mapping) else value:
            yield from _walk(inner, influenced, path, trust=trust, sensitive=sensitive)
    else:
        for text in texts.leaves(to_json(value)):
            yield from _kinds(text, path or "the result", trust, sensitive)


def _kinds(text: str, path: str, trust: Trust, sensitive: bool) -> Iterator[Value]:
    if sensitive:
        yield "sensitive", path, text
    if trust != "trusted":
        yield trust, path, text
        return
    # Of what a trusted text merely mentions, only links and addresses cannot match by chance.
    for each in dict.fromkeys((text, *texts.links(text), *texts.addresses(text))):
        yield "trusted", path, each
