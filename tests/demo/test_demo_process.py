"""`sayso demo` as a user runs it."""

import itertools
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

import sayso
from sayso.demo.folder import occupied
from tests.support.gates import reaches, sql
from tests.support.programs import eventually, free_port

pytestmark = pytest.mark.slow

NAMES = {"agent", "clerk", "reviewer", "second-reviewer", "admin", "investigator", "other-agent"}


class Process:
    def __init__(self, folder, log, options, browser):
        self.folder, self._log = folder, log
        command = [sys.executable, "-m", "sayso", "demo", "--dir", folder, *options]
        environment = os.environ | {"COLUMNS": "1000", "BROWSER": str(browser)}
        with log.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)

    @property
    def output(self):
        return self._log.read_text()

    def says(self, text):
        def probe():
            has_ended = self.process.poll() is not None
            assert text in self.output or not has_ended, self.output
            return text in self.output

        eventually(probe)
        return self

    def ready(self):
        self.says("The gate is at")
        self.facts = json.loads((self.folder / "demo.json").read_text())
        return self

    def client(self, name):
        return sayso.Client(self.facts["url"], self.facts["tokens"][name])

    def ledger(self, statement):
        return sql(self.facts["ledger"], statement)

    def fault(self, name):
        url = f"{self.facts['shop_url']}/faults"
        httpx2.post(url, json={"next": name}, trust_env=False).raise_for_status()

    def ends(self, by=None):
        if by:
            self.process.send_signal(by)
        code = self.process.wait(60)
        assert "Traceback" not in self.output, self.output
        return code


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my demo"


@pytest.fixture
def start(tmp_path, folder):
    started, browser = [], tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "A browser opens $1"\n')
    browser.chmod(0o700)

    def start(*options, port=0):
        log = tmp_path / f"{len(started)}.log"
        started.append(Process(folder, log, ["--port", str(port), *options], browser))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()


def refund(agent, order, amount="10.00", **options):
    arguments = {"order_id": str(order), "amount": amount, "destination": f"ACCT-{order}"}
    return agent.call("issue_refund", arguments, **options)


def test_an_idle_demo_is_an_ordinary_project_with_a_private_ready_file(start, folder):
    demo = start("--idle", "--no-browser")
    eventually((folder / "demo.json").exists)
    facts = json.loads((folder / "demo.json").read_text())  # whole and true from its first moment
    assert httpx2.get(f"{facts['url']}/healthz", trust_env=False).status_code == 200
    assert set(facts) == {"url", "shop_url", "ledger", "tokens"}
    assert all(re.fullmatch(r"http://127\.0\.0\.1:\d+", facts[n]) for n in ("url", "shop_url"))
    demo.ready().says("keep running")
    for name in NAMES:
        with demo.client(name) as client:
            assert client.me().name == name
    assert {"sayso.toml", "tools.py", "access.cedar", "review.cedar"} <= {
        path.name for path in folder.iterdir()
    }
    private = [*folder.glob("*.json"), *folder.glob("*.env")]
    assert {path.stat().st_mode & 0o777 for path in private} == {0o600}
    assert not any(token in demo.output for token in facts["tokens"].values())
    assert demo.client("investigator").operations().items == []
    assert demo.ledger("SELECT * FROM write_requests") == []
    assert (demo.ends(signal.SIGTERM), "A browser opens" in demo.output) == (0, False)


def test_it_narrates_six_tickets_and_a_second_terminal_approves_the_last(start):
    demo = start().ready().says("sayso approve op_")
    demo.says(f"A browser opens {demo.facts['url']}/inbox")
    assert len(demo.client("reviewer").operations(decidable=True).items) == 3
    assert demo.ledger("SELECT * FROM hold_releases") == []
    become, approve = re.findall(r"^ +(\. .*|sayso approve .*)$", demo.output, re.M)
    digest = demo.client("reviewer").get(approve.split()[-1]).digest
    subprocess.run(
        ["sh", "-c", f"{become} && {approve} --digest {shlex.quote(digest)}"],
        env={"PATH": os.defpath},
        check=True,
        capture_output=True,
    )
    demo.says("Releases of INV-7 in the shop's ledger: 1.").says("keep running")
    states = re.findall(r"^ +(succeeded|refused|pending|unknown|failed|held)  ", demo.output, re.M)
    twice = ["succeeded"] * 2
    assert states == [*twice, "refused", *twice, *["pending"] * 3, "succeeded"]
    paid = [("7731", 40_00, "ACCT-1"), ("5001", 25_00, "ACCT-5001")]
    assert demo.ledger("SELECT order_id, amount_minor, destination FROM refunds") == paid
    lead, large = demo.client("reviewer").operations(decidable=True).items
    plan = demo.client("reviewer").get_plan(lead.plan)
    assert demo.client("reviewer").approve_plan(plan.id, plan.digest, wait=60).state == "succeeded"
    assert demo.ledger("SELECT amount_minor FROM refunds")[2:] == [(80_00,), (70_00,)]
    demo.client("reviewer").reject(large.id, large.digest, comment="Too much")
    assert (demo.ends(signal.SIGINT), demo.output.count("A browser opens")) == (0, 1)

    again = start().ready().says("keep running")
    assert len(again.ledger("SELECT * FROM write_requests")) == 6
    assert len(again.client("reviewer").operations(decidable=True).items) == 1


@pytest.mark.parametrize("by", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
def test_a_signal_stops_it_quietly_while_it_waits_for_the_reviewer(start, by):
    demo = start("--no-browser").ready().says("sayso approve op_")
    said = demo.output
    assert (demo.ends(by), demo.output) == (0, said)


def test_starting_again_keeps_tokens_state_and_edits(start, folder):
    port = free_port()
    first = start("--idle", port=port).ready()
    assert first.facts["url"] == f"http://127.0.0.1:{port}"
    paid = refund(first.client("agent"), 5001, wait=60)
    waiting = refund(first.client("agent"), 5002, "200.00")
    first.client("admin").remove_role("second-reviewer", "finance")
    assert first.ends(signal.SIGTERM) == 0
    policy = folder / "review.cedar"
    policy.write_text(policy.read_text().replace('"100.00"', '"5.00"'))

    second = start("--idle", port=port).ready()
    assert second.facts["tokens"] == first.facts["tokens"]
    assert second.client("second-reviewer").me().roles == []
    assert refund(second.client("agent"), 5001).id == paid.id
    assert refund(second.client("agent"), 5003).state == "pending"
    assert (
        second.client("reviewer").approve(waiting.id, waiting.digest, wait=60).state == "succeeded"
    )
    assert second.ledger("SELECT operation_id FROM refunds") == [(paid.id,), (waiting.id,)]


def test_a_taken_port_is_named(start, folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        demo = start("--idle", port=port)
        assert demo.ends() != 0
    assert f"Cannot listen on 127.0.0.1:{port}" in demo.output
    assert not (folder / "demo.json").exists()


def test_a_second_demo_in_the_same_folder_leaves_the_first_alone(start, folder):
    first = start("--idle").ready()
    second = start("--idle")
    assert (second.ends() != 0, "already" in second.output) == (True, True)
    assert json.loads((folder / "demo.json").read_text()) == first.facts
    assert refund(first.client("agent"), 5001, wait=60).state == "succeeded"


def test_it_will_not_add_its_people_to_another_project(start, folder):
    folder.mkdir()
    (folder / "sayso.toml").write_text('tenant = "acme"\n')
    demo = start("--idle")
    assert (demo.ends() != 0, "another project" in demo.output) == (True, True)
    assert [path.name for path in folder.iterdir()] == ["sayso.toml"]


@pytest.mark.parametrize("name", ["tokens.json", "admin.env", "shop.db"])
def test_it_replaces_no_file_that_it_did_not_make(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(sayso.ConfigError, match=f"{name} is not the demo's"), occupied(tmp_path):
        pass
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_a_broken_policy_is_named_with_its_line_and_costs_nothing(start, folder):
    first = start("--idle").ready()
    first.ends(signal.SIGTERM)
    policy = folder / "access.cedar"
    sound = policy.read_text()
    policy.write_text(sound + "permit (principal, action, resource) when { ;\n")
    broken = start("--idle")
    assert broken.ends() != 0
    assert f"access.cedar:{len(sound.splitlines()) + 1}" in broken.output
    assert not (folder / "demo.json").exists()
    policy.write_text(sound)
    assert start("--idle").ready().facts["tokens"] == first.facts["tokens"]


def test_after_kill_9_under_load_everything_settles_truthfully_and_nothing_is_paid_twice(start):
    asked, heard, interrupted, numbers = [], {}, set(), itertools.count()

    def load(agent):
        with agent, suppress(sayso.Unavailable):
            for number in numbers:
                asked.append((5001 + number % 200, f"{1 + number // 200}.00"))
                operation = refund(agent, 5001 + number % 200, f"{1 + number // 200}.00", wait=60)
                heard[operation.id] = operation.state

    def crash(demo):
        enough = len(heard) + 12
        with ThreadPoolExecutor(12) as threads:
            callers = [threads.submit(load, demo.client("agent")) for _ in range(12)]
            try:
                eventually(lambda: len(heard) >= enough and sql(database, running))
            finally:
                demo.ends(signal.SIGKILL)
        for each in callers:
            each.result()
        interrupted.update(sql(database, running))

    demo, running = start("--idle").ready(), "SELECT id FROM operations WHERE state = 'running'"
    database = demo.folder / "sayso.db"
    for _ in range(3):
        crash(demo)
        demo = start("--idle").ready()
    assert interrupted

    unsettled = "SELECT id FROM operations WHERE state NOT IN ('succeeded', 'failed')"
    eventually(lambda: not sql(database, unsettled))
    states = dict(sql(database, "SELECT id, state FROM operations"))
    paid = [row[0] for row in demo.ledger("SELECT operation_id FROM refunds")]
    assert sorted(paid) == sorted(id for id, state in states.items() if state == "succeeded")
    assert {states[id] for id, state in heard.items() if state == "succeeded"} == {"succeeded"}
    requests = demo.ledger("SELECT operation_id FROM write_requests")
    assert len(requests) == len(set(requests))

    with demo.client("agent") as agent:  # it cannot know what happened, so it asks for all again
        for order, amount in asked:
            assert refund(agent, order, amount, wait=60).state == "succeeded"
    refunds = demo.ledger("SELECT order_id, amount_minor FROM refunds")
    assert sorted(refunds) == sorted((str(o), int(a.replace(".", ""))) for o, a in asked)


def test_a_write_that_was_unknown_at_a_kill_is_read_back_after_the_restart(start):
    first = start("--idle").ready()
    first.fault("readback_down")
    operation = refund(first.client("agent"), 5001, wait=60)
    assert operation.state == "unknown"
    first.ends(signal.SIGKILL)
    second = start("--idle").ready()
    reaches(second.client("agent"), operation, "succeeded")
    assert second.ledger("SELECT operation_id FROM write_requests") == [(operation.id,)]


# The shop never finishes the refund after this many, so a plan cannot outrun the test's kill.
STALL = """
CREATE TRIGGER stall BEFORE INSERT ON refunds WHEN (SELECT COUNT(*) FROM refunds) >= {}
BEGIN
    SELECT COUNT(*) FROM (WITH RECURSIVE ever AS (SELECT 1 UNION ALL SELECT 1 FROM ever)
                          SELECT * FROM ever);
END
"""


@pytest.mark.timeout(600)
def test_a_plan_of_200_refunds_goes_on_at_the_right_step_after_each_kill(start):
    demo = start("--idle").ready()
    orders = [str(5001 + number // 2) for number in range(200)]  # each pair shares its order
    steps = [
        {
            "tool": "issue_refund",
            "arguments": {"order_id": it, "amount": f"{1 + n % 2}.00", "destination": f"ACCT-{it}"},
        }
        for n, it in enumerate(orders)
    ]
    plan = demo.client("agent").propose_plan("A recall", steps, on_failure="continue")
    demo.ledger(STALL.format(50))
    demo.client("reviewer").approve_plan(plan.id, plan.digest, wait=0)
    for enough, next_stall in ((50, 101), (101, 1_000)):
        eventually(lambda d=demo, n=enough: len(d.ledger("SELECT id FROM refunds")) >= n)
        demo.ends(signal.SIGKILL)
        assert len(demo.ledger("SELECT id FROM refunds")) == enough
        demo.ledger("DROP TRIGGER stall")
        demo.ledger(STALL.format(next_stall))
        demo = start("--idle").ready()
    while plan.state not in ("succeeded", "partial"):
        plan = demo.client("agent").get_plan(plan.id, wait=60)
        assert plan.state != "pending", plan.summary

    made = [step.id for step in plan.steps if step.state == "succeeded"]
    assert [row[0] for row in demo.ledger("SELECT operation_id FROM refunds ORDER BY id")] == made
    lost = [step.state for step in plan.steps if step.id not in made]
    assert lost in ([], ["failed"], ["failed"] * 2)  # a kill may catch a step before it arrives
    requests = demo.ledger("SELECT operation_id FROM write_requests")
    assert len(requests) == len(set(requests))
