"""Additions pass. `python scripts/record_release.py` records them."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import Field, create_model
from typer import Option, Typer
from typer.main import get_command

from sayso.db import migrate
from tests.released import surfaces


# Reading the Python surface imports every agent framework.
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name == "python" else [])
        for name in surfaces.SURFACES
    ],
)
def test_nothing_released_is_removed_or_narrowed(name):
    assert surfaces.breaks(surfaces.recorded(name), set(surfaces.SURFACES[name]())) == []


def test_released_migrations_never_change():
    released = json.loads(Path(__file__).with_name("migrations.json").read_text())
    digests = [hashlib.sha256(each.encode()).hexdigest() for each in migrate.scripts()]
    assert digests[: len(released)] == released


def is_compatible(describe, before, after):
    return not surfaces.breaks(set(describe(before)), set(describe(after)))


@pytest.mark.parametrize(
    ("after", "is_fine"),
    [
        (lambda a, b=1, c=2, *, d=None, e=3: None, True),
        (lambda a=0, b=1, *, d=None: None, True),
        (lambda a, *, d=None: None, False),
        (lambda a, b, *, d=None: None, False),
        (lambda a, b=2, *, d=None: None, False),
        (lambda a, c=2, b=1, *, d=None: None, False),
        (lambda z, b=1, *, d=None: None, False),
        (lambda a, b=1, *, d=None, e: None, False),
    ],
)
def test_a_changed_signature_is_judged(after, is_fine):
    def before(a, b=1, *, d=None): ...

    assert is_compatible(lambda it: surfaces.of_object("f", it), before, after) == is_fine


@pytest.mark.parametrize(
    ("change", "as_input", "as_output"),
    [
        ({"more": (int, 0)}, True, True),
        ({"more": (int, ...)}, False, True),
        ({"name": None}, False, False),
        ({"name": (int, ...)}, False, False),
        ({"name": (Annotated[str, Field(max_length=9)] | None, ...)}, True, False),
        ({"name": (Annotated[str, Field(max_length=8)], ...)}, False, True),
        ({"name": (Annotated[str, Field(max_length=10)], ...)}, True, True),
        ({"kind": (Literal["a", "c"], "a")}, False, False),
        ({"kind": (Literal["a", "b"], "b")}, False, True),
    ],
)
def test_a_changed_schema_is_judged(change, as_input, as_output):
    before = {"name": (Annotated[str, Field(max_length=9)], ...), "kind": (Literal["a", "b"], "a")}
    after = {name: field for name, field in (before | change).items() if field}

    def judged(is_input):
        def describe(fields):
            schema = create_model("It", **fields).model_json_schema()
            return surfaces.of_schema("it", schema, schema, is_input=is_input)

        return is_compatible(describe, before, after)

    assert (judged(True), judged(False)) == (as_input, as_output)


def test_a_changed_command_is_judged():
    def describe(function):
        app = Typer(add_completion=False)
        app.command()(function)
        return surfaces.of_command("it", get_command(app))

    def before(name: str, wait: int = 5): ...
    def extended(name: str, wait: int = 5, quiet: bool = False): ...
    def renamed(name: str, pause: int = 5): ...
    def demanding(name: str, why: Annotated[str, Option()], wait: int = 5): ...

    verdicts = [is_compatible(describe, before, it) for it in (extended, renamed, demanding)]
    assert verdicts == [True, False, False]
