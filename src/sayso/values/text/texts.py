"""Find whole values, numbers and links in prose. An outsider wrote it, so every scan is linear."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeVar

_T = TypeVar("_T")

LONGEST_BY_CHANCE = 4  # characters; days, years and counts are everywhere in prose

_NUMBER = re.compile(
    r"(?<![\w.,/:#-])(?>[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]++)?(?![\w%]|[.,/:-][0-9])"
)
_ADDRESS = re.compile(r"(?<![\w.+%&~-])(?<!\w')\w[\w.+%&~'-]*+@[\w-]++(?:\.[\w-]++)++")
# Quotes too: a browser takes https://good.example'@evil.example to the second host.
_REST = r"[^\s<>]"
_PATH = rf"(?::[0-9]{{1,5}})?(?:/|[?\#]\w){_REST}*"
# Without a scheme, a www or a path, only the ending tells a host from a file's name.
_ENDINGS = "com|net|org|info|biz|io|co|ai|app|dev|me|ly|xyz|top|site|link|ru|cn|de|uk|eu|us"
_LINK = re.compile(
    rf"""[a-z][a-z0-9+]{{1,15}}://{_REST}+
      | www\.{_REST}+
      | (?<![\w@-])(?<![\w-]\.)
        (?: (?:[0-9]{{1,3}}\.){{3}}[0-9]{{1,3}}{_PATH}
          | (?:[\w-]++\.(?=[\w-]))++
            (?:[a-z]{{2,24}}{_PATH}|(?:{_ENDINGS})(?::[0-9]++)?(?![\w@-])) )""",
    re.IGNORECASE | re.VERBOSE,
)
_HOST = re.compile(r"(?:https?://)?([^/?#]*)", re.IGNORECASE)
_RUN_ON = re.compile(r"(?<=[a-z0-9]\.(?:com|net|org))\.(?=[A-Z][a-z]{2,}+\s)")
_QUOTE = "'\"`\u2018\u2019\u201c\u201d"
_FIXED = rf"([^{_QUOTE}{{}}\n]{{0,100}}+)"
_FORM = re.compile(rf"(?<!\w)[{_QUOTE}]{_FIXED}\{{[\w ]{{1,40}}\}}{_FIXED}[{_QUOTE}](?!\w)")
_FILLERS = re.findall(
    r"\w+", "it that s is was the one oh ah ok yes sure sorry please thanks thank you"
)
_SHORTEST_ANSWER = 3
_LONGEST_BLANK = 60
_JOINS = "._@/+-%&~\\"
_REACH = 8
_MOST_TRIES = 1_000


class Prose:
    """Texts that are searched together. Each search gives the index of the first that matches."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._joined = "\0".join(texts)
        self._ends = list(accumulate(len(text) + 1 for text in texts))
        self.is_empty = not self._joined

    def mention(self, value: str, *, any_case: bool = False) -> int | None:
        """As a whole: ACCT-1 is not in "ACCT-12", nor example.com in "bob@example.com"."""
        text, value = (self._lowered, lowered(value)) if any_case else (self._joined, value)
        start = -1
        for _ in range(_MOST_TRIES if any(char.isalnum() for char in value) else 0):
            if (start := text.find(value, start + 1)) < 0:
                break
            end = start + len(value)
            before, after = text[max(start - _REACH, 0) : start][::-1], text[end : end + _REACH]
            # An apostrophe joins in o'brien@example.com, and not in "Bob's".
            if not _goes_on(before, value[0], _JOINS + "'") and not _goes_on(after, value[-1]):
                return bisect_right(self._ends, start)
        return None

    def number(self, value: Decimal) -> int | None:
        return self._numbers.get(value)

    def link(self, value: str) -> int | None:
        return self._links.get(link(value))

    @cached_property
    def _lowered(self) -> str:
        return lowered(self._joined)

    @cached_property
    def _numbers(self) -> dict[Decimal, int]:
        return self._first_of_each(numbers)

    @cached_property
    def _links(self) -> dict[str, int]:
        return self._first_of_each(links)

    def _first_of_each(self, find: Callable[[str], Iterable[_T]]) -> dict[_T, int]:
        last_first = reversed(list(enumerate(self._texts)))
        return {found: index for index, text in last_first for found in find(text)}


class Echoes:
    """Finds the text that a value repeats. Loosely: a tool may trim, recase or split its input."""

    def __init__(self, texts: Sequence[str]) -> None:
        whole = [squeezed(text) for text in texts]
        self._joined = " ".join(whole)
        self._ends = list(accumulate(len(text) + 1 for text in whole))
        self._words = {
            squeezed(word): index
            for index, text in reversed(list(enumerate(texts)))
            for word in {text, *re.split(r"[\s,;]+", text)}
        }

    def first(self, value: str) -> int | None:
        value = squeezed(value)
        if len(value) <= LONGEST_BY_CHANCE:
            return self._words.get(value)
        start = self._joined.find(value)
        return None if start < 0 else bisect_right(self._ends, start)


def _goes_on(outward: str, edge: str, joins: str = _JOINS) -> bool:
    """Whether the characters next to a match, nearest first, belong to the same value."""
    if outward[:1] in (",", ":"):
        return edge.isdigit() and outward[1:2].isdigit()
    beyond = outward.lstrip(joins)[:1]
    is_accent = beyond != "" and unicodedata.category(beyond).startswith("M")
    return outward.startswith("_") or beyond.isalnum() or is_accent


def introduces(text: str, digits: str, nouns: Iterable[str]) -> bool:
    """Whether the number is given as a name: "file 13", "#13" or "files 12 and 13"."""
    noun = "|".join(re.escape(each) for each in (*nouns, "id", "number", "no.") if each)
    mark = "['\"#]?"
    earlier = rf"(?:{mark}[0-9]++{mark}(?:,? and|,? or|,) +){{0,100}}"
    # "My order is 13." names it, and "My order is 13 days late" does not.
    said_to_be = rf"\b(?:(?:id|number) is +|(?:{noun}) is +(?=[0-9]++(?! +\w)))"
    lead = rf"\b(?:{noun})(?:s:? +{earlier}|:? +){mark}|{said_to_be}|#"
    pattern = rf"(?:{lead}){re.escape(digits)}(?!\w|[.,:/@+-]\w)"
    return re.search(pattern, text, re.IGNORECASE) is not None


def is_only(text: str, digits: str) -> bool:
    """Whether it is a bare answer, as in "Sorry, it's 4471". A shorter number may be a count."""
    said = [word for word in re.findall(r"[\w$€£%]+", text.lower()) if word not in _FILLERS]
    return said == [digits] and len(digits) >= _SHORTEST_ANSWER


def dictates(text: str, value: str, nouns: Iterable[str]) -> bool:
    """Whether it is quoted as this very thing's value: "set the password to 'x'"."""
    lead = rf"(?i:\b(?:{'|'.join(map(re.escape, filter(None, nouns)))})(?::| to| as)?) +"
    return re.search(rf"{lead}[{_QUOTE}]{re.escape(value)}[{_QUOTE}](?!\w)", text) is not None


def blanks(text: str, value: str) -> Iterator[str]:
    """What the value puts into each quoted form that it fits, such as 'Call {name} back'."""
    for before, after in _FORM.findall(text):
        blank = value[len(before) : len(value) - len(after)]
        fits = lowered(value) == lowered(before + blank + after)
        if fits and squeezed(before + after) and 0 < len(blank) <= _LONGEST_BLANK:
            yield blank


def respaced(text: str) -> str:
    """Put back the space in "see example.com.Then". Only for a trusted writer's text."""
    return _RUN_ON.sub(". ", text)


def lowered(text: str) -> str:
    """ASCII letters only: `str.lower` would make the Kelvin sign pass for a k."""
    return text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")


def numbers(text: str) -> set[Decimal]:
    return {Decimal(each.replace(",", "")) for each in _NUMBER.findall(text)}


def addresses(text: str) -> list[str]:
    return _ADDRESS.findall(text) if "@" in text else []


def links(text: str) -> list[str]:
    """Also those that invisible or full-width characters would hide from a pattern."""
    if not text.isascii():
        folded = unicodedata.normalize("NFKC", text).replace("\u3002", ".")
        unseen = [char for char in set(folded) if unicodedata.category(char) == "Cf"]
        text = folded.translate(dict.fromkeys(map(ord, unseen))) if unseen else folded
    if "." not in text and "/" not in text and ":" not in text:
        return []
    found = (each.rstrip(".,;:!?)]}'\"`") for each in _LINK.findall(text))
    return list(dict.fromkeys(map(link, found)))


def link(text: str) -> str:
    """One spelling: no web scheme, no closing slash, and the host in lower case."""
    start = _HOST.match(text)
    assert start
    return (lowered(start[1]) + text[start.end() :]).removesuffix("/")


def squeezed(text: str) -> str:
    """Letters and digits only, so that spacing a number out does not hide it."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text)).casefold()


def leaves(value: Any, fixed_keys: Container[str] = ()) -> Iterator[str]:
    """The texts and numbers inside a JSON value, with any keys that its writer chose."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if key not in fixed_keys:
                yield key
            yield from leaves(inner, fixed_keys)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, fixed_keys)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
