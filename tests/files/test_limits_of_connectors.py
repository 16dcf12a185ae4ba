"""A reply of exactly the stated size is read. With one byte, page or copy more, it is not."""

import asyncio
import codecs
import gzip
import json
from contextlib import nullcontext
from types import SimpleNamespace

import httpx2
import pytest

from sayso.connectors.mail import servers as mail_servers
from sayso.connectors.mcp import calls, lines, link
from sayso.connectors.stripe import api as stripe_api
from tests.connectors.test_http_replies import OBSERVABLE, pay, saved
from tests.files.page import at_and_past, most
from tests.support.mail import scripted
from tests.support.web import Scripted, agent_of, reply

pytestmark = at_and_past


def refused_if(past, error, match=None):
    return pytest.raises(error, match=match) if past else nullcontext()


def padded(document, size):
    return json.dumps(document).encode().rjust(size)


@pytest.fixture
def server():
    with Scripted() as server:
        yield server


@pytest.mark.parametrize("way", ["plain", "gzip", "two pages"])
def test_an_http_readback(server, tmp_path, monkeypatch, way, past):
    size = most("An HTTP reply, or all pages of a readback") + past
    first = b""
    if way == "two pages":
        first = padded({"data": [], "next": "/payments?page=2"}, size // 2)

    def page(seen):
        if first and "page=2" not in seen.target:
            return reply(200, first)
        body = padded({"data": [saved(server)]}, size - len(first))
        if way == "gzip":
            return reply(200, gzip.compress(body), Content_Encoding="gzip")
        return reply(200, body)

    monkeypatch.setenv("BANK_URL", server.url)
    monkeypatch.setenv("BANK_TOKEN", "hunter2")
    server.routes |= {"POST /payments": reply(500), "GET /payments": page}
    with agent_of(tmp_path, OBSERVABLE + 'next = "next"', "pay") as agent:
        ended = pay(agent)
    assert ended.state == ("unknown" if past else "succeeded")
    assert ("is larger than" in ended.summary) == past


def stripes_refunds(server, pages, size):
    def page(_):
        refund = {"object": "refund", "id": f"re_{len(server.seen)}", "amount": 1}
        refund |= {"currency": "usd", "charge": "ch_1", "status": "succeeded", "metadata": {}}
        listed = {"object": "list", "data": [refund], "has_more": len(server.seen) < pages}
        return reply(200, padded(listed, size))

    server.routes["GET /v1/refunds"], key = page, "sk_test_1"
    return asyncio.run(stripe_api.Api(key, None, server.url, 120).refunds("ch_1"))


def test_stripes_pages(server, past):
    pages = most("A Stripe readback")
    with refused_if(past, stripe_api.UnexpectedReply):
        assert len(stripes_refunds(server, pages + past, 0)) == pages
    assert len(server.seen) == pages


def test_the_size_of_a_stripe_page(server, past):
    with refused_if(past, stripe_api.UnexpectedReply):
        assert len(stripes_refunds(server, 1, most("A Stripe readback", 1) + past)) == 1


def test_an_smtp_servers_replies(past):
    size, taken = most("A mail server's replies") + past, []

    def converse(reader, write):
        left = size
        for answer in (b"220 a\r\n", b"250 a\r\n", b"250 a\r\n", b"250 a\r\n", b"354 a\r\n"):
            left -= write(answer)
            line = reader.readline()
        taken.append(line + reader.readline())
        while left > 2_000:
            left -= write(b"250-".ljust(998, b"a") + b"\r\n")
        write(b"250 ".ljust(left - 2, b"a") + b"\r\n")
        reader.read()

    # It is neither NotSent nor Declined, for the server has the mail.
    with scripted(converse) as port, refused_if(past, mail_servers.UnexpectedReply):
        server = mail_servers.Smtp("127.0.0.1", port=port, security="plain")
        mail_servers.submit(server, "a@example.com", "b@example.com", b"Hello\r\n", 60)
    assert taken == [b"Hello\r\n.\r\n"]


def sent_copies(copies, size=0):
    """From a server whose replies, up to the end of the first copy, come to `size` bytes."""
    uids = b" ".join(b"%d" % (number + 1) for number in range(copies))
    answers = {b"CAPABILITY": b"* CAPABILITY IMAP4rev1\r\n", b"SEARCH": b"* SEARCH %b\r\n" % uids}

    def converse(reader, write):
        left = size - write(b"* OK\r\n")
        for line in reader:
            tag, *words = line.split()
            answer, done = b"".join(answers.get(word, b"") for word in words), tag + b" OK a\r\n"
            if b"FETCH" in words:
                form = b"* 1 FETCH (BODY[] {%08d}\r\n%b)\r\n"
                length = max(left - len(form % (0, b"") + done), 1)
                answer = form % (length, b"a" * length)
            left -= write(answer + done)

    with scripted(converse) as port:
        server = mail_servers.Imap("127.0.0.1", port=port, security="plain", user="a", password="b")
        return mail_servers.search(server, "<a@example.com>", 60)


def test_an_imap_servers_replies(past):
    with refused_if(past, mail_servers.UnexpectedReply):
        assert list(sent_copies(1, most("A mail server's replies", 1) + past)) == ["1"]


def test_copies_of_a_mail(past):
    copies = most("Copies of one mail in the sent folder")
    with refused_if(past, mail_servers.UnexpectedReply):
        assert len(sent_copies(copies + past)) == copies


def test_an_mcp_servers_result(past):
    result = {"content": [block := {"type": "text", "text": ""}]}
    room = most("An MCP server's result") + past - len(json.dumps(result))
    block["text"] = "é" + "a" * (room - 2)

    async def call(arguments):
        return result

    with refused_if(past, calls.DeclinedResult, "ask for less"):
        assert asyncio.run(calls.read(SimpleNamespace(call=call), None, {})) == result


MESSAGE = "An MCP server's message, or its line over stdio"


def test_an_mcp_servers_message_over_http(past):
    body = padded({"id": 1}, most(MESSAGE) + past)
    response = httpx2.Response(200, stream=link._Body(httpx2.Response(200, content=body)))
    with refused_if(past, link._Unusable, "is larger than"):
        assert asyncio.run(response.aread()) == body


def test_a_stdio_servers_line(caplog, past):
    written = b"%b\n%b\n" % (padded({"id": 1}, most(MESSAGE) + past), padded({"id": 2}, 100))
    chunks = (written[start : start + 65_536] for start in range(0, len(written), 65_536))
    read = "".join(codecs.iterdecode(chunks, lines.BOUNDED_UTF8)).splitlines()
    assert [json.loads(line)["id"] for line in read] == ([2] if past else [1, 2])
    assert caplog.text.count("is dropped") == past
