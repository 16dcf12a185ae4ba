"""The demo's gate and sample shop, for tests that are judged by the shop's ledger."""

import json
from contextlib import ExitStack

import httpx2

import sayso
from sayso.demo import folder as files
from sayso.demo.running import running
from tests.support import gates


class Shop:
    """`shop["reviewer"]` is that principal's client over HTTP. Use it in a `with`."""

    def __init__(self, folder, database=None):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        files.write_project(folder)
        self.database = database or str(folder / "sayso.db")
        self.rewrite("sayso.toml", '"sayso.db"', json.dumps(self.database))
        self._stack = ExitStack()

    def __enter__(self):
        self.demo = self._stack.enter_context(running(self.folder, 0))
        self.gate, self.url, self.tokens = self.demo.gate, self.demo.url, self.demo.tokens
        self.key = json.loads((self.folder / "shop.json").read_text())["key"]
        self.http = self._stack.enter_context(
            httpx2.Client(base_url=self.demo.shop_url, trust_env=False, timeout=60)
        )
        self._clients = {}
        return self

    def __exit__(self, *error):
        self._stack.close()

    def __getitem__(self, name):
        if name not in self._clients:
            client = sayso.Client(self.url, self.tokens[name])
            self._clients[name] = self._stack.enter_context(client)
        return self._clients[name]

    def rewrite(self, name, old, new):
        """Edit one of the project's files. It takes effect at `restart`."""
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def restart(self):
        skew_seconds = gates.engine_of(self.gate).store.skew_seconds
        self.__exit__()
        self.__enter__()
        self.pass_time(skew_seconds)

    def pass_time(self, seconds):
        gates.pass_time(self.gate, seconds)

    def fault(self, name):
        self.http.post("/faults", json={"next": name}).raise_for_status()

    def ledger(self, statement, *values):
        return gates.sql(self.demo.ledger, statement, *values)

    def refunds(self):
        return self.ledger("SELECT order_id, amount_minor, destination FROM refunds ORDER BY id")

    def releases(self):
        return [row[0] for row in self.ledger("SELECT invoice_id FROM hold_releases ORDER BY id")]

    def requests(self):
        """How many write requests reached the shop, the refused ones included."""
        return self.ledger("SELECT COUNT(*) FROM write_requests")[0][0]
