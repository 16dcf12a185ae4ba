"""A read that is answered without an SDK server gets what that server would have answered."""

import json
import re

import pytest

from sayso.server.mcp import reads
from tests.server.mcp.support import TASKS, Wire

CALL = {"name": "lookup_order", "arguments": {"order_id": "7731"}}
SOUND = {
    "found": {},
    "missing": {"params": {**CALL, "arguments": {"order_id": "none"}}},
    "invalid": {"params": {"name": "lookup_order"}},
    "for tasks": {"capabilities": TASKS},
}
UNSOUND = {
    "another method": {"method": "prompts/get"},
    "another name": {"headers": {"Mcp-Name": "issue_refund"}},
    "no revision": {"headers": {"MCP-Protocol-Version": None}},
    "a name twice": {"headers": {"mcp-name": "lookup_order"}},
    "a form": {"headers": {"Content-Type": "text/plain"}},
    "no JSON accepted": {"headers": {"Accept": "text/html"}},
    "no id": {"edit": lambda text: re.sub(r'"id": \d+, ', "", text)},
    "a list": {"params": {**CALL, "arguments": []}},
    "odd capabilities": {"capabilities": {"extensions": 1}},
}


def answered(demo, method="tools/call", params=CALL, capabilities=None, **options):
    wire = Wire(demo.url, demo.tokens["agent"], wait=60, capabilities=capabilities)
    response = wire.post(method, params, **options)
    is_json = response.headers.get("content-type") == "application/json"
    body = json.dumps(response.json() | {"id": 0}, sort_keys=True) if is_json else response.text
    return response.status_code, re.sub(r"op_\w+", "op", body)


@pytest.mark.parametrize("case", [*SOUND, *UNSOUND])
def test_both_ways_give_the_same_answer(demo, monkeypatch, case):
    request, real, replies = (SOUND | UNSOUND)[case], reads.answer, []

    async def watched(*arguments):
        replies.append(await real(*arguments))
        return replies[-1]

    async def left_to_the_sdk(*arguments):
        return None

    monkeypatch.setattr(reads, "answer", watched)
    first = answered(demo, **request)
    monkeypatch.setattr(reads, "answer", left_to_the_sdk)
    assert first == answered(demo, **request)
    assert [reply is not None for reply in replies] == [case in SOUND]
