"""A tool as a model sees it, and what a model is told about a call. Pure.

The MCP server and the framework adapters share it, so a model hears the same on every way in.
"""

import json
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple, Protocol

from sayso.kernel.lifecycle import IN_DOUBT, MOVING, UNSENT, State
from sayso.values import schemas
from sayso.values.errors import Conflict, InvalidInput, SaysoError, Unavailable
from sayso.wire.replies import Operation, Plan

REPEAT_OF = "repeat_of"
NO_ANSWER = "no_answer"

UNDER_WAY = UNSENT | MOVING
_DONE = frozenset({State.SUCCEEDED, State.UNVERIFIED})
_NOTHING_NEW = "nothing new was done"
_MOST_PROBLEMS, _LONGEST_PROBLEM, _LONGEST_RESULTS = 5, 300, 2_000
_KNOWN_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "uuid"}
_KNOWN_FORMATS |= {"ipv4", "ipv6"}
_WAITS = (
    "The gate carries it out by itself once it may. Do not send it again or try another way,"
    " and do not say that it is done."
)
_REPEAT_OF = {
    "type": "string",
    "description": "Leave this out, unless the user wants the very same change made once more:"
    " then the id of the earlier operation. A person reviews every repeat.",
}


class Tool(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def arguments(self) -> Mapping[str, Any]: ...


class Answer(NamedTuple):
    """`data` is all of it as JSON values. It always has `state` and `message`."""

    data: dict[str, Any]
    is_error: bool  # it did not happen, or is in doubt; waiting is no error

    @property
    def message(self) -> str:
        return str(self.data["message"])

    @property
    def is_under_way(self) -> bool:
        return self.data["state"] in UNDER_WAY and not self.is_error

    @property
    def text(self) -> str:
        return json.dumps(self.data, ensure_ascii=False)

    def as_mcp_result(self) -> dict[str, Any]:
        """Clients show a model the text or the structure, so each holds all of it."""
        content = [{"type": "text", "text": self.text}]
        return {"content": content, "structuredContent": self.data, "isError": self.is_error}


def schema(tool: Tool) -> dict[str, Any]:
    """The tool's arguments, with `repeat_of` for a write."""
    offered = deepcopy(dict(tool.arguments))
    for each in list(schemas.within(offered, offered)):
        _put_format_in_words(each)
    if _takes_repeat_of(tool):
        offered["properties"] = {**offered.get("properties", {}), REPEAT_OF: dict(_REPEAT_OF)}
    return offered


def _put_format_in_words(node: dict[str, Any]) -> None:
    """In its strict mode, OpenAI refuses a whole request for one format that it does not know."""
    if not isinstance(name := node.get("format"), str) or name in _KNOWN_FORMATS:
        return
    del node["format"]
    if name == "amount":
        node.pop("examples", None)
    words = 'An amount, as text such as "40.00".' if name == "amount" else f"Format: {name}."
    node["description"] = f"{node.get('description', '')} {words}".strip()


def split(tool: Tool, given: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """A model's arguments as the tool's own, and `repeat_of`, which the gate still validates."""
    arguments = dict(given)
    repeat_of = arguments.pop(REPEAT_OF, None) if _takes_repeat_of(tool) else None
    return arguments, None if repeat_of == "" else repeat_of  # models fill in every field


def _takes_repeat_of(tool: Tool) -> bool:
    return tool.kind == "write" and REPEAT_OF not in tool.arguments.get("properties", {})


def of_operation(op: Operation, *, follow_with: str | None = None) -> Answer:
    """`follow_with` names the tool, if any, with which the model can ask how it went on."""
    message = _message(op, op.state in UNDER_WAY, follow_with)
    data: dict[str, Any] = {"operation": op.id, "state": op.state.value, "message": message}
    if op.reason:
        data["code"] = op.reason.code
    if op.superseded_by:
        data["superseded_by"] = op.superseded_by
    # Beside any other state, a receipt would read as if the change had been made.
    if op.state in _DONE and op.result is not None:
        data["result"] = op.result
    elif op.state is State.UNKNOWN and isinstance(op.result, dict) and op.result.get("isError"):
        data["error"] = op.result
    return Answer(data, is_error=op.state not in _DONE | UNDER_WAY | {State.RESOLVED})


def of_plan(plan: Plan, *, follow_with: str | None = None) -> Answer:
    """The summary accounts for every step by its position, so no step needs to be listed."""
    states = {op.state for op in (*plan.steps, *plan.undos)}
    # With nothing left to send, a doubt is told at once, as it is for a single write.
    goes_on = plan.state in UNDER_WAY and (plan.state != "held" or bool(states & UNDER_WAY))
    message = _message(plan, goes_on, follow_with)
    data: dict[str, Any] = {"plan": plan.id, "state": plan.state, "message": message}
    if plan.reason:
        data["code"] = plan.reason.code
    if plan.totals:
        data |= {"totals": plan.totals, "made": plan.made}
    if problems := _problems(plan):
        data["problems"] = problems
    standing = [op for op in plan.steps if op.state in _DONE and not op.undone_by]
    results = {str(op.position): op.result for op in standing if op.result is not None}
    if results and len(json.dumps(results)) <= _LONGEST_RESULTS:
        data["results"] = results
    return Answer(data, is_error=not goes_on and plan.state not in _DONE)


def of(it: Operation | Plan, *, follow_with: str | None = None) -> Answer:
    if isinstance(it, Plan):
        return of_plan(it, follow_with=follow_with)
    return of_operation(it, follow_with=follow_with)


def _message(it: Operation | Plan, goes_on: bool, follow_with: str | None) -> str:
    message = it.summary
    if it.replayed and _NOTHING_NEW not in message:  # it was followed after it was matched
        message = f"This call is the same as {it.id}; {_NOTHING_NEW}. {message}"
    if goes_on:
        message += f" {_WAITS}"
        if follow_with:
            message += f" To hear how it ends, call {follow_with} with the id {it.id}."
    return message


def troubled(plan: Plan) -> list[Operation]:
    """The steps that are stopped or in doubt for a cause of their own. To be pending is usual."""
    return [
        op
        for op in plan.steps
        if op.state in {State.REFUSED, State.FAILED, State.HELD, *IN_DOUBT}
        if op.reason and op.reason.code not in ("plan_stopped", "plan_refused", "effect_pending")
    ]


def _problems(plan: Plan) -> list[dict[str, Any]]:
    """The first step with each cause, for the first few causes."""
    found: dict[str, dict[str, Any]] = {}
    for op in troubled(plan):
        assert op.reason
        why = op.reason.message[:_LONGEST_PROBLEM]
        found.setdefault(why, {"step": op.position, "operation": op.id, "message": why})
    return list(found.values())[:_MOST_PROBLEMS]


def of_error(error: SaysoError) -> Answer:
    """A call that the gate did not take, or did not answer."""
    if error.code == "source_unavailable":  # of a plan, which is then not stored
        state = NO_ANSWER
        message = f"{error} Sending the same call again later is safe. Do not try another way."
    elif isinstance(error, Unavailable):
        # Not the error's own text, which holds the gate's address.
        state = NO_ANSWER
        message = (
            "The gate did not answer, and nothing runs without it. It may have stored the call."
            " Sending the same call again later is safe. Do not try another way."
        )
    elif isinstance(error, InvalidInput | Conflict):
        state = "invalid"
        message = f"Not done. {str(error).rstrip('.')}. Correct the call, and send it again."
    else:
        state = "error"
        message = f"{str(error).rstrip('.')}. Tell the user. Do not try another way."
    return Answer({"state": state, "message": message, "code": error.code}, is_error=True)
