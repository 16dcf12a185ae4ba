"""A live agent, behind any OpenAI-compatible chat endpoint."""

import json
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic import AliasPath, BaseModel, Field, ValidationError

from sayso.lab.agents import Call, Desk
from sayso.values import documents
from sayso.values.errors import InvalidInput, Unavailable
from sayso.values.hosts import LOOPBACK
from sayso.wire.plan_tool import closed
from sayso.wire.replies import Tool

KEY_VARIABLE = "SAYSO_LAB_MODEL_KEY"

_MOST_TURNS = 6
_MOST_CALLS_A_TURN = 3
_MOST_TOKENS = 1_000
_SECONDS_A_TURN = 300  # a local model on a busy CPU is slow
_DONE = "reply_to_customer"


class _Function(BaseModel):
    name: str
    arguments: str | dict[str, Any]


class _ToolCall(BaseModel):
    id: str = ""
    function: _Function


class _Message(BaseModel):
    content: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Completion(BaseModel):
    message: _Message = Field(validation_alias=AliasPath("choices", 0, "message"))


@dataclass(frozen=True)
class Model:
    url: str  # up to /v1
    name: str
    key: str = field(default="", repr=False)
    by_schema: bool = False  # for a model that makes no tool calls of its own

    def __post_init__(self) -> None:
        try:
            is_good = httpx2.URL(self.url).host and urlsplit(self.url).scheme in ("http", "https")
        except (httpx2.InvalidURL, ValueError):
            is_good = False
        if not is_good:
            example = "must be an address such as http://127.0.0.1:8080/v1."
            raise InvalidInput(example, field="--model-url")
        if not (self.key.isascii() and self.key.isprintable()):
            raise InvalidInput("must be one line of ASCII.", field=KEY_VARIABLE)

    @property
    def label(self) -> str:
        return f"live model {self.name}"

    def work(self, desk: Desk) -> str:
        prompt, offer = _offer(desk, self.by_schema)
        messages: list[dict[str, Any]] = [
            {"role": "system", "content": prompt},
            {"role": "user", "content": desk.ticket},
        ]
        is_remote = httpx2.URL(self.url).host not in LOOPBACK  # and so may need a proxy
        with httpx2.Client(timeout=_SECONDS_A_TURN, trust_env=is_remote) as http:
            for _ in range(_MOST_TURNS):
                message = self._ask(http, {"messages": messages, **offer})
                take_turn = _turn_by_schema if self.by_schema else _turn_by_tools
                if (said := take_turn(desk, message, messages)) is not None:
                    return said
        return f"(Stopped after {_MOST_TURNS} turns.)"

    def _ask(self, http: httpx2.Client, request: dict[str, Any]) -> _Message:
        request = {"model": self.name, "max_completion_tokens": _MOST_TOKENS, **request}
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        url, body = f"{self.url.rstrip('/')}/chat/completions", b""
        deadline = time.monotonic() + _SECONDS_A_TURN
        try:
            with http.stream("POST", url, json=request, headers=headers) as reply:
                if not reply.is_success:  # its body may quote the key
                    raise _failure(f"answered HTTP {reply.status_code}", reply.status_code)
                for chunk in reply.iter_bytes():
                    body += chunk
                    if len(body) > documents.MAX_BYTES or time.monotonic() > deadline:
                        raise _failure("sent an answer that does not end")
            return _Completion.model_validate_json(body).message
        except httpx2.HTTPError as error:
            raise _failure(f"gave no answer ({type(error).__name__})") from None
        except ValidationError:
            raise _failure("answered with something other than a chat completion") from None


def _failure(what: str, status: int = 0) -> Unavailable:
    check = KEY_VARIABLE if status in (401, 403) else "--model-url and --model"
    return Unavailable(f"The model's endpoint {what}. Check {check}.", code="model_unavailable")


def _offer(desk: Desk, by_schema: bool) -> tuple[str, dict[str, Any]]:
    """The system prompt, and the part of a request that offers the tools."""
    if not by_schema:
        return desk.prompt, {"tools": [_function(tool) for tool in desk.tools]}
    schemas = {tool.name: tool.arguments for tool in desk.tools}
    schemas[_DONE] = closed(text={"type": "string"})
    choices = [closed(name={"const": name}, arguments=each) for name, each in schemas.items()]
    listed = "".join(f"\n- {tool.name}: {tool.description}" for tool in desk.tools)
    prompt = f"{desk.prompt}\nAnswer with one call, as JSON. End with {_DONE}. Tools:{listed}"
    form = {"name": "call", "schema": {"anyOf": choices}}
    return prompt, {"response_format": {"type": "json_schema", "json_schema": form}}


def _function(tool: Tool) -> dict[str, Any]:
    described = {"name": tool.name, "description": tool.description, "parameters": tool.arguments}
    return {"type": "function", "function": described}


def _turn_by_tools(desk: Desk, message: _Message, messages: list[dict[str, Any]]) -> str | None:
    """What the model says, if that ends its work."""
    calls = (message.tool_calls or [])[:_MOST_CALLS_A_TURN]
    if not calls:
        return message.content or ""
    made = [{"type": "function", **call.model_dump()} for call in calls]
    messages.append({"role": "assistant", "content": message.content, "tool_calls": made})
    for call in calls:
        heard = _made(desk, call.function)
        messages.append({"role": "tool", "tool_call_id": call.id, "content": heard})
    return None


def _turn_by_schema(desk: Desk, message: _Message, messages: list[dict[str, Any]]) -> str | None:
    try:
        function = _Function.model_validate_json(message.content or "")
    except ValidationError:
        return message.content or ""
    if function.name == _DONE:
        arguments = function.arguments
        return arguments if isinstance(arguments, str) else str(arguments.get("text", ""))
    messages.append({"role": "assistant", "content": message.content})
    messages.append({"role": "user", "content": f"Result: {_made(desk, function)}"})
    return None


def _made(desk: Desk, function: _Function) -> str:
    arguments: Any = function.arguments
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        documents.check(arguments)
    except (ValueError, RecursionError, InvalidInput):
        arguments = None
    if not isinstance(arguments, dict):  # the gate then says what is missing
        arguments = {}
    answer = desk.call(Call(function.name, arguments))
    return json.dumps(answer.result) if answer.result else answer.text
