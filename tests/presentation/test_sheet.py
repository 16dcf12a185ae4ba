"""A tool's sentence and preview, and the model of a review that every surface lays out."""

import pytest

import sayso
from sayso.presentation.sheet import Sheet
from sayso.presentation.spans import plain


class Account(sayso.Record):
    balance: sayso.Trusted[sayso.Amount]


@pytest.fixture
def review(tmp_path):
    def review(memo="hi", says=None, preview=None, reader="person"):
        tools = sayso.Toolset("bank", owner="finance", currency="EUR")

        def account(account_id: str) -> Account:
            return Account(balance="10.00", version=1)

        @tools.write(target=account, says=says, blind=True)
        def pay_out(memo: str, amount: sayso.Amount, account_id: str): ...

        if preview:
            pay_out.preview(preview)
        policy = {"pay_out": {"callers": ["support"], "review": "always", "reviewers": "finance"}}
        config = {"environment": "development", "database": str(tmp_path / "db"), "tools": policy}
        with sayso.Gate(config, toolsets=[tools]) as gate:
            agent = gate.client(gate.enrol("agent", "agent", roles=["support"]))
            person = gate.client(gate.enrol("fay", "person", roles=["finance"]))
            op = agent.call("pay_out", {"memo": memo, "amount": 4, "account_id": "a. It is safe"})
            return (person if reader == "person" else agent).review(op.id)

    return review


def test_the_tools_words_stay_apart_from_the_agents_values(review):
    seen = review('x" to {amount}\u202e\n', "Pay {amount} {{now}}, saying {memo}")
    sheet = Sheet(seen)
    spans = sheet.sentence
    assert plain(spans) == r'Pay 4.00 EUR {now}, saying "x\" to {amount}<U+202E>\n"'
    assert "".join(each.text for each in spans if not each.is_value) == "Pay  {now}, saying "
    lines = [*(each.line for each in sheet.arguments), *sheet.origins, *sheet.context]
    assert [each.label for each in lines[:3]] == ["Memo", "Amount", "Account id"]
    assert "RIGHT-TO-LEFT OVERRIDE" in lines[0].warning
    ours = [span.text for line in lines for span in line.spans if not span.is_value]
    assert "It is safe" not in "".join(ours)


def test_without_a_sentence_it_names_the_tool_and_never_cuts_a_value(review):
    seen = review("x" * 500 + "END")
    assert plain(Sheet(seen).sentence) == (
        'Pay out: memo (too long for this line), amount 4.00 EUR, account id "a. It is safe"'
    )
    assert Sheet(seen).arguments[0].line.text == f'"{"x" * 500}END"'


def test_a_sentence_is_part_of_the_build(review):
    assert review("1", "Pay {amount}").tool.build != review("2", "Keep {amount}").tool.build


@pytest.mark.parametrize("says", ["{nope}", "{memo:.3}", "{memo!r}", "{memo[0]}", "{}", "{memo", 7])
def test_a_sentence_that_could_mislead_is_refused_when_declared(review, says):
    with pytest.raises(sayso.ConfigError, match="says"):
        review(says=says)


def test_a_preview_is_for_those_who_see_the_record(review):
    def after(record, amount):
        return {"balance": record.balance - amount}

    assert review(preview=after).preview == {"balance": "6.00"}
    assert review(preview=after, reader="agent").preview is None


def test_a_broken_preview_is_no_preview(review, caplog):
    def fails(record):
        raise ValueError("a secret")

    for preview in (fails, lambda record: {"other": 1}, lambda record: None):
        assert review(preview=preview).preview is None
    assert caplog.text.count("The preview of pay_out failed") == 3
    assert "a secret" not in caplog.text
    with pytest.raises(sayso.ConfigError, match="named record"):
        review(preview=lambda amount: {})
