"""The page and the command show the same figures, and an agent's words stay text."""

import json

import pytest

import sayso
from sayso.cli.main import run
from sayso.node import rules_sql
from tests.observing.test_predictions import refund
from tests.support.inbox import words
from tests.support.oversight import visit

LURE = "<b>\x1b[2J"


@pytest.fixture
def observed(shop):
    for call in (refund("40.00"), refund("40.00"), refund("450.00", "5002"), refund("1", "9001")):
        shop["agent"].observe("issue_refund", call)
    with pytest.raises(sayso.InvalidInput):
        shop["agent"].observe("issue_refund", {LURE: 1})
    return shop


def test_the_page_has_the_counts_the_causes_and_the_plot(observed):
    page = visit(observed, "admin").page("/observed")
    for said in ("1 to review each day", "Caught as a repeat: 1", "450.00 USD is above", "out 1"):
        assert said in words(page)
    assert "Above 50.00 USD" in page.text.partition("<svg")[2]
    assert "<b>" not in page.text


def test_the_command_has_them_too(observed, monkeypatch, capsys):
    monkeypatch.setenv("SAYSO_URL", observed.url)
    monkeypatch.setenv("SAYSO_TOKEN", observed.tokens["admin"])
    assert run(["observed", "--json"]) == 0
    would = json.loads(capsys.readouterr().out)["would"]
    assert would == {"run": 1, "wait": 1, "refuse": 1, "replay": 1}
    assert run(["observed"]) == 0
    said = capsys.readouterr().out
    assert "Reviews per day: 1." in said
    assert "####" in said
    assert "\x1b" not in said


def test_staff_read_a_plain_cause_and_engineers_the_error(observed, monkeypatch, capsys):
    with pytest.raises(sayso.InvalidInput):
        observed["agent"].observe("wire_money", {})
    page = words(visit(observed, "admin").page("/observed"))
    assert "has not been told about this action" in page
    assert "details did not fit the action" in page
    assert "no tool is named" not in page
    monkeypatch.setenv("SAYSO_URL", observed.url)
    monkeypatch.setenv("SAYSO_TOKEN", observed.tokens["admin"])
    assert run(["observed"]) == 0
    assert "no tool is named 'wire_money'" in capsys.readouterr().out


def test_both_say_what_they_leave_out_after_a_change_of_rules(observed, monkeypatch, capsys):
    monkeypatch.setattr(rules_sql, "changed_at", lambda tx: tx.now)
    admin = visit(observed, "admin")
    assert "0 calls. That leaves out 5 from before" in words(admin.page("/observed"))
    assert "5 calls, from" in words(admin.page("/observed?days=7"))
    monkeypatch.setenv("SAYSO_URL", observed.url)
    monkeypatch.setenv("SAYSO_TOKEN", observed.tokens["admin"])
    assert run(["observed"]) == 0
    assert "leaves out 5" in capsys.readouterr().out
