"""The one tool through which a model proposes a plan. Pure.

A step's arguments are JSON text. Strict providers take no open object, and a union of every
tool's schema would break their limits on formats, optional fields and size. The model has those
schemas already, from the tools themselves.
"""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

from sayso.kernel.planning.plans import MOST_STEPS, OnFailure
from sayso.values import documents
from sayso.values.documents import Document
from sayso.values.errors import InvalidInput
from sayso.wire import answers

NAME = "propose_plan"
DESCRIPTION = (
    "Propose several changes as one plan, when a task needs more than one. People then approve it"
    " once, and the steps are made in order. A step cannot use the result of another, or act on a"
    " record that another creates. A plan can end with only some steps made, and the answer says"
    " which. Do not also call the steps' tools yourself."
)


def schema(writes: Iterable[str]) -> Document:
    step = closed(
        tool={"type": "string", "enum": sorted(writes)},
        arguments={
            "type": "string",
            "description": "A JSON object, as text, with just what you would pass to that tool.",
        },
    )
    return closed(
        title={"type": "string", "description": "What the plan is for, in a line for reviewers."},
        steps={"type": "array", "items": step, "description": f"In order, up to {MOST_STEPS}."},
        on_failure={
            "type": "string",
            "enum": list(get_args(OnFailure)),
            "description": "What follows a step that fails. Usually stop. Use continue for steps"
            " that are independent, and undo to have the steps before it reversed.",
        },
    )


def closed(**properties: Document) -> Document:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def request(given: Mapping[str, Any], tools: Mapping[str, answers.Tool]) -> Document:
    """A model's arguments as the fields of a request, which the gate still validates."""
    known = ("title", "steps", "on_failure")
    if unknown := [name for name in given if name not in known]:
        message = f"is not an argument of this tool, which takes: {', '.join(known)}."
        raise InvalidInput(message, field=documents.place((unknown[0],)))
    steps = given.get("steps")
    if not isinstance(steps, list):
        raise InvalidInput("must be a list of steps.", field="steps")
    return {
        "title": given.get("title"),
        "steps": [_step(index, each, tools) for index, each in enumerate(steps)],
        "on_failure": given.get("on_failure") or "stop",
    }


def _step(index: int, step: Any, tools: Mapping[str, answers.Tool]) -> Document:
    if not (isinstance(step, dict) and isinstance(step.get("tool"), str)):
        raise at(index, "tool", "must name a tool.")
    arguments = step.get("arguments", {})
    if isinstance(arguments, str):
        try:
            arguments = documents.parse(arguments.encode(errors="surrogatepass"))
        except InvalidInput as error:
            raise at(index, "arguments", error.message) from None
    if not isinstance(arguments, dict):
        raise at(index, "arguments", "must be one JSON object.")
    tool = tools.get(step["tool"])
    arguments, repeat_of = answers.split(tool, arguments) if tool else (arguments, None)
    return step | {"arguments": arguments} | ({} if repeat_of is None else {"repeat_of": repeat_of})


def at(index: int, name: str, problem: str) -> InvalidInput:
    return InvalidInput(f"{problem} This is step {index + 1}.", field=f"steps.{index}.{name}")
