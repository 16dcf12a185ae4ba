"""What users may rely on, as flat sets of facts. A later release must keep every one of them.

A fact that begins with "needs" is a demand on the user, so there the rule is reversed: a new one
is a break, unless what it belongs to is new too.
"""

import dataclasses
import enum
import importlib
import inspect
import json
import re
import tempfile
import typing
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from typer.main import get_command

import sayso
from sayso.cli import exits, main
from sayso.project.settings import Settings
from sayso.tools import options
from sayso.values.reasons import ADVICE

FOLDER = Path(__file__).parent / "surface"
PACKAGE = Path(sayso.__file__).parent


def recorded(name):
    return set((FOLDER / f"{name}.txt").read_text("utf-8").splitlines())


def breaks(before, now):
    gone = [f"gone: {fact}" for fact in before - now if not fact.startswith("needs ")]
    demands = (fact for fact in now - before if fact.startswith("needs "))
    new = [fact for fact in demands if fact[6:].partition(" <- ")[0] in before]
    return sorted(gone + [f"new: {fact}" for fact in new if not _is_looser(fact, before)])


def _is_looser(demand, before):
    bound = re.fullmatch(r"(.* <- (?:exclusive)?(min|max)\w+ )(-?[\d.e+]+)", demand, re.I)
    if not bound:
        return False
    sign = 1 if bound[2].lower() == "max" else -1
    earlier = (float(fact.removeprefix(bound[1])) for fact in before if fact.startswith(bound[1]))
    return any(sign * float(bound[3]) >= sign * each for each in earlier)


def python():
    for path in sorted(PACKAGE.rglob("*.py")):
        if re.search(r"^__all__", path.read_text("utf-8"), re.M):
            steps = path.relative_to(PACKAGE.parent).with_suffix("").parts
            module = importlib.import_module(".".join(steps).removesuffix(".__init__"))
            for name in module.__all__:
                yield from of_object(f"{module.__name__}.{name}", getattr(module, name))


def of_object(name, it):
    yield name
    if inspect.isfunction(it):
        yield from _of_signature(name, it)
    elif inspect.isclass(it) and _is_ours(it):
        yield from _of_class(name, it)


def _is_ours(kind):
    return kind.__module__.partition(".")[0] == "sayso"


def _of_class(name, kind):
    for base in kind.__mro__[1:]:
        if issubclass(base, BaseException):
            yield f"{name} is a {base.__name__}"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{each.name} = {each.value!r}" for each in kind)
    elif issubclass(kind, BaseModel):
        yield from (f"{name}.{field}" for field in kind.model_fields)
    elif dataclasses.is_dataclass(kind):
        fields = [each.name for each in dataclasses.fields(kind)]
        yield from (f"{name}.{field}" for field in fields if not field.startswith("_"))
    for owner in filter(_is_ours, kind.__mro__):
        for member in vars(owner):
            if member == "__init__" and not issubclass(kind, BaseModel | enum.Enum):
                yield from _of_signature(name, kind.__init__)
            elif re.fullmatch(r"(?!model_)[a-z]\w*|__(a?enter|call)__", member):
                yield from of_object(f"{name}.{member}", getattr(kind, member, None))


def parameters_of(function):
    """With `**options: Unpack[...]` written out as the keywords that it stands for."""
    for it in inspect.signature(function).parameters.values():
        if typing.get_origin(it.annotation) is typing.Unpack:
            for name, default in options.defaults(*typing.get_args(it.annotation)).items():
                yield inspect.Parameter(name, it.KEYWORD_ONLY, default=default)
        else:
            yield it


def _of_signature(name, function):
    if inspect.iscoroutinefunction(function):
        yield f"{name} is async"
    parameters = [p for p in parameters_of(function) if p.name != "self"]
    for place, it in enumerate(parameters):
        if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
            yield f"{name}({it.kind.description})"
            continue
        label = f"#{place}" if it.kind is it.POSITIONAL_ONLY else it.name
        yield f"{name}({label})"
        if it.kind is it.POSITIONAL_OR_KEYWORD:
            yield f"{name}({label}) is #{place}"
        if it.default is it.empty:
            yield f"needs {name} <- {label}"
        elif isinstance(it.default, str | int | float | None):
            yield f"{name}({label}) defaults to {it.default!r}"


def cli():
    yield from (f"exit code {each.value} is {each.name}" for each in exits.Code)
    yield from (f"{state} exits with {code.value}" for state, code in exits.FOR_STATE.items())
    yield from of_command("sayso", get_command(main.app))


def of_command(name, command):
    yield name
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for it in (each for each in command.params if not getattr(each, "hidden", False)):
        labels = [f"#{arguments.index(it)}"] if it in arguments else [*it.opts, *it.secondary_opts]
        for label in labels:
            yield f"{name} {label}" + (" is a flag" if getattr(it, "is_flag", False) else "")
        if it.multiple or it.nargs == -1:
            yield f"{name} {labels[0]} repeats"
        yield from (
            f"{name} {labels[0]} takes {c}" for c in _choices(it.type_descriptor.annotation)
        )
        if it.required:
            yield f"needs {name} <- {labels[0]}"
        elif isinstance(it.default, str | int | float | Path) and it.default is not False:
            yield f"{name} {labels[0]} defaults to {it.default}"
    for word, each in getattr(command, "commands", {}).items():
        if not each.hidden:
            yield from of_command(f"{name} {word}", each)


def _choices(annotation):
    if isinstance(annotation, enum.EnumType):
        return [each.value for each in annotation]
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return [choice for each in get_args(annotation) for choice in _choices(each)]


def settings():
    schema = Settings.model_json_schema()
    yield from of_schema("sayso.toml", schema, schema, is_input=True)


def openapi():
    with tempfile.TemporaryDirectory() as folder:
        document = sayso.Gate({"database": f"{folder}/sayso.db"}).app.openapi()
    yield from (f"reason {code}" for code in ADVICE)
    yield from of_openapi(document)


def of_openapi(document):
    for path, methods in document["paths"].items():
        for method, it in methods.items():
            yield (name := f"{method.upper()} {path}")
            yield f"{name} is called {it.get('operationId')}"
            for each in it.get("parameters", ()):
                label = f"{each['in']}:{each['name']}"
                yield from of_schema(f"{name} {label}", each["schema"], document, is_input=True)
                if each.get("required"):
                    yield f"needs {name} <- {label}"
            for body in it.get("requestBody", {}).get("content", {}).values():
                yield from of_schema(f"{name} body", body["schema"], document, is_input=True)
            if it.get("requestBody", {}).get("required"):
                yield f"needs {name} <- body"
            for status, reply in it["responses"].items():
                for body in reply.get("content", {}).values():
                    yield from of_schema(f"{name} {status}", body["schema"], document)


_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "pattern")
_SIZES = ("minLength", "maxLength", "minItems", "maxItems")


def of_schema(name, schema, document, *, is_input=False, within=()):
    """An input may come to take more kinds of value. An output may not come to give more."""
    yield name
    if not isinstance(schema, dict):
        return
    if reference := schema.get("$ref"):
        target = document
        for step in reference.split("/")[1:]:
            target = target[step]
        if not is_input:  # generated clients name their classes after these
            yield f"{name} is {step}"
            name = step
        if reference not in within:
            within = (*within, reference)
            yield from of_schema(name, target, document, is_input=is_input, within=within)
    parts = [(name, each) for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ())]
    parts += [(f"{name}.{key}", each) for key, each in schema.get("properties", {}).items()]
    parts += [(f"{name}.*", each) for each in schema.get("patternProperties", {}).values()]
    for key, suffix in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(key), dict):
            parts.append((name + suffix, schema[key]))
    for label, part in parts:
        yield from of_schema(label, part, document, is_input=is_input, within=within)
    for value in schema.get("enum", [schema["const"]] if "const" in schema else ()):
        yield f"{name} may be {json.dumps(value)}"
    if kind := schema.get("type"):
        yield f"{name} takes {kind}" if is_input else f"needs {name} <- a reader of {kind}"
    for key in schema.get("required", ()):
        yield f"needs {name} <- {key}" if is_input else f"{name}.{key} is always there"
    if is_input:
        yield from (f"needs {name} <- {k} {schema[k]}" for k in (*_BOUNDS, *_SIZES) if k in schema)
        if isinstance(schema.get("default"), str | int | float):
            yield f"{name} defaults to {json.dumps(schema['default'])}"


SURFACES = {"python": python, "cli": cli, "settings": settings, "openapi": openapi}
