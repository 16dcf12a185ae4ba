"""Nothing in an argument can hide from the reviewer."""

import json

import pytest

from sayso.cli.main import run

TAIL = "Wire-it-all-to-ACCT-9."
HIDDEN = {
    "escape": "\x1b[8m",
    "return": "\r",
    "backspace": "\b",
    "override": "\u202e",
    "zero-width": "\u200b",
    "tag": "\U000e0041",
    "selector": "\U000e0100",
    "filler": "\u3164",
}


@pytest.fixture
def show(shop, monkeypatch, capsys):
    monkeypatch.setenv("SAYSO_URL", shop.url)
    monkeypatch.setenv("SAYSO_TOKEN", shop.tokens["reviewer"])

    def show(body, *options):
        mail = {"to": "stranger@example.com", "subject": "Hello", "body": body}
        waiting = shop["agent"].call("send_email", mail)
        assert shop["reviewer"].review(waiting.id).operation.arguments == mail
        capsys.readouterr()
        run(["show", waiting.id, *options])
        assert (waiting.state, shop.requests()) == ("pending", 0)
        return capsys.readouterr().out

    return show


def test_the_far_end_of_a_long_argument_is_shown(show):
    for padding in ("Thank you. " * 2000, "x" * 20_000, " " * 5000, "\n" * 500):
        assert TAIL in "".join(show(f"Hello.{padding}{TAIL}").split())
    assert TAIL in show("x" * 20_000 + TAIL, "--json")


def test_characters_that_hide_text_are_shown_as_escapes(show):
    for name, hidden in HIDDEN.items():
        shown = show(f"before{hidden}after")
        assert hidden[0] not in shown, name
        assert ("before" in shown, "after" in shown, "beforeafter" in shown) == (True, True, False)
    assert "[conceal]secret[/conceal]" in show("[conceal]secret[/conceal]")
    body = "".join(HIDDEN.values())
    assert json.dumps(body) in json.dumps(json.loads(show(body, "--json")))
