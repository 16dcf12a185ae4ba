"""Cut a Cedar file into statements, because Cedar's own errors have no line numbers."""

import re
from collections.abc import Iterator

from sayso.values.documents import MAX_BYTES, MAX_DEPTH
from sayso.values.errors import ConfigError
from sayso.values.text import saved

# Cedar parses by recursion, and a deep enough expression takes the process down with it.
MAX_OPERATORS = 200

_TOKEN = re.compile(
    r"""(?P<comment>//[^\r\n]*)
      | (?P<string>"(?:[^"\\]|\\.)*")
      | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<end>;)
      | (?P<operator>&&|\|\||[.+*!-]|\b(?:if|when|unless)\b)
      | (?P<other>\w+|\S)""",
    re.VERBOSE | re.DOTALL,
)


def split(text: str, file: str) -> Iterator[tuple[str, str]]:
    """Each statement, after its place as `file:line`. Comments and layout become one space."""
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{file}: is larger than {MAX_BYTES} bytes.")
    start: int | None = None
    depth = operators = counted = end = 0
    words: list[str] = []
    line = 1
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        if kind == "comment":
            continue
        if start is None:
            start, depth, operators, words = token.start(), 0, 0, []
            line, counted = line + text.count("\n", counted, start), start
        if kind == "other" and (hint := saved.look_alike(token[0])):
            line += text.count("\n", start, token.start())
            raise ConfigError(f"{file}:{line}: this rule is not valid Cedar.{hint}")
        words += [" ", token[0]] if words and token.start() > end else [token[0]]
        end = token.end()
        depth = max(0, depth + (kind == "open") - (kind == "close"))
        # An index, as in a["b"], deepens the expression as a dot does.
        operators += kind == "operator" or token[0] == "["
        if depth > MAX_DEPTH or operators > MAX_OPERATORS:
            raise ConfigError(
                f"{file}:{line}: a rule may nest {MAX_DEPTH} levels deep and have"
                f" {MAX_OPERATORS} operators. Split this one."
            )
        if kind == "end":
            yield f"{file}:{line}", "".join(words)
            start = None
    if start is not None:
        raise ConfigError(f"{file}:{line}: this rule does not end with a semicolon.")
