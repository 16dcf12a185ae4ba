"""What is shown and hashed is what the tool's function receives."""

from __future__ import annotations

import enum
import itertools
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, computed_field

import sayso
from tests.support.desk import agent_of


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Part(BaseModel, frozen=True):
    number: int


class Line(BaseModel):
    sku: str = Field(alias="SKU")
    price: Decimal
    tags: set[str] = set()

    @computed_field
    def doubled(self) -> Decimal:
        return self.price * 2


@pytest.fixture
def call(tmp_path):
    """Call a read whose one argument, `value`, has this type and default."""

    def call(hint, arguments, *default):
        received = []

        def take(value):
            received.append(value)

        take.__annotations__, take.__defaults__ = {"value": hint}, default
        tools = sayso.Toolset("t", owner="ops", currency="USD")
        tools.read(take)
        with agent_of(tools, tmp_path) as agent:
            operation = agent.call("take", arguments, wait=60)
        assert operation.state == "succeeded", operation.summary
        return operation.arguments["value"], received[0]

    return call


@pytest.mark.parametrize(
    ("hint", "sent", "shown", "received"),
    [
        (Speed, "fast", "fast", Speed.FAST),
        (date, "2031-02-03", "2031-02-03", date(2031, 2, 3)),
        (
            datetime,
            "2031-02-03 04:05+00:00",
            "2031-02-03T04:05:00Z",
            datetime(2031, 2, 3, 4, 5, tzinfo=UTC),
        ),
        (UUID, "0" * 32, str(UUID(int=0)), UUID(int=0)),
        (tuple[int, str], [1, "a"], [1, "a"], (1, "a")),
        (set[str], list("hgfedcba"), list("abcdefgh"), set("abcdefgh")),
        (int, 2**53 - 1, 2**53 - 1, 2**53 - 1),
        (set[Part], [{"number": 1}], [{"number": 1}], {Part(number=1)}),
        (int, 2.0, 2, 2),
        (float, 0.1, 0.1, 0.1),
        (
            Decimal,
            "0.10000000000000000001",
            "0.10000000000000000001",
            Decimal("0.10000000000000000001"),
        ),
        (dict[str, Any], {"a": [None, 1.5]}, {"a": [None, 1.5]}, {"a": [None, 1.5]}),
        (Annotated[str, AfterValidator(lambda text: "#" + text)], "7", "#7", "#7"),
        (
            Annotated[date, BeforeValidator(str.strip)],
            " 2031-02-03",
            "2031-02-03",
            date(2031, 2, 3),
        ),
        (Annotated[Speed, BeforeValidator(str.lower)], "FAST", "fast", Speed.FAST),
        (sayso.Amount | None, None, None, None),
        (sayso.Amount | None, 40, "40.00", sayso.Amount("40.00")),
        (Annotated[sayso.Amount, Field(le=50)], "50", "50.00", sayso.Amount("50.00")),
        (
            list[Line],
            [{"SKU": "a", "price": "1.50", "tags": list("fedcba")}],
            [{"SKU": "a", "price": "1.50", "tags": list("abcdef")}],
            [Line(SKU="a", price="1.50", tags=set("abcdef"))],
        ),
    ],
)
def test_a_value_is_normalised_once_and_arrives_typed(call, hint, sent, shown, received):
    got = call(hint, {"value": sent})
    assert got == (shown, received)
    assert type(got[1]) is type(received)


@pytest.mark.parametrize(
    ("hint", "default", "shown"),
    [
        (Speed, Speed.SLOW, "slow"),
        (date, date(2031, 2, 3), "2031-02-03"),
        (sayso.Amount, sayso.Amount(5), "5.00"),
        (sayso.Amount | None, None, None),
        (int, Field(default=3, ge=1), 3),
        (list[str], Field(default_factory=list), []),
        (Annotated[str, AfterValidator(str.upper)], "eu", "EU"),
    ],
)
def test_a_default_is_shown_like_any_argument(call, hint, default, shown):
    assert call(hint, {}, default)[0] == shown


class Restless(BaseModel):
    text: Annotated[str, AfterValidator(lambda text: text + "!")]


@pytest.mark.parametrize(
    ("hint", "sent", "field"),
    [
        (int, "1", ""),
        (int, True, ""),
        (int, 1.5, ""),
        (int, 2**53, ""),
        (str, 7731, ""),
        (bool, "false", ""),
        (Literal["a"], "b", ""),
        (date, "03/02/2031", ""),
        (Decimal, "NaN", ""),
        (sayso.Amount, None, ""),
        (Annotated[sayso.Amount, Field(le=50)], "50.01", ""),
        (Annotated[str, BeforeValidator(str.strip)], 5, ""),
        (Annotated[str, AfterValidator(lambda text: text + "\0")], "a", ""),
        (Annotated[date, BeforeValidator(lambda value: value)], 86_400, ""),
        (Restless, {"text": "a"}, ""),
        (list[Line], [{"SKU": "a", "price": "1", "approved": True}], ".0.approved"),
        (list[Line], [{"price": "1"}], ".0.SKU"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_name(call, hint, sent, field):
    with pytest.raises(sayso.InvalidInput) as refused:
        call(hint, {"value": sent})
    assert refused.value.field == "arguments.value" + field


def test_a_changing_default_is_fixed_by_the_digest_and_hides_no_retry(tmp_path):
    tools, numbers, sent = sayso.Toolset("t", owner="ops"), itertools.count(), []

    class Paper(enum.Enum):  # local, and named by a postponed annotation
        A4 = "a4"

    @tools.write(blind=True)
    def post(schema: Paper, json: int = Field(default_factory=lambda: next(numbers))) -> None:
        sent.append(json)

    with agent_of(tools, tmp_path) as agent:
        first, again = (agent.call("post", {"schema": "a4"}, wait=60) for _ in range(2))
    assert (again.id, sent) == (first.id, [first.arguments["json"]])
