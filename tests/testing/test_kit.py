"""The kit passes an honest tool, and fails one that lies about any guarantee."""

import asyncio
import itertools
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

import sayso
from sayso.testing import ConnectorKit, KitGate, Subject, tool_from
from sayso.testing.rig import Rig
from tests.docs.pages import sample


class Account(sayso.Record):
    pass


class Bank:
    """A keyed, fenced, versioned system and its tool. Each `lie` breaks one promise."""

    def __init__(self, lie=None):
        self.lie, self.is_down = lie, False
        self.payments, self.fenced, self.versions = [], set(), {}
        self.numbers = itertools.count(1)

    def subject(self, fenced=True, **declared):
        toolset = sayso.Toolset("bank", owner="payments", currency="USD")

        def account(account: str) -> Account:
            return Account(version=self.versions.setdefault(account, 1))

        declared = {"keyed_for": "1d", "enforces_version": True, **declared}

        @toolset.write(target=account, **declared)
        async def pay(ctx: sayso.Attempt, account: str, amount: sayso.Amount) -> None:
            await self.pay(ctx, account, amount, declared["enforces_version"])

        if not declared.get("blind"):
            pay.readback(self.read_back)
            if fenced:
                pay.fence(self.fence)
        return Subject(
            tool=pay,
            arguments=self.arguments,
            count=lambda call: sum(e.values["account"] == call["account"] for e in self.payments),
            change=None if self.lie == "no change" else self.change,
            declined=lambda: self.arguments() | {"amount": "999"},
            outage=self.outage,
            # A lie can leave a write unknown, and a case would wait out all its patience for that.
            patience=15 if self.lie else 60,
        )

    def arguments(self):
        number = next(self.numbers)
        return {"account": f"A{number}", "amount": number}

    def change(self, call):
        self.versions[call["account"]] += 1

    @contextmanager
    def outage(self):
        self.is_down = True
        yield
        self.is_down = False

    async def pay(self, ctx, account, amount, versioned):
        effect = sayso.Effect({"account": account, "amount": amount}, operation_id=ctx.operation_id)
        if self.is_down and self.lie == "swallows write errors":
            return
        if self.is_down and self.lie == "calls a lost reply not sent":
            self.payments.append(effect)
            raise sayso.NotSent
        if self.is_down:
            raise ConnectionError
        if ctx.operation_id in self.fenced and self.lie != "ignores the fence":
            raise sayso.Declined
        if effect in self.payments and self.lie != "ignores the key":
            return
        if amount == 999:
            self.payments += [effect] * (self.lie == "declines after writing")
            raise sayso.Declined
        is_stale = versioned and self.versions.get(account) != ctx.expected_version
        if is_stale and self.lie != "ignores the version":
            raise RuntimeError if self.lie == "hides a stale version" else sayso.RecordChanged
        if self.lie in ("checks the version apart", "checks the key apart"):
            await asyncio.sleep(0.5)  # long enough for every racer to pass the check
        self.versions[account] = self.versions.get(account, 1) + 1
        self.payments += [effect] * (2 if self.lie == "retries" else 1)

    async def read_back(self, ctx: sayso.Attempt, account: str) -> list[sayso.Effect]:
        echo = sayso.Effect(ctx.arguments, operation_id=ctx.operation_id)
        if self.is_down and self.lie != "swallows readback errors":
            raise ConnectionError
        if self.lie == "invents evidence":
            return [echo]
        if self.lie == "claims any effect":
            return [echo for each in self.payments if each.values["account"] == account]
        if self.lie == "echoes the proposal":
            return [echo for each in self.payments if each.operation_id == ctx.operation_id]
        if self.lie == "hides what was fenced":
            return [each for each in self.payments if each.operation_id not in self.fenced]
        return [] if self.lie == "sees nothing" else self.payments

    async def fence(self, ctx: sayso.Attempt) -> str | None:
        if self.is_down and self.lie != "swallows fence errors":
            raise ConnectionError
        self.fenced.add(ctx.operation_id)
        is_late = any(each.operation_id == ctx.operation_id for each in self.payments)
        state = "applied" if is_late and self.lie != "always says fenced" else "fenced"
        return None if self.lie == "keeps the fence's answer" else state


@pytest.mark.short_lag
class TestAnHonestTool(ConnectorKit):
    @pytest.fixture
    def subject(self):
        return Bank().subject()


@pytest.fixture
def run(tmp_path):
    def run(case, subject):
        (name,) = [name for name in vars(ConnectorKit) if name.startswith("test") and case in name]
        gate = KitGate(tmp_path)
        try:
            with Rig(subject, gate) as rig:
                getattr(ConnectorKit(), name)(rig)
        finally:
            gate._close()

    return run


UNVERSIONED = {"enforces_version": False}
LIES = [
    ("retries", {}, "write_has_one_effect", "2 times"),
    ("invents evidence", {}, "acknowledgement", "never sent"),
    ("claims any effect", {}, "earlier_identical", "another operation's"),
    ("echoes the proposal", {}, "what_the_source_holds", "value of account"),
    ("sees nothing", {}, "lost_reply", "must call .* succeeded"),
    ("ignores the fence", {}, "late_write", "1 times, not 0, .* calls failed"),
    ("ignores the key", UNVERSIONED | {"fenced": False}, "late_write", "2 times"),
    ("ignores the key", UNVERSIONED, "same_id", "9 times"),
    ("checks the key apart", UNVERSIONED, "same_id", "8 times"),
    ("ignores the version", {}, "stale_version", "1 times, not 0"),
    ("hides a stale version", {}, "stale_version", "must raise RecordChanged"),
    ("no change", {}, "stale_version", "needs `change`"),
    ("checks the version apart", {}, "one_racer", "8 of 8"),
    ("ignores the fence", {}, "fenced_id", "after its fence"),
    ("hides what was fenced", {}, "does_not_hide", "must call .* succeeded"),
    ("keeps the fence's answer", {}, "fenced_id", '"fenced". It gave None'),
    ("always says fenced", {}, "does_not_hide", "\"applied\". It gave 'fenced'"),
    ("never redeems", {"guarded_by": "bank"}, "did_not_claim", "invented id"),
    ("declines after writing", {}, "declined_write", "1 times, not 0"),
    ("swallows write errors", {}, "outage", "was acknowledged"),
    ("swallows readback errors", {}, "outage", "readback answers"),
    ("swallows fence errors", {}, "outage", "fence returns"),
    ("calls a lost reply not sent", {}, "outage", "raised NotSent"),
]


@pytest.mark.parametrize(("lie", "declared", "case", "words"), LIES, ids=[row[0] for row in LIES])
def test_a_lie_fails_its_case(run, lie, declared, case, words):
    with pytest.raises(AssertionError, match=words):
        run(case, Bank(lie).subject(**declared))


def test_every_case_is_seen_to_fail():
    cases = [name for name in vars(ConnectorKit) if name.startswith("test")]
    assert [name for name in cases if not any(row[2] in name for row in LIES)] == []


@pytest.mark.parametrize(
    "case",
    [
        *("acknowledgement", "earlier_identical", "what_the_source_holds", "late_write", "same_id"),
        *("stale_version", "one_racer", "fenced_id", "does_not_hide", "did_not_claim"),
    ],
)
def test_a_case_that_does_not_apply_is_skipped_and_never_passed(run, case):
    with pytest.raises(pytest.skip.Exception, match=r"^pay (is|has|does) no"):
        run(case, Bank().subject(blind=True, keyed_for=None, enforces_version=False))


@pytest.mark.parametrize(
    ("case", "declared"),
    [
        ("write_has_one_effect", {"blind": True, "keyed_for": None}),
        ("lost_reply", {"blind": True, "keyed_for": None}),
        ("late_write", {"fenced": False}),
        ("late_write", {"fenced": False, "keyed_for": None}),
    ],
)
def test_a_tool_that_promises_less_passes_on_what_it_does_promise(run, case, declared):
    bank = Bank()
    run(case, bank.subject(**declared))
    assert len(bank.payments) == 1


@pytest.mark.parametrize("case", ["write_has_one_effect", "what_the_source_holds", "lost_reply"])
def test_a_receiver_that_queues_its_writes_passes(run, case):
    bank, jobs = Bank(), []
    pay = bank.pay

    async def later(*write):
        await asyncio.sleep(0.2)
        await pay(*write)

    async def queue(*write):
        jobs.append(asyncio.create_task(later(*write)))
        raise sayso.Accepted

    bank.pay = queue
    run(case, bank.subject(fenced=False, keyed_for=None))
    assert len(bank.payments) == 1


def test_a_tool_that_the_project_lacks_is_named(tmp_path):
    (tmp_path / "sayso.toml").write_text("")
    with pytest.raises(sayso.ConfigError, match="no tool named 'pay'"):
        tool_from(tmp_path, "pay")


@pytest.mark.slow
def test_only_the_kit_imports_pytest():
    code = "import sys, sayso, sayso.connectors.sql; sayso.Gate; print('pytest' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.slow
def test_the_manuals_examples_run_as_written(tmp_path):
    """The SQL page's tool, under the kit page's test, outside this project's configuration."""
    (tmp_path / "tools.py").write_text(sample("guides/connectors.md", "def refund(tx"))
    (tmp_path / "test_tools.py").write_text(sample("guides/testing.md", "(ConnectorKit)"))
    schema = sample("guides/connectors.md", "CREATE TABLE")
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as ledger:
        ledger.executescript(schema)
    environment = os.environ | {"LEDGER": str(tmp_path / "ledger.db")}
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, "11 passed, 3 skipped" in ran.stdout) == (0, True), ran.stdout
