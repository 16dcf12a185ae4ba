"""A source may read "kp " as "KP", so another spelling gets a call past no rule."""

from typing import Literal

import pytest
from pydantic import BaseModel

import sayso
from sayso.values import spelling
from tests.support import plain
from tests.support.bank import why


class Parcel(sayso.Record):
    sender: sayso.Trusted[str] = "Ann@Mail.example"


class Address(BaseModel):
    country: str


def forbid(condition):
    return f"forbid (principal, action, resource) when {{ {condition} }};"


@pytest.fixture
def shipping(rig, tmp_path):
    def start(**cedar):
        tools = plain.toolset()

        def parcel(parcel_id: str) -> Parcel:
            return Parcel()

        def ship(
            parcel_id: str,
            to: str = "",
            back_to: str = "elsewhere",
            via: list[str] = [],  # noqa: B006
            address: Address | None = None,
            size: Literal["m", "M"] = "m",
        ): ...

        plain.logged(
            tools, ship, target=parcel, writes=["shipments"], authority={"to": "recipient"}
        )
        for name, text in cedar.items():
            (tmp_path / f"{name}.cedar").write_text(text)
        settings = {"callers": ["support"]} | ({} if "review" in cedar else {"review": "never"})
        call = plain.start(rig, tools, tools={"ship": settings})
        return lambda **arguments: call("ship", **{"parcel_id": "p1"} | arguments)

    return start


KP = ["KP", "kp", " KP\n", "\uff2b\uff30", "K\u200bP"]


@pytest.mark.parametrize(
    ("condition", "name", "caught", "other"),
    [
        ('context.args.to == "KP"', "to", KP, "KR"),
        ('["IR", "KP"].contains(context.args.to)', "to", KP, "KR"),
        ('if context.args.to != "KP" then false else context.args.size == "m"', "to", KP, "KR"),
        ('context.args.via.contains("KP")', "via", [["DE", it] for it in KP], ["DE"]),
        (
            'context.args has address && context.args.address.country == "KP"',
            *("address", [{"country": it} for it in KP], {"country": "KR"}),
        ),
        ('context.args.to like "*.git/*"', "to", ["a/.GIT/b", "\uff0egit/"], "a/git/b"),
        ('context.args.to like "rm -r*"', "to", [" RM  -R x", "rm\t-rf"], "farm -r"),
        ("context.args.to == resource.sender", "to", ["Ann <ann@mail.example>"], "bo@mail.example"),
        ("context.args.to == context.args.back_to", "to", ["Elsewhere "], "here"),
        ("context.args.to == principal.name", "to", ["AGENT"], "agents"),
        ('resource == Parcel::"7"', "parcel_id", ["7", "007", " 7"], "70"),
    ],
)
def test_a_forbid_catches_every_spelling(shipping, condition, name, caught, other):
    ship = shipping(access=forbid(condition))
    for value in caught:
        assert why(ship(**{name: value})) == ("refused", "policy_denied"), value
    assert ship(**{name: other}).state == "succeeded"


def test_two_values_cannot_be_respelt_at_once(shipping):
    ship = shipping(access=forbid('context.args.to == "KP" && context.args.back_to == "IR"'))
    assert (ship(to="kp", back_to="ir").state, ship(to="kp").state) == ("refused", "succeeded")


def test_a_respelt_value_waits_for_the_same_reviewers(shipping):
    but = 'permit (principal, action, resource) unless { context.args.to == "IR" };'
    ship = shipping(review=but + '@reviewers("legal")' + forbid('context.args.to == "KP"'))
    assert [ship(to=it).reason.responsible for it in ("kp", "ir")] == ["legal", "finance"]
    assert ship(to="de").state == "succeeded"


def test_what_lets_a_call_through_is_still_compared_exactly(shipping):
    to_the_sender = forbid("context.args.to != resource.sender")
    never = forbid('context.args.to like "*@mail.example" && context.args.size == "M"')
    ship = shipping(access=to_the_sender + never)
    assert ship(to="ann@mail.example").state == "refused"
    assert ship(to="Ann@Mail.example").state == "succeeded"


def test_choices_and_a_rule_marked_exact_are_not_respelt(shipping):
    exact = "@exact " + forbid('context.args.to == "KP"')
    ship = shipping(access=exact + forbid('context.args.size == "M"'))
    assert [ship(to=it, size="m").state for it in ("KP", "kp")] == ["refused", "succeeded"]


def test_a_near_match_does_not_take_a_call_away_from_its_usual_reviewers(rig, shipping):
    ship = shipping(review='@reviewers("legal")' + forbid('context.args.to == "ann@mail.example"'))
    exact, near = (ship(to=it) for it in ("ann@mail.example", "bo@far.example, <ann@mail.example>"))
    roles = [set(rig["agent"].review(it.id).open_seats) for it in (exact, near)]
    assert roles == [{"legal"}, {"legal", "finance"}]


@pytest.mark.parametrize("exception", ["resource.sender", '"Ann@Mail.example"'])
def test_an_exact_exception_still_holds_for_a_value_that_is_respelt(shipping, exception):
    rule = f'context.args.to like "*@mail.example" && context.args.to != {exception}'
    ship = shipping(access=forbid(rule))
    assert ship(to="Ann@Mail.example").state == "succeeded"
    assert [ship(to=it).state for it in ("Ann@MAIL.example", "Bo@Mail.example")] == ["refused"] * 2


def test_punctuation_alone_is_not_taken_for_other_punctuation_or_for_nothing(shipping):
    ship = shipping(access=forbid('context.args.to == ".."'))
    assert [ship(to=it).state for it in ("", ".", " ..")] == ["succeeded", "succeeded", "refused"]


def test_a_value_is_read_once_however_many_rules_test_it(shipping, monkeypatch):
    tests = [f'context.args.to == "a{n}" || context.args.to like "*b{n}*"' for n in range(20)]
    ship, plain, read = shipping(access="".join(map(forbid, tests))), spelling.plain, []
    monkeypatch.setattr(spelling, "plain", lambda text: read.append(text) or plain(text))
    assert ship(to="Grüße").state == "succeeded"
    assert "a0" not in read
    assert read.count("Grüße") < len(tests)
