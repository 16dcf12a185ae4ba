"""What the check reports: a way in which a call could get past the policy."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]

KINDS = {
    "writable-rule": "A rule depends on a field that a customer or an agent can influence.",
    "writable-reviewers": "Who reviews depends on a field that a customer or an agent can write.",
    "writable-readback": "A success test reads a field that a customer or another tool can write.",
    "approval-argument": "An argument acts as an approval code or flag.",
    "partial-threshold": "A rule bounds the total that the agent states, and not the lines.",
    "no-cumulative-limit": "A threshold applies to each call, and no limit adds the calls up.",
    "undeclared": "A declaration is missing or names nothing, so the check cannot see through it.",
}


@dataclass(frozen=True, slots=True)
class Weakness:
    kind: str
    severity: Severity
    place: str  # file:line
    message: str
    path: tuple[str, ...]
    fix: str
    excepted_because: str | None = None

    @property
    def blocks(self) -> bool:
        return self.severity == "error" and self.excepted_because is None

    def __str__(self) -> str:
        path = f"\n    {' -> '.join(self.path)}" if self.path else ""
        return f"{self.place}: {self.message}{path}\n    Fix: {self.fix}"


def gap(place: str, message: str, fix: str) -> Weakness:
    return Weakness("undeclared", "warning", place, message, (), fix)
