from datetime import datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.values import intents
from sayso.values.spelling import Unordered, exact, loose, same


def payment(values):
    return intents.payment(values, (), values.keys())


UUID = "123e4567-e89b-12d3-a456-426614174000"


@pytest.mark.parametrize(
    "spellings",
    [
        ["1001", 1001, 1001.0, "01001", " 1001\n", "+1001", "1001.00", "١٠٠١", "1.001e+3"],
        ["INV-7", "inv7", "INV 007", "ＩＮＶ－７", "INV\u20137", "#INV_7"],
        ["DE89 3704 0044", "de8937040044"],
        [UUID, UUID.upper(), UUID.replace("-", ""), f"{{{UUID}}}"],
        ["2031-01-01T10:00:00Z", "2031-01-01 12:00:00.000+02:00"],
        ["Zoë@Example.com", "zoe\u0308@example.com "],
    ],
)
def test_spellings_of_one_value_read_the_same(spellings):
    assert len({loose(each) for each in spellings}) == 1


@pytest.mark.parametrize(
    "pair",
    [
        ("5", "-5"),
        ("1-11", "11-1"),
        ("v1.05", "v1.5"),
        ("100", "1"),
        ("a/b", "ab"),
        ("1e3", "1000"),
    ],
)
def test_other_values_stay_apart(pair):
    assert loose(pair[0]) != loose(pair[1])


@given(st.decimals(allow_nan=False, allow_infinity=False), st.decimals(allow_nan=False))
def test_numbers_read_the_same_only_if_they_are_equal(one, other):
    assert (exact(one) == exact(other)) == (one == other)


@given(st.text() | st.from_regex(r"[-+#0-9.,eT: ]{1,30}", fullmatch=True))
def test_any_text_can_be_read(text):
    assert loose(f" {text} ") == loose(text)


def test_a_huge_exponent_is_not_written_out():
    assert exact(Decimal("10e999999")) == "1e1000000"


@pytest.mark.parametrize(
    ("expected", "seen", "name", "is_same"),
    [
        ([Decimal("12.5")], ["12.50"], "prices", True),
        ([Decimal("12.5")], ["12.51"], "prices", False),
        (Unordered([2, 1]), [1, 2], "anything", True),
        (["b", "a"], ["a", "b"], "user_ids", True),
        (["b", "a"], ["a", "b"], "stops", False),
        (["a", "a"], ["a", "b"], "user_ids", False),
        ({"sku": "a", "note": None}, {"sku": "A", "id": 7}, "line", True),
        ({"sku": "a", "count": 2}, {"sku": "a"}, "line", False),
        (datetime.fromisoformat("2031-01-01T12:00+02:00"), "2031-01-01 10:00:00", "at", True),
        (datetime.fromisoformat("2031-01-01T12:00+02:00"), "2031-01-01 12:00:00", "at", False),
        (1, True, "count", False),
        ("0", 0, "floor", True),
        ("", 0, "floor", False),
        ("", None, "note", True),
    ],
)
def test_a_source_shows_a_value_or_another(expected, seen, name, is_same):
    assert same(expected, seen, name) == is_same


@pytest.mark.parametrize(
    ("name", "one", "other", "is_one_intent"),
    [
        ("note", "INV-1", "INV-2", True),
        ("reason_code", "damaged", "late", True),
        ("grund", "Beschädigt", "Ware kaputt", True),
        ("notify", True, False, True),
        ("metadata", {"try": "1"}, {"try": "2"}, True),
        ("reference", "INV-1", "Invoice INV-1", True),
        ("name", "Goodwill", "Goodwill credit", True),
        ("requested_at", "2031-01-01T10:00:00Z", "2031-01-01T10:00:05Z", True),
        ("lines", [{"what": "A4", "amount": 5}], [{"what": "A4 paper", "amount": 5}], True),
        ("invoice_ref", "INV-1", "INV-2", False),
        ("payee", {"name": "Ann"}, {"name": "Bob"}, False),
        ("due", "2031-01-01", "2031-02-01", False),
        ("payee", "Ann Lee", "Bob Ray", False),
        ("line_item_id", "a", "b", False),
        ("external_id", "b1", "b2", True),
        ("customerTransactionId", "b1", "b2", True),
        ("reason_id", 1, 2, True),
        ("priority", 1, 2, True),
        ("paid_at", "2031-01-01T10:00:00Z", "2031-01-01T10:00:05Z", True),
        ("pay_date", "2031-1-5", "2031-01-05T00:00:00Z", True),
        ("payee", "Acme Ltd.", "ACME Limited", True),
        ("phone_number", "+14155550100", "+1 (415) 555-0100", True),
        ("to", "ann@example.com", "Ann <ann@example.com>", True),
        ("lines", [{"sku": "a", "amount": 20}], [{"sku": "a", "amount": 10}] * 2, True),
        ("period", "2031-01", "2031-02", False),
        ("username", "ann", "bob", False),
        ("quantity", 1, 2, False),
        ("currency", "USD", "EUR", False),
    ],
)
def test_prose_is_told_from_the_place_that_money_goes_to(name, one, other, is_one_intent):
    read = [payment({"order": "1", "amount": 5, name: it}) for it in (one, other)]
    assert (read[0] == read[1]) == is_one_intent


@pytest.mark.parametrize("name", ["bestellung", "request_id", "name", "credit_note_id"])
def test_where_no_name_says_which_record_is_meant_its_value_does(name):
    def read(record, note):
        return payment({name: record, "amount": 5, "grund": note})

    assert read("B-1", "Kaputt") == read("b1", "Ware kaputt") != read("B-2", "Kaputt")


def test_a_key_that_is_made_up_for_each_try_is_no_part_of_a_change():
    one, other = ({"to": "ann", "body": "Hi", "idempotency_key": each} for each in "12")
    assert intents.change(one) == intents.change(other) == intents.change(one | {"body": "hi."})
    assert intents.change(one) != intents.change(one | {"body": "Hi again"})


def test_a_value_beside_a_currency_is_money_and_a_version_is_no_id():
    assert intents.has_money({"value": "50.00", "currency_code": "USD"})
    assert not intents.has_money({"key": "retries", "value": "5"})
    assert intents.change({"version": "1.1"}) != intents.change({"version": "1.10"})
