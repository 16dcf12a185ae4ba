"""A source system small enough to read at a glance, and gates in front of it."""

import asyncio
import threading
from collections import deque
from contextlib import ExitStack, contextmanager

import pytest

import sayso
from sayso.db.base import Store
from sayso.writes.sql import schedule_sql
from tests.support.gates import reaches

HOUR, DAY = 3_600, 86_400

CAST = {
    "agent": ("agent", ["support"], {"owner": "olga"}),
    "ivys-agent": ("agent", ["support"], {"owner": "olga", "acts_for": "ivy"}),
    "other-agent": ("agent", ["support"], {}),
    "stranger": ("agent", [], {}),
    "olga": ("person", ["finance"], {}),
    "ivy": ("person", ["support", "finance"], {}),
    "fay": ("person", ["finance"], {}),
    "finn": ("person", ["finance"], {}),
    "owner": ("person", ["payments"], {}),
    "admin": ("person", ["admin"], {}),
    "investigator": ("person", ["investigator"], {}),
    "nobody": ("person", [], {}),
    "receiver": ("service", [], {}),
}


class Account(sayso.Record):
    holder: sayso.Trusted[str] = "ann"
    frozen: sayso.Trusted[bool] = False
    note: str = ""


class Bank:
    """`entries` are its saved records. `requests` are the writes that reached it."""

    def __init__(self):
        self.accounts = {name: Account(version=1) for name in "abcdefgh"}
        self.accounts["acme-1"] = Account(version=1, tenant="acme")
        self.entries, self.requests, self.fenced = [], [], set()
        self.keyed = self.checks_version = False
        self.labels_entries = self.keeps_versions = True
        self.reads = 0
        self.on_read = self.on_fence = lambda: None
        self.on_readback = lambda effects: effects
        self._next, self._lock = deque(), threading.RLock()

    @property
    def paid(self):
        return [(each["account_id"], str(each["amount"])) for each in self.entries]

    def next(self, *behaviours):
        """Each handles one write. It is given a function that applies the write."""
        self._next.extend(behaviours)

    def change(self, account_id, **fields):
        with self._lock:
            account = self.accounts[account_id]
            if self.keeps_versions:
                fields.setdefault("version", account.version + 1)
            self.accounts[account_id] = account.model_copy(update=fields)

    def enter(self, account_id, amount, operation_id=None):
        with self._lock:
            entry = {"account_id": account_id, "amount": amount, "operation_id": operation_id}
            self.entries.append({**entry, "id": str(len(self.entries)), "status": "applied"})
            self.change(account_id)

    def receive(self, ctx, account_id, amount):
        def apply():
            with self._lock:
                if ctx.operation_id in self.fenced:
                    raise sayso.Declined("fenced")
                if self.keyed and any(e["operation_id"] == ctx.operation_id for e in self.entries):
                    return
                version = self.accounts[account_id].version
                if self.checks_version and version != ctx.expected_version:
                    raise sayso.RecordChanged("it moved")
                self.enter(account_id, amount, ctx.operation_id if self.labels_entries else None)

        with self._lock:
            self.requests.append((ctx.operation_id, ctx.arguments, ctx.expected_version))
            behaviour = self._next.popleft() if self._next else lambda apply: apply()
        return behaviour(apply)

    def toolset(self, *, target=True, readback=(), fence=False, **options):
        """`readback` is that decorator's options, or None for none. The rest are `write`'s."""
        tools = sayso.Toolset("bank", owner="payments", currency="USD")
        options.setdefault("writes", ["payments"])
        self.keyed = "keyed_for" in options
        self.checks_version = options.get("enforces_version", False)

        def account(account_id: str) -> Account | None:
            self.reads += 1
            found = self.accounts.get(account_id)
            self.on_read()
            return found

        @tools.write(target=account if target else None, manual="Use the till.", **options)
        def pay(ctx: sayso.Attempt, account_id: str, amount: sayso.Amount, memo: str = ""):
            return self.receive(ctx, account_id, amount)

        def entries(account_id: str):
            effects = [
                sayso.Effect(e, operation_id=e["operation_id"], id=e["id"], status=e["status"])
                for e in list(self.entries)
                if e["account_id"] == account_id
            ]
            return self.on_readback(effects)

        def close(ctx: sayso.Attempt):
            self.on_fence()
            self.fenced.add(ctx.operation_id)
            is_late = any(each["operation_id"] == ctx.operation_id for each in self.entries)
            return "applied" if is_late else "fenced"

        @tools.read(target=account)
        def holder(account_id: str):
            return self.accounts[account_id].holder

        if readback is not None:
            pay.readback(confirms=["account_id", "amount"], **dict(readback))(entries)
        if fence:
            pay.fence(close)
        return tools


def down(*ignored):
    """As a write's behaviour: the request is lost. As a hook: the source is down."""
    raise ConnectionError


def lose_answer(apply):
    apply()
    raise ConnectionError


def decline(apply):
    raise sayso.Declined("No funds")


class Stall:
    """A write that waits at the receiver until it is let go."""

    def __init__(self):
        self.arrived, self.go = threading.Event(), threading.Event()

    def __call__(self, apply):
        self.arrived.set()
        assert self.go.wait(60)
        apply()


class Rig:
    """`rig["fay"]` is that principal's client; `rig["fay", "acme"]`, in another tenant.

    `pay` runs alone up to 100.00, and above that waits for someone in finance.
    """

    def __init__(self, database, monkeypatch):
        self.database, self.bank, self.gates = database, Bank(), []
        self._monkeypatch, self._stack = monkeypatch, ExitStack()
        self._tokens, self._stalls = {}, []

    def start(self, *, policy=(), config=(), toolsets=None, beside=False, **declared):
        """Start a gate, instead of the running ones or beside them. `policy` is for `pay`."""
        if not beside:
            self.stop()
        callers = {"callers": ["support"]}
        pay = {**callers, "review": {"above": "100.00"}, "reviewers": "finance", **dict(policy)}
        settings = {"environment": "development", "database": self.database}
        settings |= {"tools": {"pay": pay, "holder": callers}, **dict(config)}
        toolsets = [self.bank.toolset(**declared)] if toolsets is None else toolsets
        self.gates.append(self._stack.enter_context(sayso.Gate(settings, toolsets=toolsets)))
        self.idle(self.gates[-1])
        return self.gates[-1]

    def stop(self):
        for stall in self._stalls:
            stall.go.set()
        self._stack.close()
        self.gates.clear()

    def token(self, name, tenant=None):
        if (name, tenant) not in self._tokens:
            kind, roles, people = CAST[name]
            for person in people.values():
                self.token(person, tenant)
            token = self.gates[-1].enrol(name, kind, roles=roles, tenant=tenant, **people)
            self._tokens[name, tenant] = token
        return self._tokens[name, tenant]

    def __getitem__(self, who):
        return self.gates[-1].client(self.token(*who if isinstance(who, tuple) else [who]))

    def pay(self, amount=40, account_id="a", by="agent", memo=None, **options):
        arguments = {"account_id": account_id, "amount": amount} | ({"memo": memo} if memo else {})
        return self[by].call("pay", arguments, **options)

    def approve(self, op, by="fay", **options):
        return self[by].approve(op.id, op.digest, **options)

    def now(self, op):
        return self["investigator"].get(op.id)

    def reaches(self, op, *states):
        return reaches(self["investigator"], op, *states)

    def stall(self, amount=40, account_id="a"):
        """An operation whose write is at the receiver, and the event that lets it go on."""
        self._stalls.append(stall := Stall())
        self.bank.next(stall)
        op = self.pay(amount, account_id, wait=0)
        assert stall.arrived.wait(60)
        return op, stall.go

    def pass_time(self, seconds, *, settle=True):
        """Move every gate's clock at once, and wait while the newest does what fell due."""
        if settle:
            self.idle()  # or a step that began before would set its next look by the new clock
        self._monkeypatch.setattr(Store, "skew_seconds", Store.skew_seconds + seconds)
        loop, engine = self.gates[-1]._home()
        loop.call_soon_threadsafe(engine.work_is_due.set)
        if settle:
            self.idle()

    def idle(self, gate=None):
        """Wait until nothing is due or in hand, so that what has not happened by now will not."""

        async def quiet(engine):
            async with asyncio.timeout(60):
                while True:
                    was_busy = bool(engine.tasks)
                    due_in = await engine.store.write(schedule_sql.next_due, alone=True)
                    was_busy |= bool(engine.tasks)  # a whole step can fit into the pause
                    await asyncio.sleep(0.002)
                    if not (was_busy or engine.tasks) and (due_in is None or due_in > 0):
                        return

        (gate or self.gates[-1])._block(quiet)

    @contextmanager
    def frozen(self, gate):
        """Stop its event loop. To other gates that is a crash, until it wakes."""
        asleep, wake = threading.Event(), threading.Event()
        gate._home()[0].call_soon_threadsafe(lambda: (asleep.set(), wake.wait(120)))
        assert asleep.wait(60)
        try:
            yield
        finally:
            wake.set()


def why(op):
    return op.state, op.reason and op.reason.code


def code_of(error, action, *arguments, **options):
    with pytest.raises(error) as raised:
        action(*arguments, **options)
    return raised.value.code
