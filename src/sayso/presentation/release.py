"""A release, as the person who is asked to accept it reads it."""

from typing import NamedTuple

from sayso.kernel.model.operations import RELEASE
from sayso.presentation.spans import Line, line, value
from sayso.presentation.vocabulary import GUARANTEES
from sayso.values.documents import Document
from sayso.values.text.sentences import label
from sayso.wire import drills
from sayso.wire.replies import Operation

_STATUS = {"new": "New", "changed": "New version", "same": "Already deployed"}


class Action(NamedTuple):
    title: str
    status: str
    description: str
    promise: str
    drill: str  # empty for a read
    is_drilled: bool
    cases: list[drills.Case]
    details: list[Line]


class Gap(NamedTuple):
    problem: str
    actions: str
    response: str


class Release(NamedTuple):
    facts: list[Line]
    warnings: list[str]
    gaps: list[Gap]
    actions: list[Action]


def release_in(op: Operation) -> Release | None:
    """None for any other operation, and once retention has erased it."""
    if op.tool != RELEASE or not op.arguments:
        return None
    given, passed = op.arguments, op.arguments["policy_tests"]
    tests = f"All {passed:,} passed." if passed > 1 else "Its one test passed."
    facts = [
        *([line("Their note", value(given["note"]))] if given["note"] else []),
        line("Check", "It found no error in the rules."),
        line("Policy tests", tests if passed else "The project has none."),
    ]
    if given["changes_release"]:
        because = ", so every action counts as a new version."
        facts.append(line("Release setting", "It changes to ", value(given["release"]), because))
    tools = given["tools"]
    return Release(facts, given["warnings"], _gaps(tools), [_action(it) for it in tools])


def _gaps(tools: list[Document]) -> list[Gap]:
    responses = {gap: text for each in tools for gap, text in each["responses"].items()}
    return [
        Gap(
            drills.GAPS[gap].problem if gap in drills.GAPS else f"The case {gap} was not run.",
            ", ".join(label(it["name"]) for it in tools if gap in it["responses"]),
            text,
        )
        for gap, text in responses.items()
    ]


def _action(tool: Document) -> Action:
    report = drills.parse(tool["report"]) if tool["report"] else None
    is_drilled = bool(report and report.is_proof)
    drill = "Not drilled" if tool["guarantee"] else ""
    if report and is_drilled:
        drill = f"Passed all {len(report.named('held'))} cases that could be run"
    return Action(
        label(tool["name"]),
        _STATUS[tool["status"]],
        " ".join(tool["description"].split()),
        GUARANTEES[tool["guarantee"]] if tool["guarantee"] else "It only reads.",
        drill,
        is_drilled,
        report.cases if report else [],
        [line("Owner", tool["owner"]), line("Name", tool["name"]), line("Version", tool["build"])],
    )
