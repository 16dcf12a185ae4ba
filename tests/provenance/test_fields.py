"""Which parts of a result or a record are trusted or sensitive."""

from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from sayso import Sensitive, Trusted
from sayso.tools import fields


class Address(BaseModel):
    city: Trusted[str] = "city"
    hint: str = "hint"
    code: Sensitive[str] = "code"


class Customer(BaseModel):
    name: Trusted[str] | None = "name"
    tags: list[Trusted[str]] = ["tag"]
    mixed: Trusted[int] | str = "mixed"
    cards: list[Sensitive[str]] = ["card"]
    homes: Trusted[list[Address]] = [Address()]


class Regular(Customer):
    pass


def as_result(value, influenced):
    return fields.values_in(value, influenced)


def as_target(value, influenced):
    return fields.values_on(type(value), value.model_dump(mode="json"), influenced)


def of_kind(kind, values):
    return {field: text for each, field, text in values if each == kind}


@pytest.mark.parametrize("sort", [as_result, as_target])
def test_each_model_is_judged_by_its_own_marks(sort):
    values = list(sort(Customer(), lambda model, name: False))
    assert of_kind("trusted", values) == {"name": "name", "tags": "tag", "homes.city": "city"}
    assert of_kind("sensitive", values) == {"cards": "card", "homes.code": "code"}


@pytest.mark.parametrize("sort", [as_result, as_target])
def test_a_written_field_is_untrusted_in_subclasses_and_in_all_that_it_holds(sort):
    values = sort(Regular(), lambda model, name: model is Customer and name in ("name", "homes"))
    assert of_kind("trusted", values) == {"tags": "tag"}


def test_a_model_keeps_its_marks_inside_plain_containers():
    @dataclass
    class Page:
        items: dict

    values = list(as_result(Page({"key": (Address(),)}), lambda model, name: False))
    assert of_kind("sensitive", values) == {"items.code": "code"}
    assert ("untrusted", "items", "key") in values
