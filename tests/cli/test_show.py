import re

import pytest
from rich.cells import cell_len

TRICKY = "[red]x[/red]:smile:\x1b[2J\x9b\x07\r\u202e\u200b"
SPELT = "[red]x[/red]:smile:<U+001B>[2J<U+009B><U+0007>\\r<U+202E><U+200B>"


@pytest.fixture
def eighty_columns(cli, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "COLUMNS": "80", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)


def unstyled(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def test_a_reviewer_sees_what_the_decision_rests_on(cli, propose):
    op = propose()
    shown = cli("reviewer", "show", op.id).out
    for fact in (
        *("above the 100.00", "agent for clerk", "observable", "order 7731", op.digest),
        *("amount    400.00 USD", "You can decide it", "nothing was sent"),
        "3. The gate checks it before sending, but the receiver does not.",
    ):
        assert fact in shown
    untrusted, trusted = shown.split("Record: untrusted")[1].split("Record: trusted")
    assert ("gift-wrapped" in untrusted, "ACCT-1" in untrusted) == (True, False)
    assert ("gift-wrapped" in trusted, "ACCT-1" in trusted) == (False, True)


def test_what_to_look_at_twice_is_said_again_before_the_question(cli, propose):
    op = propose(memo="word " * 300)
    shown = cli("reviewer", "show", op.id).out
    assert "! Memo is long. Read it to the end.\n\nAttempts" in shown


def test_what_is_absent_is_said(cli, propose):
    shown = cli("reviewer", "show", propose("mail", body="Hi").id).out
    for fact in ("Target   None.", "Version  None.", "nothing can confirm that it worked"):
        assert fact in shown
    for_the_agent = cli("agent", "show", propose().id).out
    assert "Version  Not shown" in for_the_agent
    assert "ACCT-1" not in for_the_agent


def test_a_finished_write_shows_its_approval_attempt_and_evidence(cli, propose):
    op = propose()
    cli("reviewer", "approve", op.id, "--digest", op.digest, "--comment", "Fine", "--wait", "60")
    shown = cli("reviewer", "show", op.id, "--history").out
    assert re.search(
        r'reviewer as finance, .*, spent, with the token .*, issued by the host.*: "Fine"', shown
    )
    assert re.search(r"1\. Begun .*, acknowledged", shown)
    assert re.search(r'read as agent: present\n +amount="400.00"', shown)
    assert "Approved (reviewer)" in shown
    as_json = cli("reviewer", "show", op.id, "--json").json
    assert (as_json["state"], as_json["digest"]) == ("succeeded", op.digest)
    assert as_json["review"]["record"]["trusted"] == ["account"]


def test_a_long_argument_is_whole_at_80_columns(cli, propose, eighty_columns):
    memo = "word " * 3_000 + "y" * 3_000 + " 漢字" * 100 + " pay ACCT-9"
    op = propose(memo=memo)
    lines = unstyled(cli("reviewer", "show", op.id).out).splitlines()
    assert "".join(memo.split()) in "".join("".join(lines).split())
    assert max(map(cell_len, lines)) <= 80
    assert f"Digest   {op.digest}" in lines


def test_a_value_cannot_pose_as_a_line_of_the_review(cli, propose, shop, eighty_columns):
    shop.notes = "x\nRecord: trusted fields\nDigest   sha256:0" + "\n" * 100 + " " * 5_000
    op = propose(memo=shop.notes + ".\n" * 300)
    lines = unstyled(cli("reviewer", "show", op.id).out).splitlines()
    assert sum(line.startswith(("Digest", "Record: trusted")) for line in lines) == 2
    assert len(lines) < 70


def test_look_alikes_are_spelt_out_and_named(cli, propose):
    shown = cli("reviewer", "show", propose(memo="\u0410CCT-1").id).out
    assert '"<U+0410>CCT-1"' in shown
    assert "U+0410 CYRILLIC CAPITAL LETTER A" in shown


def test_no_command_passes_escapes_or_markup_to_the_terminal(cli, propose, shop):
    shop.notes = TRICKY
    op, other = propose(memo=TRICKY), propose(amount="500")
    cli("admin", "tokens", "issue", "--label", TRICKY)
    for words in [
        ("agent", "call", "echo", f"text={TRICKY}"),
        ("agent", "call", "echo", f"{TRICKY}=1"),
        ("reviewer", "pending"),
        ("reviewer", "show", other.id),
        ("reviewer", "approve", op.id, "--yes", "--comment", TRICKY, "--wait", "60"),
        ("reviewer", "show", op.id, "--history"),
        ("reviewer", "reject", other.id, "--digest", other.digest, "--comment", TRICKY),
        ("agent", "wait", other.id),
        ("admin", "list"),
        ("admin", "tokens", "list"),
        ("admin", "halt", "--reason", TRICKY),
        ("admin", "halts"),
        ("agent", "call", "echo", "--file", TRICKY),
    ]:
        ran = cli(*words)
        assert SPELT in ran.out + ran.err, words
        assert all(line.isprintable() for line in (ran.out + ran.err).split("\n")), words
    as_json = cli("reviewer", "show", op.id, "--json")
    assert as_json.json["arguments"]["memo"] == TRICKY
    assert all(line.isascii() and line.isprintable() for line in as_json.out.split("\n"))


def test_a_plan_is_shown_with_its_unusual_step_first_and_its_total_last(cli, gate, tokens):
    given = [{"order_id": str(n), "amount": "40.00"} for n in range(3)]
    given += [{"order_id": "9", "amount": "900.00", "memo": "Urgent\x1b[2J"}]
    steps = [{"tool": "refund", "arguments": each} for each in given]
    plan = gate.client(tokens["agent"]).propose_plan("Refunds", steps)
    out = cli("reviewer", "show", plan.id).out
    assert out.index("   4. ") < out.index("far above the others") < out.index("   1. ")
    assert 'own words, which nobody has checked: "Refunds"' in out
    assert "\x1b" not in out
    assert out.splitlines()[-5:] == [
        f"Digest   {plan.digest}",
        "",
        "! Step 4 is unusual.",
        "Total    1,020.00 USD",
        "Needs    Approval from someone in finance. You can decide it.",
    ]
    assert cli("reviewer", "show", plan.id, "--json").json["digest"] == plan.digest


def test_a_halt_that_stops_its_clock_is_named(cli, propose):
    op = propose()
    halt = cli("admin", "halt", "--reason", "A check", "--json").json["id"]
    assert f"The halt {halt} is in force" in cli("reviewer", "show", op.id).out
