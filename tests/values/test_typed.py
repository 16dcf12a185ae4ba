"""Amounts as people type them into a form."""

import pytest

from sayso.values.text import typed


@pytest.mark.parametrize(
    ("text", "currency", "meant"),
    [
        ("1,200.50", "USD", "1200.50"),
        ("1.200,50 €", "EUR", "1200.50"),
        ("1 200,50", "USD", "1200.50"),
        ("1\u202f200", "USD", "1200"),
        ("CHF 1'200.50", "CHF", "1200.50"),
        ("1,20,000.50", "INR", "120000.50"),
        (" $ 40 ", "CAD", "40"),
        ("40 usd", "USD", "40"),
        ("499,00", "USD", "499.00"),
        (".5", "USD", "0.5"),
        ("1,200", "JPY", "1200"),
        ("1.200", "KWD", "1.200"),
    ],
)
def test_an_amount_is_read_as_it_was_meant(text, currency, meant):
    assert typed.amount(text, currency) == meant


@pytest.mark.parametrize(
    ("text", "currency", "doubt"),
    [
        ("1,200", "USD", "could be 1200 or 1.2"),
        ("1.200", "EUR", "could be 1200 or 1.2"),
        ("1,200", "KWD", "could be 1200 or 1.2"),
        ("40 EUR", "USD", "is in EUR, but this request is in USD"),
        ("£40", "USD", "is in £"),
        ("1,2,3", "USD", "must be an amount"),
        ("40k", "USD", "must be an amount"),
        ("", "USD", "must be an amount"),
    ],
)
def test_a_doubt_is_named_and_never_guessed(text, currency, doubt):
    with pytest.raises(ValueError, match=doubt):
        typed.amount(text, currency)
