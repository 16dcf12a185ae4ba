"""An exception in words that staff can read, with its type and place kept for engineers.

The two travel as one text, such as `it refused the connection [ConnectError at tools.py:28]`,
through everything that stores a cause. Whatever shows the text takes them `apart`.
"""

import re

from pydantic_core import ValidationError

_TECHNICAL = re.compile(r" \[(\w+ at [^\[\]]+:[0-9]+)\]")
# By the name of a class or of one of its bases, so that no HTTP or database library is imported.
_HAPPENED = {
    "Timeout": "it did not answer in time",
    "SSL": "no secure connection could be made",
    "Connect": "the connection to it failed",
    "NetworkError": "the connection to it failed",
    "ProtocolError": "the connection to it failed",
    "JSONDecodeError": "its answer could not be understood",
    "ValidationError": "its answer was not of the expected form",
    "DatabaseError": "its database reported an error",
}
_MISFITS = {"extra_forbidden": "has no field", "missing": "was not given"}
_STATUSES = {
    401: "it did not accept the gate's credentials",
    403: "it did not allow this",
    404: "it did not find what was asked for",
    429: "it is too busy",
}


def described(error: BaseException, whereabouts: str) -> str:
    """The exception's own message may hold a secret, so none of it is used."""
    return f"{_happened(error)} [{whereabouts}]"


def apart(text: str) -> tuple[str, str | None]:
    """The plain words, and the technical details if there are any."""
    return _TECHNICAL.sub("", text), "; ".join(_TECHNICAL.findall(text)) or None


def _happened(error: BaseException) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status, int):
        return f"{_STATUSES.get(status, 'it answered with an error')}, status {status}"
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    found = (words for name, words in _HAPPENED.items() if name in names)
    return next(found, "the code that talks to it failed") + _misfit(error)


def _misfit(error: BaseException) -> str:
    """Which field did not fit its model. The declaration is as often at fault as the source."""
    if not isinstance(error, ValidationError):
        return ""
    first = error.errors(include_input=False)[0]
    name = str(first["loc"][0]) if first["loc"] else ""
    if not (name.isidentifier() and error.title.isidentifier()):
        return ""
    problem = _MISFITS.get(first["type"], "cannot take the value given for")
    return f": {error.title} {problem} {name[:60]}"
