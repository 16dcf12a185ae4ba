import json
from decimal import Decimal

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from sayso import InvalidInput
from sayso.values import documents

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
whole = st.integers(-documents.MAX_EXACT_NUMBER, documents.MAX_EXACT_NUMBER)
values = st.recursive(
    st.none() | st.booleans() | whole | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


def reordered(value):
    if isinstance(value, dict):
        return {key: reordered(value[key]) for key in reversed(value)}
    return [reordered(each) for each in value] if isinstance(value, list) else value


@given(values, st.booleans())
def test_order_spacing_and_escapes_do_not_move_the_canonical_bytes(value, escaped):
    text = json.dumps(reordered(value), indent=1, ensure_ascii=escaped)
    parsed = documents.parse(text.encode())
    documents.check(parsed)
    assert documents.canonical(parsed) == documents.canonical(value)


@given(values, st.text(st.characters(max_codepoint=0x2FFF, exclude_categories=["Cs"])))
def test_canonical_bytes_are_the_reference_librarys(value, text):
    every_escape = "".join(map(chr, range(0x100))) + "\u2028\U0001f600"
    for document in (
        value,
        {"b": [text, -1, None, True], "B": {"": every_escape}, "\x7f": 2**53 - 1},
    ):
        assert documents.canonical(document) == rfc8785.dumps(document)


@given(values)
def test_canonical_bytes_lose_nothing(value):
    again = documents.parse(documents.canonical(value))
    assert json.dumps(again, sort_keys=True) == json.dumps(value, sort_keys=True)


@given(st.binary(max_size=20) | st.text('[]{}",:0123456789.eE-\\ud8N', max_size=20).map(str.encode))
def test_any_bytes_are_refused_or_read_as_standard_json(data):
    try:
        parsed = documents.parse(data)
    except InvalidInput:
        return
    assert parsed == json.loads(data, parse_float=Decimal)


def test_keys_sort_by_utf16_and_numbers_print_as_in_javascript():
    document = {"\ufb33": 1.0, "\U0001f600": 1e-7, "a": -0.0}
    assert documents.canonical(document).decode() == '{"a":0,"\U0001f600":1e-7,"\ufb33":1}'


def test_fractions_are_exact_and_an_exponent_is_remembered():
    plain, exponent = documents.parse(b"\xef\xbb\xbf[0.10000000000000000001, 1.5e1]")
    assert (plain, exponent) == (Decimal("0.10000000000000000001"), 15)
    assert [isinstance(n, documents.Scientific) for n in (plain, exponent)] == [False, True]


def test_the_stated_limits_are_exact():
    def nested(depth):
        return json.loads("[" * depth + "]" * depth)

    for last, first_refused in (
        (nested(32), nested(33)),
        (2**53 - 1, 2**53),
        ("é" * 2**19, "é" * 2**19 + "x"),
        ([0] * 49_999, [0] * 50_000),
    ):
        documents.check(last)
        with pytest.raises(InvalidInput):
            documents.check(first_refused)
