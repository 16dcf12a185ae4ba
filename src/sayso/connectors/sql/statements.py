"""One SQL statement with `:name` parameters, the same on both databases."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from sayso.values.errors import ConfigError, did_you_mean

# Anything else could end the transaction, and part the change from its operation id.
_VERBS = ("SELECT", "INSERT", "UPDATE", "DELETE", "WITH", "MERGE", "REPLACE", "VALUES", "CALL")

_TOKEN = re.compile(
    r"""
      (?P<blank> \s+ | --[^\n]* | /\*.*?\*/ )
    | [Ee]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | (?P<tag>\$\w*\$).*?(?P=tag) | ::
    | (?<!\w):(?P<parameter>[^\W\d]\w*)
    | \w+ | .
    """,
    re.VERBOSE | re.DOTALL,
)


class StatementError(ValueError):
    """The tool's own SQL is at fault. The message holds no data, and is safe to show."""


@dataclass(frozen=True, slots=True)
class Statement:
    text: str
    for_psycopg: str
    parameters: frozenset[str]


@lru_cache(maxsize=1024)
def parse(text: str) -> Statement:
    tokens = list(_TOKEN.finditer(text))
    words = [token[0] for token in tokens if not token["blank"]]
    if not words or words[0].upper() not in _VERBS:
        raise StatementError(f"a statement must begin with one of {', '.join(_VERBS)}")
    if ";" in words[:-1]:
        raise StatementError("give one statement at a time")
    pieces = (
        f"%({token['parameter']})s" if token["parameter"] else token[0].replace("%", "%%")
        for token in tokens
    )
    names = frozenset(token["parameter"] for token in tokens if token["parameter"])
    return Statement(text, "".join(pieces), names)


def declared(text: str, known: Sequence[str], place: str) -> Statement:
    """One that is part of a declaration, and may use only these parameters."""
    try:
        statement = parse(text)
    except StatementError as error:
        raise ConfigError(f"{place}: {error}.") from None
    for name in sorted(statement.parameters.difference(known)):
        raise ConfigError(f"{place}: there is no value for :{name}.{did_you_mean(name, known)}")
    return statement


def only_reads(text: str) -> bool:
    words = [token[0].upper() for token in _TOKEN.finditer(text) if not token["blank"]]
    changes = {"INSERT", "UPDATE", "DELETE", "MERGE"}
    return words[0] in ("SELECT", "WITH") and changes.isdisjoint(words)
