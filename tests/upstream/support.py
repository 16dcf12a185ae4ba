"""A project with the bank behind its gate."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import sayso
from sayso.cli.main import run
from tests.support.gates import reaches
from tests.upstream.bank_server import Bank

SERVER = [sys.executable, str(Path(__file__).with_name("bank_server.py"))]
ENDED = ("succeeded", "unverified", "failed", "refused", "unknown", "mismatch")

STDIO = f"command = {json.dumps(SERVER)}"
TOOLS = """
[upstreams.bank.tools]
statement.kind = "read"
order.kind = "read"
refunds.kind = "read"
whoami.kind = "read"
note = { declined = ["^Not enough"], writes = [] }

[upstreams.bank.records.order]
tool = "order"
arguments = { order_id = "{order_id}" }
absent = "No such order"
version = "$digest"
fields = { payer = { type = "string", trusted = true }, note = "string" }

[upstreams.bank.tools.refund]
says = "Refund {cents} of order {order_id}"
target = "order"
writes = ["refunds"]
amounts = { cents = "minor" }
authority = { to = "recipient" }
id_argument = "key"
declined = ["^Not enough"]

[upstreams.bank.tools.refund.readback]
tool = "refunds"
arguments = { order_id = "{order_id}" }
items = "refunds"
operation_id = "key"
reads = ["refunds"]
"""
REFUND = {"order_id": "7", "cents": "40.00", "to": "acct-1"}


class Project:
    def __init__(self, folder):
        self.folder, self.bank, self.toml = folder, Bank(folder), folder / "sayso.toml"
        self.toml.write_text('environment = "development"\n[review]\nreviewers = "staff"\n')
        (folder / "access.cedar").write_text(
            '@id("all") permit (principal in Role::"support", action, resource);'
        )

    def declare(self, reach=STDIO, tools=TOOLS):
        head = f'[upstreams.bank]\nowner = "staff"\ncurrency = "USD"\n{reach}\n'
        self.toml.write_text(self.toml.read_text() + head + tools)
        assert self.sayso("upstream", "accept", "bank", "--yes") == 0
        return self

    def edit(self, old, new):
        assert old in self.toml.read_text()
        self.toml.write_text(self.toml.read_text().replace(old, new))

    def sayso(self, *words):
        at = words.index("--") if "--" in words else len(words)
        return run([*words[:at], "--config", str(self.folder), *words[at:]])

    @contextmanager
    def running(self):
        with sayso.Gate(self.folder) as gate:
            token = gate.enrol("bot", "agent", roles=["support"])
            agent = gate.client(token)
            staff = gate.client(gate.enrol("sam", "person", roles=["staff", "admin", "support"]))

            def approve(op, *states):
                assert op.state == "pending", op.summary
                staff.approve(op.id, digest=op.digest)
                return reaches(agent, op, *(states or ENDED))

            def read(tool, **arguments):
                return agent.call(tool, arguments, wait=50)

            yield SimpleNamespace(
                gate=gate, token=token, agent=agent, staff=staff, approve=approve, read=read
            )


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")
