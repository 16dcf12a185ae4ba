"""Observed calls in words, for their page and their command."""

from sayso.presentation.vocabulary import when
from sayso.wire.observing import Observed, ObservedCause

ANSWERS = {
    "run": "Run alone",
    "wait": "Wait for a person",
    "refuse": "Refused",
    "replay": "Caught as a repeat",
    None: "Not judged",
}
NOTHING = (
    "No calls have been reported. List the agent in `callers` under [observe] in sayso.toml,"
    " and pass its tools through sayso.observe."
)
_EARLIER = (
    " That leaves out {:,} from before the rules or actions last changed."
    " To count them too, ask for a number of days."
)
# For staff, in the place of an error that is written for engineers.
_NOT_JUDGED = {
    "unknown_tool": "The gate has not been told about this action.",
    "source_unavailable": "The gate could not read the record in the other system.",
    "record_unclear": "The agent may have changed the record before the gate could read it.",
    "not_reported": "The gate was out of reach, or too busy.",
}
_DOES_NOT_FIT = "The agent's details did not fit the action."
_ADVICE = {"cannot_verify": " The tool needs a readback that it may use, or blind=True."}


def period(it: Observed) -> str:
    calls = sum(it.would.values()) + it.not_judged
    span = f", from {when(it.first_at)} to {when(it.last_at)}" if it.first_at and it.last_at else ""
    said = f"{calls:,} call{'s' * (calls != 1)}{span}."
    return said + _EARLIER.format(it.earlier) if it.earlier else said


def per_day(reviews: float) -> str:
    return f"{reviews:,.0f}" if reviews >= 10 else f"{reviews:g}"


def cause(it: ObservedCause) -> str:
    return f"{ANSWERS[it.would]}: {it.calls:,}"


def for_staff(it: ObservedCause) -> str:
    return _example(it) if it.would else _NOT_JUDGED.get(it.code, _DOES_NOT_FIT)


def for_engineers(it: ObservedCause) -> str:
    return _example(it) + _ADVICE.get(it.code, "")


def _example(it: ObservedCause) -> str:
    return it.example if it.calls == 1 or it.would == "replay" else f"The latest: {it.example}"
