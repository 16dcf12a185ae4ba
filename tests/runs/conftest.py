import pytest

import sayso
from tests.support.shop import Shop


class Hosted(Shop):
    """The demo, where `run()` opens a run whose client is then `shop[run.id]`."""

    def run(self, agent="agent", *, by="host", **details):
        details = {"initiator": "clerk"} | details if by == "host" else details
        run = self[by].open_run(agent, **details)
        self.tokens[run.id] = run.token
        return run

    def grant(self, run, order=None, at_most="500.00", *, by="host", **terms):
        fixed = {"order_id": order} if order else {}
        return self[by].grant(run.id, "issue_refund", fixed, at_most={"amount": at_most}, **terms)

    def ask(self, run, amount, order="5001", **options):
        return self.refund(amount, order, caller=run.id, **options)

    def append(self, name, text):
        """Add to one of the policy's files, and put it in force."""
        with (self.folder / name).open("a") as file:
            file.write(f"\n{text}\n")
        self.gate.reload()

    def events(self, name):
        entries = self["investigator"].audit(limit=200).items
        return [entry for entry in reversed(entries) if entry.event == name]

    def second_gate(self):
        return self._stack.enter_context(sayso.Gate(self.folder / "sayso.toml"))


@pytest.fixture
def shop(tmp_path, database):
    with Hosted(tmp_path / "demo", database) as shop:
        yield shop


@pytest.fixture
def lite(tmp_path):
    """On SQLite alone, for what does not depend on the store."""
    with Hosted(tmp_path / "demo") as shop:
        yield shop
