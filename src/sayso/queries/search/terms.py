"""What was typed into a search box, as terms that must all be found."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from sayso.presentation import vocabulary
from sayso.queries import names
from sayso.queries.search import dates
from sayso.queries.walks import Period
from sayso.values import currencies
from sayso.values.errors import InvalidInput
from sayso.values.text import typed

LONGEST = 200

_SHORTEST_ID = 12  # a shorter word could occur in any id or digest by chance
_PLAINER = (
    dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2010\u2012\u2013\u2014\u2212", "-")
)
_MARKS = re.compile("[\u0300-\u036f\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_TOKEN = re.compile(r'(?<!\S)"[^"]+"[,.:]?(?!\S)|\S+')


def folded(text: str) -> str:
    """Without case, accents or typographic marks, so that "muller" finds Müller."""
    if text.isascii():
        return text.lower()
    text = _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for fancy, plain in _PLAINER.items():  # far quicker on a long text than `str.translate`
        text = text.replace(fancy, plain)
    return text


class Findable(NamedTuple):
    """All that one thing is found by."""

    text: str  # folded
    ids: str = ""  # and digests. They are kept apart, since "112" or "fade" occurs in many.
    amounts: Collection[Decimal] = ()
    times: Sequence[float] = ()
    is_rough: bool = False  # stored text, which has at least the letters and digits that are shown


class Word(NamedTuple):
    """Found at the start of a word. A number is found only whole: 112 is not in 5112 or 1120."""

    text: str
    pattern: re.Pattern[str]
    needle: str

    @classmethod
    def of(cls, text: str) -> "Word":
        it = re.escape(text)
        pattern = it + r"(?!\d)" * text[-1].isdigit()
        if text[0].isdigit():
            pattern += rf"(?<!\d{it})(?<!\d\.{it})"
        elif text[0].isascii() and text[0].isalpha():
            pattern += f"(?<![a-z]{it})"
        return cls(text, re.compile(pattern), max(re.split(r"[\W_]", text), key=len))

    def is_in(self, it: Findable) -> bool:
        if it.is_rough:
            return self.needle in it.text
        is_id = len(self.text) >= _SHORTEST_ID and self.text in it.ids
        return is_id or self.pattern.search(it.text) is not None


class Amount(NamedTuple):
    """It is money, so it does not find a record whose number is the same."""

    value: Decimal
    currencies: Sequence[Word]  # any of which will do

    def is_in(self, it: Findable) -> bool:
        whole, _, fraction = f"{self.value:f}".partition(".")
        if self.currencies and not any(each.is_in(it) for each in self.currencies):
            return False
        if it.is_rough:
            return whole in it.text
        spelt = rf"{whole}(?<![\d.]{whole})\.(?=\d){fraction.rstrip('0')}0*(?!\d)"
        return self.value in it.amounts or re.search(spelt, it.text) is not None


class When(NamedTuple):
    """Something happened then, or a value such as a due date names that day."""

    period: Period
    spelt: str

    def is_in(self, it: Findable) -> bool:
        since, until = self.period
        return any(since <= each < until for each in it.times) or self.spelt in it.text


Test = Word | Amount | When
Term = Sequence[Sequence[Test]]  # the ways to read it. All the tests of one way must pass.


class Query(NamedTuple):
    terms: Sequence[Term] = ()
    ids: Sequence[str] = ()  # that were pasted, alone or in an address

    def finds(self, it: Findable) -> bool:
        return all(_is_in(term, it) for term in self.terms)

    def beyond(self, it: Findable) -> "Query":
        """What is still to be found elsewhere."""
        return self._replace(terms=[term for term in self.terms if not _is_in(term, it)])

    @property
    def period(self) -> Period | None:
        tests = (term[0][0] for term in self.terms)
        return next((each.period for each in tests if isinstance(each, When)), None)


def _is_in(term: Term, it: Findable) -> bool:
    return any(all(test.is_in(it) for test in way) for way in term)


def read(text: str, now: float) -> Query:
    if len(text) > LONGEST:
        raise InvalidInput(f"Search for {LONGEST} characters at most.")
    tokens = [_bare(each) for each in _TOKEN.findall(folded(text))]
    ids = [each for each in tokens if names.ID.fullmatch(each)]
    return Query(list(_terms(tokens, text, now)), ids)


def _bare(token: str) -> str:
    """As it was meant, when it was copied from a sentence or the address bar."""
    if found := names.ID.search(token):
        return found[0]
    return token.removeprefix("#") or token


def _terms(tokens: list[str], as_typed: str, now: float) -> Iterator[Term]:
    """The most words that together are a date, an amount or a state make one term."""
    while tokens:
        for count in range(min(len(tokens), dates.MOST_WORDS), 0, -1):
            if term := _term(tokens[:count], as_typed, now):
                yield term
                tokens = tokens[count:]
                break


def _term(tokens: list[str], as_typed: str, now: float) -> Term:
    whole = " ".join(tokens)
    text = whole.rstrip(",.:;") or whole
    if period := dates.period(text, now):
        start, seconds = datetime.fromtimestamp(period.since, UTC), period.until - period.since
        spelt = f"{start:%Y-%m-}" if seconds > 86_400 else f"{start:%Y-%m-%d}"
        return [[When(period, spelt if seconds > 60 else text)], [Word.of(text)]]
    if amounts := _amounts(text):
        # "101 112.50" may also be a record and its amount, and "bob 5072" is hardly in bolivianos.
        is_apart = len(tokens) > 1 and tokens[0].isdigit() and tokens[1][0].isdigit()
        is_apart |= any(each.isalpha() and each.upper() not in as_typed for each in tokens)
        apart = [[Word.of(each) for each in text.split()]] if is_apart else []
        return [*([each] for each in amounts), [Word.of(text)], *apart]
    states = (*vocabulary.STATES.values(), *vocabulary.PLAN_STATES.values())
    if len(tokens) == 1 or text in map(folded, states):
        is_quoted = len(text) > 2 and text[0] == text[-1] == '"'
        return [[Word.of(text[1:-1] if is_quoted else text)]]
    return []


def _amounts(text: str) -> list[Amount]:
    """1,200 has two readings, and a search can afford both."""
    readings, sign = typed.number(text.upper())
    if text.isdigit():
        return []
    signs = [sign, *currencies.meanings(sign)] if sign else []
    any_of = [Word.of(folded(each)) for each in signs]
    return [Amount(each, any_of) for each in set(readings.values()) if each > 0]
