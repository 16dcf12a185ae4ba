"""One line in an agent of plain functions. It never slows the agent, or breaks it."""

import asyncio
import functools
import inspect
import os
import socket
import subprocess
import sys
import threading
from decimal import Decimal

import pytest

import sayso
from sayso.adapters import _reports
from tests.support.programs import eventually, free_port

REFUND = {"order_id": "5001", "amount": Decimal("40.00"), "destination": "ACCT-5001"}


def issue_refund(order_id: str, amount: Decimal, destination: str = "") -> str:
    """Refund an order."""
    if not amount:
        raise ValueError("nothing to refund")
    return f"Refunded {amount}"


async def add_note(order_id, **more):
    return more["text"]


def observed(shop, **options):
    token = shop.tokens["agent"]
    return sayso.observe([issue_refund, add_note], gate=shop.url, token=token, **options)


def test_functions_work_as_before_and_each_call_is_reported(shop):
    refund, note = observed(shop)
    assert inspect.signature(refund) == inspect.signature(issue_refund)
    assert refund("5001", Decimal("40.00"), "ACCT-5001") == refund(**REFUND) == "Refunded 40.00"
    assert asyncio.run(note("5001", text="Hello")) == "Hello"
    with pytest.raises(ValueError, match="nothing to refund"):
        refund("5001", Falsy())
    with pytest.raises(TypeError):
        refund(unknown=1)
    refund("5002", Decimal("450"), "ACCT-5002")
    eventually(lambda: shop["admin"].observed().would["wait"])
    it = shop["admin"].observed()
    assert (it.would, it.not_judged) == ({"run": 2, "wait": 1, "refuse": 0, "replay": 1}, 2)
    assert shop.requests() == 0


class Falsy:
    def __bool__(self):
        return False


def test_one_edit_puts_a_function_behind_the_gate(shop):
    refund, note = observed(shop, gated=["issue_refund"])
    assert refund(**REFUND)["state"] == "succeeded"
    assert refund("5002", 450, "ACCT-5002")["state"] == "pending"
    assert shop.requests() == 1
    assert asyncio.run(note("5001", text="Hello")) == "Hello"
    with pytest.raises(sayso.ConfigError, match="Did you mean 'issue_refund'"):
        observed(shop, gated=["issue_refnud"])


def test_a_gated_function_never_runs_here_even_with_the_gate_down():
    down = f"http://127.0.0.1:{free_port()}"
    (refund,) = sayso.observe([issue_refund], gated=["issue_refund"], gate=down, token="t")
    assert refund(**REFUND)["state"] == "no_answer"


@pytest.mark.parametrize("trouble", ["down", "no token", "bad address"])
def test_the_agent_goes_on_and_one_warning_says_why(trouble, caplog, monkeypatch):
    monkeypatch.delenv("SAYSO_TOKEN", raising=False)
    gate = "nowhere" if trouble == "bad address" else f"http://127.0.0.1:{free_port()}"
    (refund,) = sayso.observe([issue_refund], gate=gate, token=None if "token" in trouble else "t")
    assert [refund(**REFUND) for _ in range(3)] == ["Refunded 40.00"] * 3
    eventually(lambda: "sayso-observe" not in {each.name for each in threading.enumerate()})
    assert caplog.text.count("Calls are not being reported") == 1


def test_a_gate_that_hangs_holds_up_no_call_and_what_is_dropped_is_counted(shop, monkeypatch):
    monkeypatch.setattr(_reports, "MOST_CALLS", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("SAYSO_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        (refund,) = sayso.observe([issue_refund], token=shop.tokens["agent"])
        refund(**REFUND)
        taken, _ = silent.accept()
        assert [refund(**REFUND) for _ in range(50)] == ["Refunded 40.00"] * 50
        monkeypatch.setenv("SAYSO_URL", shop.url)
        taken.close()
    eventually(lambda: shop["admin"].observed().would["run"])
    assert shop["admin"].observed().not_judged == 50


def test_a_short_program_reports_before_it_ends(shop):
    program = """
import sayso
def issue_refund(order_id, amount, destination): pass
(issue_refund,) = sayso.observe([issue_refund])
sayso.adapters._reports._AT_EXIT_SECONDS = 60  # the machine may be busy
issue_refund("5001", 40.5, "ACCT-5001")
"""
    environment = os.environ | {"SAYSO_URL": shop.url, "SAYSO_TOKEN": shop.tokens["agent"]}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert shop["admin"].observed().would["run"] == 1


@pytest.mark.parametrize("given", [issue_refund, {"issue_refund": issue_refund}])
def test_anything_but_a_list_is_an_error(given):
    with pytest.raises(sayso.ConfigError, match="must be a list of tools"):
        sayso.observe(given)


def test_a_tool_that_cannot_be_observed_is_kept_and_a_warning_says_so(caplog):
    tool = functools.partial(issue_refund, "5001")
    assert sayso.observe([tool]) == [tool]
    assert "Calls of partial will not be reported" in caplog.text


@pytest.mark.parametrize("setting", [{"token": ""}, {"gate": 8700}, {"wait": float("nan")}])
def test_a_bad_setting_is_refused_as_an_adapter_refuses_it(setting):
    """With an empty token, the calls would be made with SAYSO_TOKEN, which is someone else's."""
    with pytest.raises(sayso.ConfigError) as refused:
        sayso.observe([print], gated=["print"], **setting)
    assert [refused.value.field] == list(setting)
