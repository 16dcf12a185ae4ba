"""What one of the doctor's checks found, and how to fix it."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple


class Diagnosis(NamedTuple):
    check: str
    status: Literal["ok", "warning", "problem"]
    message: str
    fix: str | None = None


def ok(check: str, message: str) -> Diagnosis:
    return Diagnosis(check, "ok", message)


def warning(check: str, message: str, fix: str) -> Diagnosis:
    return Diagnosis(check, "warning", message, fix)


def problem(check: str, message: str, fix: str) -> Diagnosis:
    return Diagnosis(check, "problem", message, fix)


def or_ok(check: str, message: str, diagnoses: Iterable[Diagnosis]) -> Iterator[Diagnosis]:
    yield from list(diagnoses) or [ok(check, message)]
