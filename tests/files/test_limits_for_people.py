"""The limits of pages and messages, at the stated figure and just past it."""

import email
import email.policy
import json
from types import SimpleNamespace

import pytest

import sayso
from sayso.audit import audit_sql
from sayso.identity.sign_in import throttle
from sayso.lab import ladder
from sayso.notify import mail, webhooks
from sayso.notify.letters import Letter
from sayso.notify.slack import blocks
from sayso.presentation.sheet import Sheet
from sayso.queries import searching, stopped, walks
from sayso.queries.oversight import review_health
from sayso.server.oversight import spreadsheet
from tests.files.page import at_and_past, most
from tests.support import slack
from tests.support.accounts import house_of, join, whoami
from tests.support.bank import code_of
from tests.support.gates import served
from tests.support.inbox import hidden
from tests.support.oversight import linked, older, words
from tests.support.pages import Visitor


@pytest.fixture
def ivy(rig):
    """Signed in. She reviews payments, and investigates."""
    gate = rig.start()
    gate.enrol("ivy", "person", roles=["finance", "investigator"])
    with served(gate.app) as url, Visitor(gate, url, "ivy") as visitor:
        yield visitor


@pytest.mark.parametrize("of_an_address", [0, 1], ids=["name", "address"])
def test_failed_sign_ins(rig, of_an_address):
    gate = rig.start()

    def attempt(number):
        name = ("default", f"name{number * of_an_address}")
        gate._block(lambda engine: throttle.count(engine, "127.0.0.1", name))

    for number in range(most("Failed sign-ins", of_an_address)):
        attempt(number)
    assert code_of(throttle.Throttled, attempt, -1) == "throttled"
    rig.pass_time(most("Failed sign-ins", 2) - 60)  # the real clock runs too
    assert code_of(throttle.Throttled, attempt, -1) == "throttled"
    rig.pass_time(60)
    attempt(-1)


def test_an_invitations_life(database):
    with house_of(database) as house:
        codes, ann, bob = map(house.invite, ("ann", "bob")), house.visitor(), house.visitor()
        anns, bobs = codes
        house.pass_time(most("An invitation's life") - 60)  # the real clock runs too
        join(ann, anns)
        house.pass_time(60)
        join(bob, bobs)
        assert (whoami(ann), whoami(bob)) == ("ann", None)


def test_operations_reviewed_together(rig, ivy):
    count = most("Operations reviewed together")
    *ids, last = [rig.pay(150 + number).id for number in range(count + 1)]
    form = hidden(ivy.page("/batch", id=[*ids, last]), "batch")
    assert (form["id"], form["next"]) == (ids, [last])
    refused = ivy.submit("/batch", id=[*ids, last])
    assert (refused.status_code, f"At most {count}" in refused.text) == (422, True)


def test_a_search(ivy):
    size = most("A search")
    for path, field in (("", "q"), ("/refused", "words"), ("/audit", "words")):
        at, past = (ivy.page(path, **{field: "a" * each}) for each in (size, size + 1))
        assert (at.status_code, past.status_code) == (200, 422)
        assert f"{size} characters at most" in past.text


def test_operations_that_a_page_looks_through(rig, ivy, monkeypatch):
    monkeypatch.setattr(stopped, "_MOST_OPERATIONS", 4)

    def rejected(amount, comment="Another"):
        op = rig.pay(amount)
        return rig["fay"].reject(op.id, op.digest, comment=comment).id

    sought, *_ = rejected(150, "Needle"), rejected(151), rejected(152), rejected(153)
    assert linked(ivy.page("/refused", words="needle")) == [sought]
    rejected(154)
    first = ivy.page("/refused", words="needle")
    assert (linked(first), linked(ivy.get(older(first)))) == ([], [sought])


def test_entries_that_a_page_looks_through(rig, ivy, monkeypatch):
    monkeypatch.setattr(searching, "_IDS_PER_READ", 2)
    monkeypatch.setattr(walks, "MOST_UNITS", 4)

    def record(*notes):
        for note in notes:
            rig.gates[0]._block(
                lambda it, note=note: it.store.write(
                    lambda tx: audit_sql.record(tx, it.home, "ann", "noted", note=note)
                )
            )

    record("needle-found", "a", "b", "c")
    assert "needle-found" in ivy.page("/audit", words="needle").text
    record("d")
    first = ivy.page("/audit", words="needle")
    assert "needle-found" not in first.text
    assert "needle-found" in ivy.get(older(first)).text


def test_operations_counted_in_review_health(rig, ivy, monkeypatch):
    monkeypatch.setattr(review_health, "_BATCH", 2)
    monkeypatch.setattr(review_health, "_MOST_OPERATIONS", 4)
    pages = {}
    for count in range(1, 6):
        rig.pay(150 + count)
        pages[count] = words(ivy.page("/health"))
    assert all(f"Interruptions {min(count, 4)} " in page for count, page in pages.items())
    assert ["These figures start at" in pages[count] for count in (3, 5)] == [False, True]


def test_a_cell():
    whole = "a" * most("A cell of a CSV export")
    assert spreadsheet.cell(whole) == whole
    assert spreadsheet.cell(whole + "b") == f"{whole} (cut short)"


def test_a_ticket():
    ticket = "a" * most("A ticket in the lab")
    assert ladder.checked(ticket, "code") == (ticket, "code")
    with pytest.raises(sayso.InvalidInput, match="and may have"):
        ladder.checked(ticket + "a", "code")


@pytest.fixture
def letter(rig):
    """Makes the letter about a waiting payment that has these further arguments."""
    rig.start()
    op = rig.pay(150)
    review = rig["fay"].review(op.id)
    message = SimpleNamespace(
        id="m", operation_id=op.id, state="pending", stage="first", created_at=0
    )
    to = SimpleNamespace(is_person=True, address="fay@example.com")

    def letter(**more):
        changed = review.operation.model_copy(update={"arguments": op.arguments | more})
        seen = review.model_copy(update={"operation": changed})
        return Letter(message, to, Sheet(seen), True, False, "https://sayso.example.com/a", "")

    return letter


def of_size(letter, size):
    """A letter whose labels and values have this many characters together."""
    lines = letter(memo="z" * 200).lines(10**6)
    others = sum(len(line.label + line.text + (line.warning or "")) for line in lines) - 200
    return letter(memo=(memo := "z" * (size - others))), memo


@at_and_past
def test_a_proposal_in_a_mail_or_a_webhook(letter, past):
    sent, memo = of_size(letter, most("A proposal in a mail or a webhook") + past)
    composed = mail.Mail._compose(SimpleNamespace(_sender="sayso@example.com"), sent)
    mailed = email.message_from_bytes(composed, policy=email.policy.default).get_content()
    for text in (mailed, json.loads(webhooks._body(sent))["data"]["text"]):
        assert (sent.title in text, sent.link in text) == (True, True)
        assert (memo in text, "150.00" in text, "too long to show" in text) == (
            not past,
            not past,
            past,
        )


def check_in_slack(sent, last_value, past):
    message = {"blocks": blocks.of_letter(sent, takes_decisions=True)}
    shown = slack.words(message)
    assert (last_value in shown, "too long to show" in shown) == (not past, past)
    assert len(slack.buttons(message)) == (0 if past else 2)


@at_and_past
def test_a_proposals_characters_in_slack(letter, past):
    check_in_slack(*of_size(letter, most("A proposal in Slack") + past), past)


@at_and_past
def test_a_proposals_lines_in_slack(letter, past):
    more = most("A proposal in Slack", 1) + past - len(letter().lines(10**6))
    sent = letter(**{f"a{number}": f"value{number}" for number in range(more)})
    check_in_slack(sent, f"value{more - 1}", past)
