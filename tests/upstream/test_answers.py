"""Whatever comes back for a call over HTTP means the same, whether or not the SDK has sent it."""

import asyncio
import json
import threading

import pytest
from opentelemetry import trace
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from sayso.connectors.declarative.replies import MOST_REPLY_BYTES, BadReply
from sayso.connectors.mcp import settings
from sayso.connectors.mcp.launch import Launch
from sayso.connectors.mcp.link import Link
from sayso.tools.context import NotSent
from tests.support.gates import served
from tests.upstream.bank_server import said, tool

JSON, EVENTS = "application/json", "text/event-stream"
NOTE = tool("note", text={"type": "string", "x-mcp-header": "Text"})
LISTS = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
IN_A_TRACE = trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=True))


def message(**parts):
    return json.dumps({"jsonrpc": "2.0", "id": "ID", **parts})


SAVED = message(result=said("Saved"))
NO = message(error={"code": -32602, "message": "No"}, id=None)
CHANGED = json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
ASKS = "The server asked for more input, which the gate does not give."
ANSWERS = {
    "a result": (200, JSON, SAVED, said("Saved")),
    "half an emoji": (200, JSON, message(result=said("\ud83d")), said("\ufffd")),
    "an error": (200, JSON, NO, said("No", isError=True)),
    "an error with a status": (400, JSON, NO, said("No", isError=True)),
    "a question": (
        *(200, JSON, message(result={"resultType": "input_required", "requestState": "1"})),
        said(ASKS, isError=True),
    ),
    "events": (200, EVENTS, f": hi\n\ndata:\n\ndata: {SAVED}\n\n", said("Saved")),
    "an error as an event": (200, EVENTS, f"data: {NO}\n\n", said("No", isError=True)),
    "a task": (200, JSON, message(result={"resultType": "task", "taskId": "1"}), BadReply),
    "half a result": (200, JSON, SAVED[:30], BadReply),
    "half an event": (200, EVENTS, f"data: {SAVED[:30]}\n\n", BadReply),
    "no event": (200, EVENTS, "", BadReply),
    "an endless event": (
        200,
        EVENTS,
        f"data: {'x' * 9999}\n" * (MOST_REPLY_BYTES // 9000),
        BadReply,
    ),
    "a page": (200, "text/html", "Hello", BadReply),
    "nothing yet": (202, JSON, "", BadReply),
    "a result with a status": (500, JSON, SAVED, BadReply),
    "a proxy's error": (502, "text/html", "Bad gateway", BadReply),
    "a router's error": (404, JSON, '{"detail": "Not Found"}', BadReply),
    "a redirect": (307, JSON, SAVED, BadReply),
    "a refusal at the door": (401, JSON, NO, NotSent),
}


class Scripted:
    """A server of the current revision. A call's text is the name of its answer."""

    def __init__(self):
        self.calls, self.is_held, self.has_hung_up = [], threading.Event(), threading.Event()

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        asked = await request.json()
        if asked["method"] == "tools/call":
            self.calls.append((dict(request.headers), asked))
            response = await self._answer(asked, receive)
        else:
            hello = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
            result = {"tools": [NOTE]} if asked["method"] == "tools/list" else hello
            response = JSONResponse({"jsonrpc": "2.0", "id": asked["id"], "result": result | LISTS})
        await response(scope, receive, send)

    async def _answer(self, asked, receive):
        name = asked["params"]["arguments"]["text"]
        if name == "held":
            self.is_held.set()
            await receive()
            self.has_hung_up.set()
        more = {
            "news": (200, EVENTS, f"data: {CHANGED}\n\ndata: {SAVED}\n\n"),
            "another call's": (200, JSON, message(result=said("Saved"), id="other")),
        }
        status, kind, body, *_ = (ANSWERS | more).get(name, (200, JSON, SAVED))
        body = body.replace('"ID"', json.dumps(asked["id"]))
        return Response(body, status, {"Location": "/mcp"}, kind)


@pytest.fixture(scope="module")
def server():
    with served(server := Scripted()) as url:
        server.url = f"{url}/mcp"
        yield server


@pytest.fixture
def linked(server, tmp_path):
    def linked(use, on_change=None):
        async def run():
            table = settings.Server.model_validate({"owner": "staff", "url": server.url})
            link = Link(Launch("bank", table, tmp_path), on_change)
            try:
                await asyncio.create_task(link.survey())
                return await use(link)
            finally:
                link.close()
                await link.task

        server.calls.clear()
        return asyncio.run(run())

    return linked


async def call(link, by_the_sdk, **arguments):
    with trace.use_span(IN_A_TRACE if by_the_sdk else trace.INVALID_SPAN):
        return await link.call("note", arguments)


@pytest.mark.parametrize("by_the_sdk", [False, True])
@pytest.mark.parametrize("name", ANSWERS)
def test_only_the_servers_own_words_make_a_result(server, linked, name, by_the_sdk):
    """A tool's `declined` is matched against an error result, and then the write has failed."""
    if isinstance(expected := ANSWERS[name][-1], dict):
        assert linked(lambda link: call(link, by_the_sdk, text=name)) == expected
    else:
        with pytest.raises(expected):
            linked(lambda link: call(link, by_the_sdk, text=name))
    assert len(server.calls) == 1


def test_the_request_is_the_one_that_the_sdk_sends_but_for_its_trace(server, linked):
    async def both_ways(link):
        for by_the_sdk in (False, True):
            await call(link, by_the_sdk, text=" Grüße\r\nHost: x", memo=None, ratio=0.5)

    linked(both_ways)
    assert "traceparent" in server.calls[1][1]["params"]["_meta"]
    for headers, body in server.calls:
        del headers["content-length"], body["id"]
        body["params"]["_meta"].pop("traceparent", None)
    assert server.calls[0] == server.calls[1]
    assert server.calls[0][0]["mcp-param-text"].startswith("=?base64?")


def test_the_answer_to_another_call_is_not_taken(linked):
    with pytest.raises(BadReply):
        linked(lambda link: call(link, False, text="another call's"))


def test_news_of_changed_tools_is_heard_before_the_result(linked):
    heard = []
    result = linked(lambda link: call(link, False, text="news"), lambda: heard.append("changed"))
    assert (result, heard) == (said("Saved"), ["changed"])


@pytest.mark.parametrize("ended", [asyncio.CancelledError, BadReply])
def test_a_call_that_is_given_up_or_loses_its_link_hangs_up(server, linked, ended):
    async def give_up(link):
        calling = asyncio.create_task(call(link, False, text="held"))
        assert await asyncio.to_thread(server.is_held.wait, 60)
        (link.close if ended is BadReply else calling.cancel)()
        with pytest.raises(ended):
            await calling
        assert await asyncio.to_thread(server.has_hung_up.wait, 60)

    server.is_held.clear()
    server.has_hung_up.clear()
    linked(give_up)
