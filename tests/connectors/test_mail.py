"""Mail against aiosmtpd and Dovecot, judged by what the SMTP server accepted."""

import email.policy
import logging
import time
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sayso
from sayso.connectors import mail
from sayso.connectors.mail import mime
from sayso.project.loading import load
from sayso.testing import ConnectorKit, Subject
from sayso.tools.toolset import declarations
from tests.support import mail as servers
from tests.support.gates import pass_time
from tests.support.mail import PASSWORD, USER, scripted
from tests.support.network import CLIENT, SECRET, Issuer
from tests.support.programs import eventually, free_port
from tests.support.web import reply

LETTER = {"to": "ana@example.org", "subject": "Your refund", "body": "It is on its way."}
LOGIN = {"user": USER, "password": PASSWORD}
SLOW = pytest.mark.slow


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return servers.certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def dovecot(pem):
    with servers.dovecot(pem) as dovecot:
        yield dovecot


@pytest.fixture
def sent(dovecot, pem):
    return mail.Imap("127.0.0.1", port=dovecot.tls_port, ca_file=pem, **LOGIN)


@pytest.fixture
def postbox(pem):
    with servers.smtp(pem, "tls") as postbox:
        postbox.smtp = mail.Smtp("127.0.0.1", port=postbox.port, ca_file=pem, **LOGIN)
        yield postbox


@pytest.fixture
def filing(postbox, dovecot):
    postbox.keep = lambda message: dovecot.file(message, "Sent")
    return postbox


@pytest.fixture
def start(tmp_path):
    def start(smtp, sent=None, sender="Zoë, Support <support@example.com>", **options):
        desk = sayso.Toolset("desk", owner="service")
        mail.messages(desk, sender=sender, smtp=smtp, sent=sent, **options)
        config = {
            "environment": "development",
            "database": str(tmp_path / "sayso.db"),
            "tools": {"send_email": {"callers": ["support"], "review": "never"}},
        }
        gate = stack.enter_context(sayso.Gate(config, toolsets=[desk]))
        agent = gate.client(gate.enrol("agent", "agent", roles=["support"]))
        owner = gate.client(gate.enrol("owner", "person", roles=["service"]))
        return SimpleNamespace(
            gate=gate,
            agent=agent,
            review=lambda operation: owner.review(operation.id),
            outcomes=lambda operation: [a.outcome for a in owner.review(operation.id).attempts],
            send=lambda **changes: agent.call("send_email", LETTER | changes, wait=60),
        )

    with ExitStack() as stack:
        yield start


def plain(port, **login):
    return mail.Smtp("127.0.0.1", port=port, security="plain", **login)


def in_time(desk, operation, check):
    """The clock keeps moving: a reading under way during one jump plans the next from after it."""
    eventually(lambda: check(desk.agent.get(operation.id)) or pass_time(desk.gate, 100))


def parsed(content):
    return email.message_from_bytes(content, policy=email.policy.default)


def test_a_mail_is_sent_once_and_found_in_the_sent_record(start, filing, sent):
    desk = start(filing.smtp, sent)
    done, again = desk.send(), desk.send(to="ana@EXAMPLE.org")
    assert (done.state, again.id, done.evidence[0]["values"]) == ("succeeded", done.id, LETTER)
    (envelope,) = filing.accepted
    assert (envelope.mail_from, envelope.rcpt_tos) == ("support@example.com", ["ana@example.org"])
    message = parsed(envelope.content)
    assert message["Message-ID"] == done.result["message_id"] == f"<{done.id}@example.com>"
    assert message["From"].addresses[0].display_name == "Zoë, Support"
    assert desk.review(done).tool.guarantee == "observable"


def test_without_a_sent_record_it_ends_unverified(start, postbox):
    desk = start(postbox.smtp)
    done = desk.send()
    assert (done.state, len(postbox.accepted)) == ("unverified", 1)
    assert desk.review(done).tool.guarantee == "blind"


def test_a_server_that_files_nothing_never_gives_success(start, postbox, sent, dovecot):
    before = len(list(dovecot.folder("Sent").glob("*/*")))
    desk = start(postbox.smtp, sent)
    done = desk.send()
    assert done.state == "unknown"
    in_time(desk, done, lambda now: (now.state, now.reason.code) == ("mismatch", "effect_missing"))
    assert (len(list(dovecot.folder("Sent").glob("*/*"))), len(postbox.accepted)) == (before, 1)


@pytest.mark.parametrize(
    "alter",
    [
        lambda message: [message, message],
        lambda message: [b"Bcc: eve@example.org\r\n" + message],
        lambda message: [message + b"A footer.\r\n"],
    ],
    ids=["twice", "another recipient", "another body"],
)
def test_a_record_that_differs_is_a_mismatch(start, postbox, sent, dovecot, alter):
    postbox.keep = lambda message: [dovecot.file(each, "Sent") for each in alter(message)]
    assert start(postbox.smtp, sent).send().state == "mismatch"


def test_a_footer_can_be_allowed_for(start, postbox, sent, dovecot):
    postbox.keep = lambda message: dovecot.file(message + b"A footer.\r\n", "Sent")
    assert start(postbox.smtp, sent, confirms=["to", "subject"]).send().state == "succeeded"


def test_a_message_id_that_only_contains_ours_is_no_proof(start, postbox, sent, dovecot):
    other = b"Message-ID: <other@example.com> "
    postbox.keep = lambda message: dovecot.file(message.replace(b"Message-ID: ", other), "Sent")
    assert start(postbox.smtp, sent).send().state == "unknown"


def test_a_target_is_read_by_the_recipient(start, postbox):
    class Contact(sayso.Record):
        name: sayso.Trusted[str]

    def contact(to: str) -> Contact | None:
        return Contact(name="Ana") if to == LETTER["to"] else None

    desk = start(postbox.smtp, target=contact, effect=["to", "subject"])
    assert (desk.send().state, desk.send(to="eve@example.org").state) == ("unverified", "refused")
    reworded = desk.agent.call("send_email", LETTER | {"body": "It is coming."})
    assert (reworded.reason.code, len(postbox.accepted)) == ("possible_duplicate", 1)


def test_a_folder_may_have_any_name(start, postbox, sent, dovecot):
    postbox.keep = lambda message: dovecot.file(message, '&AMk-l&AOk-ments &- "envoy&AOk-s"')
    folder = replace(sent, folder='Éléments & "envoyés"')
    assert start(postbox.smtp, folder).send().state == "succeeded"


@pytest.mark.parametrize(
    "changes",
    [
        {"subject": "Rückerstattung 返金 💶 " * 12 + "!", "body": "Grüße,\n\n" + "返金 " * 900},
        {"subject": "=?utf-8?q?Hi=0D=0ABcc:_eve@example.org?="},
        {"body": "Hi\n.\nMAIL FROM:<a@example.com>\nRCPT TO:<eve@example.org>\nDATA\n..\n."},
        {"body": "Bcc: eve@example.org\n\nFrom here =41 on \n\t"},
        {"body": ""},
    ],
    ids=["not ASCII", "encoded word", "dots", "headers in the body", "empty"],
)
def test_text_arrives_as_it_was_approved_and_stays_text(start, filing, sent, changes):
    assert start(filing.smtp, sent).send(**changes).state == "succeeded"
    (envelope,), letter = filing.accepted, LETTER | changes
    message = parsed(envelope.content)
    assert (envelope.rcpt_tos, len(message.keys())) == ([letter["to"]], 8)
    assert message["Subject"] == letter["subject"]
    assert message.get_content().replace("\r\n", "\n") == letter["body"] + "\n"


AWKWARD = st.sampled_from(["=?", "?=", "utf-8?q?", " ", "\r", "\n", ".", "\x85", "\x0c", "x" * 70])
TEXT = st.lists(AWKWARD | st.text(max_size=5), max_size=12).map("".join)


@given(TEXT, TEXT)
def test_any_text_survives_composing(subject, body):
    subject = "".join(each for each in subject if each.isprintable()).strip() or "x"
    body, author = mime.lines(body), mime.author_of("test", "a@example.com")
    message = mime.compose(author, "b@example.org", subject, body, "<1@example.com>")
    expected = {"to": "b@example.org", "subject": subject, "body": body}
    assert mime.read(message, "<1@example.com>") == expected
    assert max(map(len, message.split(b"\r\n"))) <= 78


def test_arguments_cannot_add_headers_or_recipients(start, postbox):
    desk = start(postbox.smtp)
    for to in (
        "ana@example.org, eve@example.org",
        "ana@example.org\r\nBcc: eve@example.org",
        "ana@example.org\n",
        "ana@example.org> NOTIFY=SUCCESS",
        "Ana <eve@example.org>",
        "eve%example.net@example.org",
        '"eve@example.net"@example.org',
        "=?utf-8?q?eve?=@example.org",
        "ana@exаmple.org",
        "",
    ):
        with pytest.raises(sayso.InvalidInput, match=r"arguments\.to"):
            desk.send(to=to)
    for subject in ("Hi\r\nBcc: eve@example.org", "Hi\n", "Hi\u2028there", "Hi\x85there", " "):
        with pytest.raises(sayso.InvalidInput, match=r"arguments\.subject"):
            desk.send(subject=subject)
    assert postbox.logins == []


def test_starttls_works_for_both(start, pem, dovecot, sent):
    with servers.smtp(pem, "starttls") as postbox:
        postbox.keep = lambda message: dovecot.file(message, "Sent")
        smtp = mail.Smtp("127.0.0.1", port=postbox.port, security="starttls", ca_file=pem, **LOGIN)
        record = replace(sent, port=dovecot.port, security="starttls")
        assert start(smtp, record).send().state == "succeeded"


@pytest.mark.parametrize(
    ("offered", "settings", "cause"),
    [
        ("tls", {"ca_file": None}, "certificate is not trusted"),
        ("tls", {"host": "localhost"}, "certificate is not trusted"),
        ("starttls", {"security": "starttls", "ca_file": None}, "certificate is not trusted"),
        ("plain", {"security": "starttls"}, "does not offer STARTTLS"),
        ("plain", {}, "TLS could not be set up"),
    ],
)
def test_nothing_goes_out_without_verified_tls(start, pem, offered, settings, cause):
    with servers.smtp(pem, offered) as postbox:
        smtp = mail.Smtp("127.0.0.1", port=postbox.port, ca_file=pem, **LOGIN)
        done = start(replace(smtp, **settings)).send()
    assert (done.state, postbox.logins, postbox.accepted) == ("failed", [], [])
    assert cause in done.summary


def test_a_wrong_password_is_not_sent_and_not_shown(start, postbox, caplog):
    caplog.set_level(logging.DEBUG, "sayso")
    smtp = replace(postbox.smtp, password="Very Wrong")
    desk = start(smtp)
    done = desk.send()
    assert (desk.outcomes(done), "refused the login" in done.summary) == (["not_sent"], True)
    assert "Very" not in desk.review(done).model_dump_json() + caplog.text + repr(smtp)


def test_a_dead_server_means_not_sent(start, sent):
    desk = start(plain(free_port()), sent)
    done = desk.send()
    assert (done.state, desk.outcomes(done)) == ("failed", ["not_sent"])


def test_a_refusal_of_the_message_is_final(start, filing, sent):
    desk, filing.after_data = start(filing.smtp, sent), "554 Looks like spam"
    done = desk.send()
    assert (done.state, desk.outcomes(done), filing.accepted) == ("failed", ["declined"], [])
    assert "554 Looks like spam" in done.summary


@pytest.mark.parametrize("reply", [None, "451 Try later", "500 Error"])
def test_trouble_after_data_is_settled_by_a_late_record(start, postbox, sent, dovecot, reply):
    desk, postbox.after_data = start(postbox.smtp, sent), reply
    done = desk.send()
    assert (done.state, desk.outcomes(done)) == ("unknown", ["lost"])
    in_time(desk, done, lambda now: "may yet turn up" in now.summary)
    dovecot.file(postbox.accepted[0].content, "Sent")
    in_time(desk, done, lambda now: now.state == "succeeded")
    assert len(postbox.accepted) == 1


def flood(write, line=b"250-More\r\n"):
    while True:
        write(line * 10_000)


def drip(write):
    while True:
        write(b"2")
        time.sleep(0.05)


def smtp_server(stage, spoiled):
    """Answers properly up to a stage. `spoiled` is bytes to send there, or a function."""
    replies = {"greeting": 220, "EHLO": 250, "MAIL": 250, "RCPT": 250, "DATA": 354, "end": 250}

    def converse(reader, write):
        for name, code in replies.items():
            if name == stage:
                return spoiled(write) if callable(spoiled) else write(spoiled)
            write(b"%d OK\r\n" % code)
            while reader.readline() not in (b".\r\n", b"") and name == "DATA":
                pass
        raise AssertionError(stage)

    return scripted(converse)


@pytest.mark.parametrize(
    ("stage", "spoiled", "outcome"),
    [
        ("greeting", b"554 Go away\r\n", "declined"),
        ("greeting", b"HTTP/1.1 400 Bad Request\r\n", "not_sent"),
        ("EHLO", flood, "not_sent"),
        ("MAIL", b"451 Too many messages\r\n", "declined"),
        ("RCPT", b"551 Try <eve@example.net>\r\n", "declined"),
        ("RCPT", b"", "not_sent"),
        ("DATA", b"554 No\r\n", "declined"),
        ("DATA", b"250 OK\r\n", "not_sent"),
        ("end", b"250 OK\r\n", "acknowledged"),
        ("end", b"", "lost"),
        ("end", b"what?\r\n", "lost"),
        ("end", b"550 " + b"x" * 10_000 + b"\r\n", "lost"),
        ("end", b"250-More\r\n" * 50_000 + b"250 OK\r\n", "lost"),
        pytest.param("RCPT", drip, "not_sent", marks=SLOW),
        pytest.param("end", drip, "lost", marks=SLOW),
    ],
    ids=lambda value: repr(value[:12]) if isinstance(value, bytes) else None,
)
def test_each_way_that_smtp_can_end_is_told_apart(start, monkeypatch, stage, spoiled, outcome):
    monkeypatch.setattr("sayso.connectors.mail.servers.AFTER_THE_MESSAGE_SECONDS", 0)
    with smtp_server(stage, spoiled) as port:
        desk = start(plain(port), timeout="5s" if spoiled is drip else "60s")
        done = desk.send()
    states = {"acknowledged": "unverified", "lost": "unknown"}
    assert (done.state, desk.outcomes(done)) == (states.get(outcome, "failed"), [outcome])


def imap_server(search, fetch=b"", login=b"TAG OK Done\r\n"):
    def converse(reader, write):
        write(b"* OK Ready\r\n")
        for line in reader:
            tag, *words = line.split()
            reply = b"TAG OK Done\r\n"
            if words[0] == b"CAPABILITY":
                reply = b"* CAPABILITY IMAP4rev1\r\n" + reply
            elif words[0] == b"UID":
                reply = search if words[1] == b"SEARCH" else fetch
            elif words[0] == b"AUTHENTICATE":
                reply = login
            if reply is None:
                return
            reply(write) if callable(reply) else write(reply.replace(b"TAG", tag))

    return scripted(converse)


ONE = b"* SEARCH 1\r\nTAG OK Done\r\n"


@pytest.mark.parametrize(
    ("replies", "verdict"),
    [
        pytest.param([b"* SEARCH\r\nTAG OK Done\r\n"], "absent", id="a proper answer"),
        pytest.param([b"TAG OK Done\r\n"], "unreadable", id="no answer in an OK"),
        pytest.param([b"* SEARCH\r\nTAG NO [LIMIT] Later\r\n"], "unreadable", id="rate limit"),
        pytest.param([b"* SEARCH\r\n* BYE\r\nTAG OK Done\r\n"], "unreadable", id="goodbye"),
        pytest.param([b"* SEARCH 1:*\r\nTAG OK Done\r\n"], "unreadable", id="not a number"),
        pytest.param([b"<html>\r\n"], "unreadable", id="malformed"),
        pytest.param([ONE, b"TAG OK Done\r\n"], "unreadable", id="gone meanwhile"),
        pytest.param(
            [ONE, lambda write: (write(b"* 1 FETCH (BODY[] {999999999}\r\n"), flood(write))],
            "unreadable",
            id="huge",
        ),
        pytest.param([drip], "unreadable", id="slow", marks=SLOW),
    ],
)
def test_a_bad_imap_reply_is_not_absence(start, replies, verdict):
    with imap_server(*replies) as port, smtp_server("RCPT", b"550 No\r\n") as smtp_port:
        record = mail.Imap("127.0.0.1", port=port, security="plain", **LOGIN)
        desk = start(plain(smtp_port), record, timeout="3s" if replies == [drip] else "60s")
        done = desk.send()
    assert desk.review(done).observations[0].verdict == verdict
    assert done.state == ("failed" if verdict == "absent" else "unknown")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"folder": "Nowhere"}, "folder Nowhere cannot be opened"),
        ({"password": "Very Wrong"}, "IMAP login failed"),
        ({"ca_file": None}, "no secure connection"),
    ],
)
def test_a_record_that_cannot_be_read_leaves_it_unknown(start, filing, sent, settings, cause):
    done = start(filing.smtp, replace(sent, **settings)).send()
    assert (done.state, cause in done.summary) == ("unknown", True)


@pytest.mark.parametrize(
    ("login", "cause"),
    [
        (b"TAG NO [AUTHENTICATIONFAILED] Wrong\r\n", "the IMAP login failed"),
        (None, "the IMAP server hung up"),
        (b"* BYE Shutting down\r\nTAG NO Bye\r\n", "the IMAP server hung up"),
        (b"TAG NO [UNAVAILABLE] No directory\r\n", "cannot check a login just now"),
        (b"TAG OK Done\r\n", "the IMAP server hung up"),  # at the search
    ],
)
def test_only_a_login_that_imap_refuses_is_called_a_failed_one(login, cause):
    with imap_server(None, login=login) as port:
        record = mail.Imap("127.0.0.1", port=port, security="plain", **LOGIN)
        with pytest.raises((sayso.Declined, sayso.NotSent), match=cause):
            mail.servers.search(record, "<op@example.com>", 60)


def test_an_imap_server_without_starttls_is_named_as_that():
    with imap_server(None) as port, pytest.raises(sayso.NotSent, match="does not offer STARTTLS"):
        mail.servers.search(mail.Imap("127.0.0.1", port=port, security="starttls", **LOGIN), "", 60)


@pytest.mark.parametrize("by_token", [False, True])
def test_an_smtp_server_that_cannot_check_a_login_has_not_refused_it(issuer, by_token):
    def converse(reader, write):
        write(b"220 Ready\r\n")
        for line in reader:
            offer = b"250-Hello\r\n250 AUTH PLAIN XOAUTH2\r\n"
            write(offer if line.lower().startswith(b"ehlo") else b"454 Try later\r\n")

    login = issuer.login if by_token else LOGIN
    with scripted(converse) as port, pytest.raises(sayso.NotSent, match="cannot check a login"):
        mail.servers.submit(plain(port, **login), "a@example.com", "b@example.com", b"Hi\r\n", 60)
    assert len(issuer.issued) == by_token


def declare(sender="a@example.com", smtp=None, sent=None, **options):
    desk = sayso.Toolset("desk", owner="service")
    mail.messages(desk, sender=sender, smtp=smtp or plain(1), sent=sent, **options)
    return declarations([desk])["send_email"]


@pytest.mark.parametrize(
    ("mistake", "problem"),
    [
        (lambda: mail.Smtp("127.0.0.1:465"), "host"),
        (lambda: mail.Smtp("127.0.0.1", port="465"), "port"),
        (lambda: mail.Smtp("127.0.0.1", security="ssl"), "security"),
        (lambda: mail.Smtp("127.0.0.1", user=USER), "both user and password"),
        (lambda: mail.Smtp("127.0.0.1", ca_file=__file__), "ca_file"),
        (lambda: mail.Imap("127.0.0.1"), "user"),
        (lambda: declare("a@example.com, b@example.com"), "sender"),
        (lambda: declare("A\nBcc: b@example.com <a@example.com>"), "sender"),
    ],
)
def test_bad_settings_are_named(mistake, problem):
    with pytest.raises(sayso.ConfigError, match=problem):
        mistake()


def test_two_senders_pass_the_check_and_mark_their_recipient():
    desk, names = sayso.Toolset("desk", owner="service"), ("first", "second")
    record = mail.Imap("127.0.0.1", security="plain", **LOGIN)
    for name in names:
        mail.messages(desk, name=name, sender="a@example.com", smtp=plain(1), sent=record)
    project = load({"tools": {name: {"callers": ["support"]} for name in names}}, [desk])
    marks = project.tools["first"].marks
    assert (list(project.policy.findings), marks.authority["to"], marks.outside) == (
        [],
        "recipient",
        True,
    )


def test_the_build_covers_the_declaration_and_no_address_or_secret():
    record = mail.Imap("127.0.0.1", security="plain", **LOGIN)
    elsewhere = replace(record, host="localhost", password="other", folder="Archive")
    here = declare(sent=record).build
    assert here == declare("b@example.net", plain(2, **LOGIN), elsewhere).build
    assert len({here, declare().build, declare(sent=record, confirms=["to"]).build}) == 3


@SLOW
class TestKit(ConnectorKit):
    @pytest.fixture(params=["observable", "blind"])
    def subject(self, request, filing, sent):
        desk, numbers = sayso.Toolset("desk", owner="service"), iter(range(100))
        record = sent if request.param == "observable" else None

        def letter():
            number = next(numbers)
            return {"to": f"{number}@example.org", "subject": f"No. {number}", "body": str(number)}

        def spam():
            filing.after_data = "554 Looks like spam"
            return letter()

        return Subject(
            tool=mail.messages(desk, sender="a@example.com", smtp=filing.smtp, sent=record),
            arguments=letter,
            count=lambda call: sum(each.rcpt_tos == [call["to"]] for each in filing.accepted),
            declined=spam,
        )


@pytest.fixture
def issuer(postbox, pem):
    def introspect(seen):
        (token,) = parse_qs(seen.body.decode())["token"]
        return reply(200, {"active": token in issuer.valid, "username": USER})

    with Issuer() as issuer:
        issuer.routes["POST /introspect"], postbox.tokens = introspect, issuer.valid
        oauth = mail.OAuth(f"{issuer.url}/token", client_id=CLIENT, client_secret=SECRET)
        issuer.login = {"user": USER, "oauth": oauth, "ca_file": pem}
        issuer.smtp = mail.Smtp("127.0.0.1", port=postbox.port, **issuer.login)
        yield issuer


@SLOW
def test_servers_that_take_only_oauth_send_and_show_the_mail(start, issuer, postbox, pem):
    def keep(message):
        dovecot.file(message, "Sent")
        issuer.valid.clear()  # so that each login is first refused, and needs a new token

    with servers.dovecot(pem, f"{issuer.url}/introspect") as dovecot:
        postbox.keep = keep
        desk = start(issuer.smtp, mail.Imap("127.0.0.1", port=dovecot.tls_port, **issuer.login))
        assert desk.send().state == "succeeded"
        issuer.valid.clear()
        assert desk.send(subject="Another").state == "succeeded"
    assert (len(postbox.accepted), len(issuer.issued)) == (2, 4)


@pytest.mark.parametrize("said", ["no OAuth token", "refused the login"])
def test_without_a_token_that_the_server_takes_no_mail_is_sent(start, issuer, postbox, said):
    postbox.tokens = set()
    if said == "no OAuth token":
        issuer.routes["POST /token"] = reply(500)
    done = start(issuer.smtp).send()
    assert (done.state, said in done.summary, postbox.accepted) == ("failed", True, [])
    assert SECRET not in repr(issuer.smtp)


def test_a_server_that_answers_long_after_the_message_is_heard_out(postbox):
    postbox.delay_seconds = 2.5
    mail.servers.submit(postbox.smtp, "a@example.com", "b@example.com", b"Hello\r\n", 2)
    assert len(postbox.accepted) == 1


@SLOW
def test_a_server_that_outlasts_the_timeout_gets_the_mail_once(start, filing, sent):
    filing.delay_seconds = 4
    done = start(filing.smtp, sent, timeout="3s").send()
    assert (done.state, len(filing.accepted)) == ("succeeded", 1)
