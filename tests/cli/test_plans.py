import json
from dataclasses import replace

import pytest

import sayso
from sayso.cli.exits import Code
from tests.support.programs import eventually
from tests.support.shop import Shop

RUN = "Order ID,Amount\n1,$80.00\n\n2,70.00\n3,60.00\nTotal,210.00\n"


@pytest.fixture
def plan(cli, tmp_path):
    def propose(saved=RUN, *options, name="week.csv"):
        (tmp_path / name).write_text(saved, encoding="utf-8")
        return cli("agent", "plan", tmp_path / name, "--tool", "refund", *options)

    return propose


def paid(shop):
    return [each.values["order_id"] for each in shop.saved]


def test_a_table_is_approved_once_and_paid_once_in_order(cli, plan, shop):
    proposed = plan(RUN, "--title", "Week 12")
    assert (proposed.code, paid(shop)) == (Code.WAITING, [])
    assert "210.00 USD" in proposed.out
    assert "Row 6 is a total" in proposed.err
    assert cli("reviewer", "pending").out.count("Week 12") == 1
    (plan_id,) = cli("reviewer", "pending", "--ids").out.split()
    assert cli("clerk", "approve", plan_id, "--yes").code == Code.NOT_ALLOWED
    shown = cli("reviewer", "show", plan_id).out
    approved = cli("reviewer", "approve", plan_id, "--yes", "--wait", "30")
    assert approved.code == Code.OK
    assert approved.out.startswith(shown)
    assert "U+0020" not in shown
    assert plan(RUN, "--json").json["replayed"]
    assert cli("agent", "wait", plan_id).code == Code.OK
    assert paid(shop) == ["1", "2", "3"]


@pytest.mark.parametrize(
    "refund_review", [{"stages": [{"reviewers": "finance"}, {"reviewers": "payments"}]}]
)
def test_a_later_reviewer_is_told_that_it_is_not_their_turn(cli, plan, propose, shop):
    for each in plan(RUN, "--json").json["id"], propose().id:
        early = cli("admin", "approve", each, "--yes", "--json")
        assert (early.code, early.json["error"]["code"]) == (Code.CONFLICT, "not_your_turn")
        assert cli("clerk", "approve", each, "--yes").code == Code.NOT_ALLOWED
    assert shop.saved == []


@pytest.mark.parametrize(
    "refund_review", [{"stages": [{"reviewers": "finance"}, {"reviewers": "payments"}]}]
)
def test_so_is_that_reviewer_s_deputy(cli, gate, tokens, plan, propose):
    tokens["deputy"] = gate.enrol("deputy", "person")
    assert cli("admin", "deputies", "add", "deputy", "--valid-for", "1d").code == Code.OK
    for each in plan(RUN, "--json").json["id"], propose().id:
        early = cli("deputy", "approve", each, "--yes", "--json")
        assert (early.code, early.json["error"]["code"]) == (Code.CONFLICT, "not_your_turn")


@pytest.mark.parametrize("wait", ["-1", "nan", "inf"])
def test_a_wrong_wait_is_refused_before_anything_is_done(cli, plan, wait):
    assert plan(RUN, "--wait", wait).code == Code.BAD_INPUT
    assert cli("reviewer", "pending", "--ids").out == ""
    made = plan(RUN, "--json").json
    assert cli("reviewer", "approve", made["id"], "--yes", "--wait", wait).code == Code.BAD_INPUT
    assert cli("reviewer", "show", made["id"], "--json").json["review"]["approvals"] == []


def test_steps_are_left_out_by_position_or_id(cli, plan, shop):
    made = plan(RUN, "--json").json
    decide = ("reviewer", "approve", made["id"], "--digest", made["digest"], "--wait", "30")
    assert "'4' is no step" in cli(*decide, "--without", "2-4").err
    approved = cli(*decide, "--without", "1", "--without", made["steps"][2]["id"])
    assert (approved.code, paid(shop)) == (Code.PARTLY_DONE, ["2"])
    assert "70.00 USD" in approved.out


@pytest.mark.parametrize("words", [("reviewer", "reject", "--yes"), ("agent", "cancel")])
def test_a_plan_that_is_ended_pays_nothing(cli, plan, shop, words):
    plan_id = plan(RUN, "--json").json["id"]
    assert cli(*words, plan_id).code == Code.OK
    assert (cli("agent", "wait", plan_id).code, paid(shop)) == (Code.NOT_DONE, [])
    assert cli("reviewer", "approve", plan_id, "--yes").code == Code.CONFLICT


def test_an_approval_of_a_plan_can_be_withdrawn(cli, tmp_path, shop):
    steps = [{"tool": "mail", "arguments": {"body": "Hello"}}]
    (tmp_path / "mail.json").write_text(json.dumps({"title": "Greetings", "steps": steps}))
    made = cli("agent", "plan", tmp_path / "mail.json", "--json").json
    assert made["title"] == "Greetings"
    assert cli("reviewer", "approve", made["id"], "--yes").code == Code.WAITING
    assert cli("reviewer", "withdraw", made["id"]).code == Code.OK
    assert cli("second", "approve", made["id"], "--yes").code == Code.WAITING
    assert shop.saved == []


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        ("order_id,amount\n1,5.00\n\n2,5.0001\n", "week.csv, row 4, column amount: has more than"),
        ("order_id,amount\n1,5.00\n2,\n", "week.csv, row 3, amount: Field required"),
        ("order_id,amount\n1,5.00\n2,€5.00\n", "row 3, currency: is given as €, but the call is"),
        ("order_id,amount\n" + "1,5\n" * 1001, "has 1,001 steps"),
    ],
)
def test_the_gate_s_error_names_the_row(plan, shop, saved, said):
    refused = plan(saved)
    assert (refused.code, shop.saved) == (Code.BAD_INPUT, [])
    assert said in refused.err


def test_a_currency_that_the_gate_cannot_check_is_not_dropped(cli, tmp_path):
    (tmp_path / "mail.csv").write_text("body,currency\nHello,EUR\n")
    refused = cli("agent", "plan", tmp_path / "mail.csv", "--tool", "mail")
    assert "row 2, currency: is given as EUR, but the tool declares none" in refused.err


def test_a_step_in_doubt_gives_its_row_and_its_own_exit_code(cli, plan, shop):
    shop.loses_writes = True
    held = plan("order_id,amount\n\n1,5\n2,5\n", "--wait", "30")
    assert held.code == Code.IN_DOUBT
    assert "Step 1 (row 3)" in held.out
    assert "Name one of its steps" in cli("agent", "undo", held.out.split()[0]).err


class SlowBank(list):
    def append(self, effect):
        super().append(replace(effect, status="pending"))


def test_pending_steps_are_no_problems_and_a_recheck_waits_once_for_all(
    cli, plan, shop, monkeypatch
):
    shop.saved, waits, recheck = SlowBank(), [], sayso.Client.recheck

    def noted(client, operation_id, *, wait):
        waits.append(wait)
        return recheck(client, operation_id, wait=wait)

    plan_id = plan("order_id,amount\n1,5\n2,5\n3,5\n", "--wait", "0").out.split()[0]
    eventually(
        lambda: "not finished: steps 1 to 3" in cli("agent", "wait", plan_id, "--wait", "0").out
    )
    monkeypatch.setattr(sayso.Client, "recheck", noted)
    assert "Step 2" not in cli("agent", "recheck", plan_id, "--wait", "0.3").out
    assert (waits[:3], sum(waits) <= 0.3) == ([0, 0, 0], True)


def test_an_undo_is_proposed_once_however_often_it_is_asked_for(local, monkeypatch, tmp_path):
    with Shop(tmp_path / "demo") as demo:
        released = demo.approve(demo.release(), wait=30)
        monkeypatch.setenv("SAYSO_URL", demo.url)
        monkeypatch.setenv("SAYSO_TOKEN", demo.tokens["agent"])
        first, again = (local("undo", released.id, "--json") for _ in range(2))
        assert (first.code, first.json["id"], demo.holds()) == (Code.WAITING, again.json["id"], [])
        demo.approve(demo["reviewer"].get(first.json["id"]), wait=30)
        assert (local("undo", released.id).code, demo.holds()) == (Code.OK, ["INV-1"])


def test_a_dry_run_proposes_nothing(cli, plan):
    assert len(json.loads(plan(RUN, "--dry-run").out)) == 3
    assert cli("admin", "list", "--json").json["items"] == []


def test_the_writes_of_a_run_are_approved_at_once(cli, gate, tokens, shop):
    gate.client(tokens["admin"]).add_role("admin", "support")
    run = gate.client(tokens["admin"]).open_run("agent")
    for order_id in "213":
        gate.client(run.token).call("refund", {"order_id": order_id, "amount": "400.00"})
    assert f"sayso approve {run.id}" in cli("reviewer", "pending").err
    cli("reviewer", "approve", run.id, "--yes", "--without", "2", "--wait", "30")
    assert paid(shop) == ["2", "3"]
