"""No bad reply is read as success, or as proof that nothing happened."""

import gzip
import itertools
import json
import ssl
import subprocess
import zlib
from contextlib import ExitStack

import pytest

from sayso.connectors.declarative.credentials import Secrets
from tests.support.gates import reaches
from tests.support.programs import free_port, require
from tests.support.web import Scripted, agent_of, reply

SERVICE = """
[http.bank]
url = { env = "BANK_URL" }
owner = "payments"
currency = "USD"
message = "detail"
headers.Authorization = { env = "BANK_TOKEN", prefix = "Bearer " }

[http.bank.writes.pay]
arguments = { payee = "string", amount = "amount" }
request = "POST /payments"
json = { payee = "{payee}", cents = "{amount.minor}" }
"""
READBACK = """
[http.bank.writes.pay.readback]
request = "GET /payments"
items = "data"
operation_id = "key"
values.amount = { from = "cents", minor = true }
"""
FENCE = """
[http.bank.writes.pay.fence]
request = "POST /fence"
json = { key = "{ctx.operation_id}" }
expect = { closed = true }
"""
RECORD = """
[http.bank.records.payee]
request = "GET /payee"
tenant = "tenant"
version = "version"
fields.open = { type = "boolean", trusted = true }
"""
BLIND = SERVICE + 'guarantee = "blind"\n'
OBSERVABLE = SERVICE + 'guarantee = "observable"\n' + READBACK
CALL = {"payee": "ann", "amount": "40.00"}
EMPTY = reply(200, {"data": []})
IN_TIME = {"closed": True, "state": "fenced"}
HUGE = b'{"data": [], "padding": "' + b" " * 5_000_000 + b'"}'

BAD = {
    "hang-up": b"",
    "not HTTP": b"SSH-2.0-OpenSSH\r\n\r\n",
    "cut short": reply(200, b'{"data": []}', Content_Length=99),
    "cut short refusal": reply(403, b"no", Content_Length=99),
    "half a document": reply(200, b'{"data": ['),
    "a key twice": reply(200, b'{"data": [1], "data": []}'),
    "too deep": reply(200, b'{"data": [], "a": ' + b"[" * 5000 + b"]" * 5000 + b"}"),
    "a login page": reply(200, b"<html>Sign in</html>", Content_Type="text/html"),
    "an error in words": reply(200, b"ERROR: try later", Content_Type="text/plain"),
    "huge": reply(200, HUGE),
    "endless": lambda _: itertools.chain([b"HTTP/1.1 200 X\r\n\r\n"], itertools.repeat(HUGE)),
    "huge once unpacked": reply(200, gzip.compress(HUGE), Content_Encoding="gzip"),
    "half a gzip": reply(200, gzip.compress(b'{"data": []}')[:-6], Content_Encoding="gzip"),
    "deflate": reply(200, zlib.compress(b'{"data": []}'), Content_Encoding="deflate"),
    "an error inside": reply(200, {"data": [], "errors": [{"message": "no"}]}),
    **{str(n): reply(n, {"data": []}, Location="/elsewhere") for n in (301, 303, 307, 308)},
    **{str(n): reply(n, {"data": []}) for n in (202, 206, 207, 408, 409, 500, 503)},
    "429": reply(429, {"data": []}, Retry_After=0),
}
each_bad_reply = pytest.mark.parametrize("bad", BAD.values(), ids=BAD)


@pytest.fixture
def bank(monkeypatch):
    with Scripted() as bank:
        monkeypatch.setenv("BANK_URL", bank.url + "/")
        monkeypatch.setenv("BANK_TOKEN", "hunter2")
        bank.routes["POST /fence"] = reply(200, IN_TIME)
        yield bank


@pytest.fixture
def start(tmp_path, bank):
    with ExitStack() as stack:
        yield lambda toml: stack.enter_context(agent_of(tmp_path, toml, "pay"))


def pay(agent):
    return agent.call("pay", CALL, wait=60)


def saved(bank, **changes):
    (sent,) = [each for each in bank.seen if each.method == "POST" and "pay" in each.target]
    return json.loads(sent.body) | {"key": sent.headers["Idempotency-Key"]} | changes


@pytest.mark.parametrize("name", [name for name in BAD if name not in ("202", "429")])
def test_a_bad_reply_to_a_write_leaves_it_unknown_and_sent_once(bank, start, name):
    bank.routes["*"] = BAD[name]
    assert pay(start(BLIND)).state == "unknown"
    assert len(bank.seen) == 1


@each_bad_reply
def test_a_bad_readback_is_not_absence(bank, start, bad):
    bank.routes |= {"POST /payments": reply(500), "GET /payments": bad, "GET /elsewhere": EMPTY}
    ended = pay(start(OBSERVABLE + FENCE))
    assert ended.state == "unknown"
    assert "the check for it failed" in ended.summary


@pytest.mark.parametrize(
    "bad",
    [
        *(reply(200, body) for body in ({}, [], {"data": None}, {"data": {}}, {"data": [7]})),
        reply(200, {"data": [{"maintenance": True}]}),
        reply(200, {"data": [], "has_more": True}),
        *(reply(status) for status in (200, 204, 401, 404)),
    ],
)
def test_a_readback_of_another_shape_is_not_absence(bank, start, bad):
    bank.routes |= {"POST /payments": reply(500), "GET /payments": bad}
    assert pay(start(OBSERVABLE + FENCE)).state == "unknown"


@pytest.mark.parametrize(
    ("fence", "state"),
    [
        (reply(200, IN_TIME), "failed"),
        *((reply(200, IN_TIME | {"closed": each}), "unknown") for each in (False, 1, None)),
        *((reply(200, IN_TIME | {"state": each}), "unknown") for each in ("applied", "ok", None)),
        (reply(200, IN_TIME | {"error": "no"}), "unknown"),
        *((reply(status, IN_TIME), "unknown") for status in (202, 307, 404, 429)),
    ],
)
def test_only_a_sound_fence_makes_absence_final(bank, start, fence, state):
    bank.routes |= {"POST /payments": reply(500), "GET /payments": EMPTY, "POST /fence": fence}
    assert pay(start(OBSERVABLE + FENCE)).state == state


@pytest.mark.parametrize(
    ("setting", "answer", "state"),
    [
        ("", reply(200, "fenced"), "failed"),
        ("", reply(200, "applied"), "unknown"),
        ("", reply(204), "unknown"),
        ("in_time = { cancelled = true }", reply(200, {"cancelled": True}), "failed"),
        ("in_time = { cancelled = true }", reply(200, {"cancelled": False}), "unknown"),
    ],
)
def test_a_fence_proves_only_what_its_reply_says(bank, start, setting, answer, state):
    bank.routes |= {"POST /payments": reply(500), "GET /payments": EMPTY, "POST /fence": answer}
    fence = FENCE.replace("expect = { closed = true }", setting)
    assert pay(start(OBSERVABLE + fence)).state == state


@pytest.mark.parametrize(
    "good",
    [
        reply(204),
        reply(201, {"id": 1, "error": None}),
        reply(200, b"OK\n", Content_Type="text/plain"),
        reply(200, gzip.compress(b"{}", mtime=0), Content_Encoding="gzip"),
    ],
)
def test_a_sound_reply_is_an_acknowledgement(bank, start, good):
    bank.routes["*"] = good
    assert pay(start(BLIND)).state == "unverified"


@pytest.mark.parametrize("drips", [False, True])
def test_a_slow_reply_ends_at_the_timeout(bank, start, drips):
    def slow(seen):
        yield b"HTTP/1.1 200 X\r\n\r\n{" * drips
        while not bank.ended.wait(0.05):
            yield b" " * drips

    bank.routes["*"] = slow
    assert pay(start(BLIND + 'timeout = "3s"')).state == "unknown"
    assert len(bank.seen) == 1


def test_a_refusal_is_final_and_shows_no_secret(bank, start, caplog):
    caplog.set_level("INFO")
    bank.routes["*"] = reply(401, {"detail": "The key hunter2 has expired."})
    ended = pay(start(BLIND))
    assert (ended.state, ended.reason.code) == ("failed", "declined")
    assert "The key [hidden] has expired (HTTP 401)" in ended.summary
    assert bank.seen[0].headers["Authorization"] == "Bearer hunter2"
    assert "hunter2" not in ended.model_dump_json() + caplog.text
    assert bank.url not in caplog.text


@pytest.mark.parametrize(
    ("header", "is_secret"),
    [
        *((each, True) for each in ("PRIVATE-TOKEN", "X-Auth-Token", "api_key", "DOLAPIKEY")),
        *((each, False) for each in ("X-Tenant-Id", "X-Project-Key")),
    ],
)
def test_a_reply_that_repeats_a_credential_hides_it(bank, start, monkeypatch, header, is_secret):
    monkeypatch.setenv("BANK_OTHER", value := "0123456789abcdef")
    bank.routes["*"] = reply(200, {"echo": value})
    more = f'headers.{header} = {{ env = "BANK_OTHER" }}\nmessage ='
    agent = start(BLIND.replace("message =", more) + 'result = { echo = "echo" }')
    assert pay(agent).result == {"echo": "[hidden]" if is_secret else value}


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        pytest.param(rb'{"E": "0123456789\u002Babc\u003d"}', "application/json", id="as .NET"),
        pytest.param('{"E": "0123456789+abc="}'.encode("utf-16"), "application/json", id="UTF-16"),
        pytest.param(b"BEGIN:A\r\nE:01234\r\n 56789+abc=\r\nEND:A", "text/calendar", id="folded"),
    ],
)
def test_a_credential_is_hidden_however_it_is_written(bank, start, monkeypatch, body, media_type):
    monkeypatch.setenv("BANK_OTHER", key := "0123456789+abc=")
    bank.routes["*"] = reply(200, body, Content_Type=media_type, Location=f"/1?key={key}")
    more = 'headers.X-Api-Key = { env = "BANK_OTHER" }\nmessage ='
    agent = start(BLIND.replace("message =", more) + 'result = { e = "E", at = "header:Location" }')
    assert pay(agent).result == {"e": "[hidden]", "at": "/1?key=[hidden]"}


@pytest.mark.parametrize("escaped", [r"a\u002Bb\u0026c=", r"a+b\u0026c\u003d", r"a+b\u0026c="])
def test_a_secret_is_hidden_in_json_that_is_passed_on_as_text(escaped):
    secrets = Secrets()
    secrets.add("a+b&c=")
    assert secrets.hide(f'{{"key": "{escaped}"}}') == '{"key": "[hidden]"}'


def test_a_services_header_replaces_the_usual_one_in_any_case(bank, start):
    bank.routes["*"] = reply(204)
    pay(start(BLIND.replace("message =", 'headers.accept = "application/hal+json"\nmessage =')))
    assert bank.seen[0].headers.get_all("Accept") == ["application/hal+json"]


def test_a_null_that_was_sent_is_confirmed_by_a_null(bank, start):
    bank.routes["POST /payments"] = reply(204)
    bank.routes["GET /payments"] = lambda seen: reply(200, {"data": [saved(bank)]})
    nullable = 'payee = { type = "string", nullable = true }'
    agent = start(OBSERVABLE.replace('payee = "string"', nullable))
    assert agent.call("pay", CALL | {"payee": None}, wait=60).state == "succeeded"


def test_no_connection_is_not_sent(start, monkeypatch):
    monkeypatch.setenv("BANK_URL", f"http://127.0.0.1:{free_port()}")
    ended = pay(start(OBSERVABLE))
    assert (ended.state, ended.reason.code) == ("failed", "not_applied")


@pytest.mark.parametrize(("trusted", "state"), [(True, "unverified"), (False, "failed")])
def test_a_certificate_is_checked(tmp_path, start, monkeypatch, trusted, state):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    openssl = require("openssl", "Install OpenSSL.")
    subprocess.run([openssl, *command.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Scripted(tls) as secure:
        secure.routes["*"] = reply(204)
        monkeypatch.setenv("BANK_URL", secure.url)
        if trusted:
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        ended = pay(start(BLIND))
    assert (ended.state, len(secure.seen)) == (state, int(trusted))
    assert trusted or "certificate is not trusted" in ended.summary


@pytest.mark.parametrize(
    ("changes", "state"),
    [({}, "succeeded"), ({"cents": 4001}, "mismatch"), ({"cents": 4000.5}, "unknown")],
)
def test_the_readback_is_compared_with_the_proposal(bank, start, changes, state):
    bank.routes["POST /payments"] = reply(201)
    bank.routes["GET /payments"] = lambda _: reply(200, {"data": [saved(bank, **changes)]})
    assert pay(start(OBSERVABLE)).state == state


@pytest.mark.parametrize(
    ("seen", "state"),
    [("paid", "succeeded"), ("queued", "unknown"), ("bounced", "failed"), ("new word", "unknown")],
)
def test_only_an_applied_status_is_success(bank, start, seen, state):
    status = (
        'status = { from = "s", applied = ["paid"], pending = ["queued"], failed = ["bounced"] }'
    )
    bank.routes["POST /payments"] = reply(202)
    bank.routes["GET /payments"] = lambda _: reply(200, {"data": [saved(bank, s=seen)]})
    assert pay(start(OBSERVABLE + status)).state == state


@pytest.mark.parametrize(("lands", "state"), [(True, "succeeded"), (False, "mismatch")])
@pytest.mark.short_lag
def test_a_baseline_counts_only_what_is_new(bank, start, lands, state):
    items, new = (
        [{"id": 1, "payee": "ann", "cents": 4000}],
        {"id": 2, "payee": "cat", "cents": 4000},
    )
    bank.routes["POST /payments"] = lambda _: items.extend([new] * lands) or EMPTY
    bank.routes["GET /payments"] = lambda _: reply(200, {"data": items})
    toml = OBSERVABLE.replace('operation_id = "key"', 'id = "id"\nbaseline = true')
    agent = start(toml)
    assert agent.call("pay", CALL).state == "pending"  # the same payment is there already
    assert agent.call("pay", CALL | {"payee": "cat"}, wait=60).state == state


def test_a_keyed_write_is_resent_as_the_same_bytes_under_the_same_key(bank, start):
    answers = iter([reply(429), reply(201)])
    bank.routes["POST /payments"] = lambda _: next(answers)

    def listing(seen):
        second = bank.asked("POST")[1:]
        items = [json.loads(s.body) | {"key": s.headers["Idempotency-Key"]} for s in second]
        return reply(200, {"data": items})

    bank.routes["GET /payments"] = listing
    agent = start(SERVICE + 'guarantee = "keyed"\nkeyed_for = "24h"\n' + READBACK)
    done = reaches(agent, pay(agent), "succeeded")
    sent = [(each.headers["Idempotency-Key"], each.body) for each in bank.asked("POST")]
    assert sent == [(done.id, b'{"payee":"ann","cents":4000}')] * 2


@pytest.mark.parametrize(
    ("setting", "body", "headers"),
    [
        ("", {}, {"Link": '</payments?p=0>; rel="prev", </payments?p=2;x>; rel="next last"'}),
        ('next = "more.url"', {"more": {"url": "?p=2"}}, {}),
        ('cursor = { from = "after", query = "p" }', {"after": 2, "has_more": True}, {}),
    ],
)
def test_an_effect_on_a_later_page_is_found(bank, start, setting, body, headers):
    def pages(seen):
        if "p=2" in seen.target:
            return reply(200, {"data": [saved(bank)]})
        return reply(200, {"data": [saved(bank, key="op_other")], **body}, **headers)

    bank.routes |= {"POST /payments": reply(500), "GET /payments": pages}
    assert pay(start(OBSERVABLE + setting + FENCE)).state == "succeeded"


@pytest.mark.parametrize(("second_id", "state"), [(1, "succeeded"), (2, "mismatch")])
def test_an_item_on_two_pages_counts_once_and_a_second_effect_twice(bank, start, second_id, state):
    def pages(seen):
        if "p=2" in seen.target:
            return reply(200, {"data": [saved(bank, id=second_id)]})
        return reply(200, {"data": [saved(bank, id=1)]}, Link="<?p=2>; rel=next")

    bank.routes |= {"POST /payments": reply(201), "GET /payments": pages}
    assert pay(start(OBSERVABLE + 'id = "id"')).state == state


@pytest.mark.parametrize(
    ("link", "padding", "words"),
    [
        ("?p=1", 0, "loop"),
        ("?p={n}", 0, "more than 5 pages"),
        ("?p={n}", 1_500_000, "larger than"),
        ("{other}/api/payments", 0, "leaves the service"),
        ("/admin", 0, "leaves the service"),
        ("/api/%2e%2e/admin", 0, "leaves the service"),
        ("/api/missing", 0, "HTTP 404"),
    ],
)
def test_pages_are_bounded_and_stay_at_home(bank, start, monkeypatch, link, padding, words):
    monkeypatch.setenv("BANK_URL", bank.url + "/api")
    with Scripted() as other:

        def page(seen):
            url = link.format(n=len(bank.seen), other=other.url)
            return reply(200, {"data": [], "next": url, "padding": " " * padding})

        other.routes["*"] = bank.routes["GET /admin"] = EMPTY
        bank.routes |= {"POST /api/payments": reply(500), "GET /api/payments": page}
        ended = pay(start(OBSERVABLE + 'next = "next"\nmax_pages = 5\nabsent = [404]'))
    assert (ended.state, other.seen) == ("unknown", [])
    assert words in ended.summary


@pytest.mark.parametrize(
    ("record", "state"),
    [
        (reply(200, {"tenant": "default", "version": 7, "open": True}), "unverified"),
        (reply(200, {"tenant": "other", "version": 7, "open": True}), "refused"),
        (reply(404), "refused"),
        (reply(200, {"version": 7, "open": True}), "held"),
        (reply(200, {"tenant": "default", "version": None, "open": True}), "held"),
        (reply(200, {"tenant": "default", "version": 7, "open": "maybe"}), "held"),
        (reply(200, {"tenant": "default", "version": 7, "open": True, "error": "x"}), "held"),
        (reply(429), "held"),
        # Each of these would match every version, or none.
        (reply(200, {"tenant": "default", "version": 'W/"7"', "open": True}), "failed"),
        (reply(200, {"tenant": "default", "version": '"7", *', "open": True}), "failed"),
    ],
)
def test_nothing_is_sent_on_a_doubtful_record(bank, start, record, state):
    bank.routes |= {"GET /payee": record, "POST /payments": reply(204)}
    assert pay(start(BLIND + 'target = "payee"\nenforces_version = true' + RECORD)).state == state
    conditions = [each.headers["If-Match"] for each in bank.asked("POST")]
    assert conditions == ['"7"'] * (state == "unverified")


@pytest.mark.parametrize("version", [8, 9])
def test_a_moved_version_proves_nothing(bank, start, version):
    record = {"tenant": "default", "version": 7, "open": True, "last": "op_other"}
    bank.routes["GET /payee"] = lambda _: reply(200, record)
    bank.routes["POST /payments"] = lambda _: record.update(version=version) or b""
    toml = """
        guarantee = "observable"
        target = "payee"
        enforces_version = true
        readback = { request = "GET /payee", operation_id = "last" }
    """
    assert pay(start(SERVICE + toml + RECORD)).state == "unknown"
