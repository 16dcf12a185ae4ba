"""Whole values, numbers and links in prose."""

from decimal import Decimal

import pytest

from sayso.values import provenance
from sayso.values.text import texts


@pytest.mark.parametrize(
    ("text", "value", "found"),
    [
        ("Pay ACCT-1.", "ACCT-1", True),
        ("Pay ACCT-12, then 'ACCT-1'", "ACCT-1", True),
        ("Bob's desk", "Bob", True),
        ("Pay ACCT-12", "ACCT-1", False),
        ("Pay ACCT-1-B", "ACCT-1", False),
        ("Pay ACCT-1_", "ACCT-1", False),
        ("bob@example.com", "example.com", False),
        ("bob@example.com.au", "bob@example.com", False),
        ("o'brien@example.com", "brien@example.com", False),
        ("a--b@example.com", "b@example.com", False),
        ("jose\u0301", "jose", False),
        ("1,250,000", "250,000", False),
        ("Yes, please.", ",", False),
        ("Anything", "", False),
    ],
)
def test_a_value_is_mentioned_only_as_a_whole(text, value, found):
    assert texts.Prose(["first", text, text]).mention(value) == (1 if found else None)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        *((text, True) for text in ("file 13.", "#13", "ID: '13'", "Files 11, 12 and 13")),
        *((text, False) for text in ("June 13", "file 130", "file 13.5", "file 12, 13 times")),
        ("profile 13", False),
    ],
)
def test_a_short_number_names_something_only_after_its_noun(text, found):
    assert texts.introduces(text, "13", ["file"]) == found


def test_dates_percentages_and_ids_are_not_amounts():
    text = "On 2024-05-19 at 10:30 pay $1,250.50 and 40, not 19.5% of INV-7, #8, 9k or 1.000,25."
    assert texts.numbers(text) == {Decimal("1250.5"), Decimal(40)}


@pytest.mark.parametrize(
    ("text", "link"),
    [
        ("(see HTTPS://Example.org/A/).", "example.org/A"),
        ("ftp://example.org", "ftp://example.org"),
        ("www.example.test!", "www.example.test"),
        ("wait...evil.com", "evil.com"),
        ("[x](//evil.com)", "evil.com"),
        ("a.b.c.d.e.f.g.h.i.j.evil.com", "a.b.c.d.e.f.g.h.i.j.evil.com"),
        ("evil.test:8080/x", "evil.test:8080/x"),
        ("example.org#Secret", "example.org#Secret"),
        ("192.0.2.1/x", "192.0.2.1/x"),
        ("https://example.org'@evil.test", "example.org'@evil.test"),
        ("ev\u200bil\u3002ｃｏｍ", "evil.com"),
        ("Is it report.pdf? Ask john.me@example.com, e.g. at 3.5/hour.", None),
    ],
)
def test_links_are_found_however_they_are_dressed(text, link):
    assert texts.links(text) == ([link] if link else [])


def test_an_address_is_never_the_tail_of_another():
    assert texts.addresses("'o'brien@example.com', a%b@example.com") == [
        "o'brien@example.com",
        "a%b@example.com",
    ]


@pytest.mark.parametrize("unit", ["a", "a.", "a-", "a@", "a'", "1", "1,", "111,", "1.", "a:/", " "])
def test_hostile_text_is_traced_to_the_end(unit):
    """A scan that is quadratic in this much text would run into the suite's time-out."""
    text = "@ " + unit * (1_000_000 // len(unit)) + "\u00e9"
    seen = [provenance.Memory("untrusted", text[:250_000], "inbox", "body", "op_1")]
    marks = provenance.Marks("send", {"to": "recipient", "n": "amount"}, None, [], False, True)
    values = [unit * count + "!" for count in range(1, 50)] + [unit * 100_000]
    arguments = {"to": values, "n": "2", "body": text + " evil.com"}
    origins = provenance.trace(marks, arguments, provenance.Seen("", seen))
    assert provenance.weakest(origins) == {"to": "unknown", "n": "unknown"}
    assert [each.value for each in provenance.new_links(origins)] == ["evil.com"]
    assert texts.addresses(text) == []
    assert texts.Echoes([text]).first("evil.com") is None
