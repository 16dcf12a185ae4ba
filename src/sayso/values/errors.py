"""Requests that the gate cannot take. A call that policy refuses is an operation, not an error."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class SaysoError(Exception):
    """The base of Sayso's errors, with a stable `code`, a `message` and the `field` at fault."""

    status = 500
    code = "error"

    def __init__(self, message: str, *, code: str | None = None, field: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.message = message
        self.code = code or self.code
        self.field = field


class ConfigError(SaysoError):
    """The configuration, a policy file or a tool declaration is broken."""

    code = "bad_config"


class SettingError(ConfigError):
    """A setting that is wrong, by its path. Whoever read the file adds the line."""

    def __init__(self, path: tuple[str | int, ...], message: str) -> None:
        super().__init__(message, field=".".join(map(str, path)))
        self.path = path


class InvalidInput(SaysoError):
    """The request is malformed. Nothing changed."""

    status = 422
    code = "invalid_input"


class TooLarge(InvalidInput):
    """The request is over a limit of size."""

    status = 413
    code = "too_large"


class Unauthenticated(SaysoError):
    """The token is missing, unknown, expired or revoked."""

    status = 401
    code = "unauthenticated"


class Forbidden(SaysoError):
    """The token is good, and its holder may not do this."""

    status = 403
    code = "forbidden"


class NotFound(SaysoError):
    """It does not exist, or the caller may not know that it does."""

    status = 404
    code = "not_found"


class Conflict(SaysoError):
    """The request disagrees with what the gate has stored."""

    status = 409
    code = "conflict"


class ChangeWaits(Conflict):
    """The change waits as `operation` for a second person. It is made once they approve it."""

    code = "change_waits"

    def __init__(self, message: str, *, operation: str) -> None:
        super().__init__(message)
        self.operation = operation


class Unavailable(SaysoError):
    """No answer came, so repeat the request; it may have been taken.

    With the code `overloaded` or `stale_rules`, nothing was stored.
    """

    status = 503
    code = "unavailable"


class Overloaded(Unavailable):
    """The tenant has used up its share, or the agent has too many requests waiting.

    Nothing was stored.
    """

    status = 429
    code = "overloaded"


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """A `ValueError` from reading a value becomes an `InvalidInput` that names its field."""
    try:
        yield
    except ValueError as error:
        raise InvalidInput(f"{error}.", field=field) from None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about an unknown name; empty when nothing is close."""
    close = get_close_matches(name[:100], list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
