"""Speak MCP to a gate: by hand, so that a test can say anything, or through the official SDK."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from tests.support.programs import ROOT, missing

CURRENT, OLDER = REVISIONS = "2026-07-28", "2025-11-25"
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
PACKAGES = ROOT / ".cache/mcp/node_modules/@modelcontextprotocol"

_ids = itertools.count(1)


def message(method, params=None, revision=CURRENT, capabilities=None):
    params = dict(params or {})
    if revision == CURRENT:
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": revision,
            "io.modelcontextprotocol/clientCapabilities": capabilities or {},
            **params.get("_meta", {}),
        }
    return {"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}


class Wire:
    def __init__(self, url, token, revision=CURRENT, *, wait=0, capabilities=None):
        self.url = f"{url}/mcp" + ("" if wait is None else f"?wait={wait}")
        self.token, self.revision, self.capabilities = token, revision, capabilities

    def post(self, method, params=None, *, edit=str, headers=None, timeout=60):
        """`edit` changes the body's text, for JSON that Python would not write."""
        params = params or {}
        usual = {
            "Authorization": self.token and f"Bearer {self.token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": self.revision,
            "Mcp-Method": method,
            "Mcp-Name": params.get("name", params.get("taskId")),
        }
        headers = {name: value for name, value in (usual | (headers or {})).items() if value}
        body = edit(json.dumps(message(method, params, self.revision, self.capabilities)))
        options = {"timeout": timeout, "trust_env": False, "verify": False}
        return httpx2.post(self.url, content=body, headers=headers, **options)

    def ask(self, method, params=None, **options):
        reply = self.post(method, params, **options).json()
        assert "result" in reply, reply
        return reply["result"]

    def tools(self):
        return {tool["name"]: tool for tool in self.ask("tools/list")["tools"]}

    def result(self, name, arguments, **options):
        return self.ask("tools/call", {"name": name, "arguments": arguments}, **options)

    def call(self, name, arguments, **options):
        """What the model is told, with `isError`."""
        result = self.result(name, arguments, **options)
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        return {**result["structuredContent"], "isError": result["isError"]}

    def status(self, told, **more):
        return self.call("operation_status", {"id": told["operation"], **more})


@asynccontextmanager
async def sdk_client(url, token, revision, auth=None):
    options = {"headers": {"Authorization": f"Bearer {token}"}} if token else {"auth": auth}
    async with (
        httpx2.AsyncClient(**options, trust_env=False, verify=False, timeout=60) as http,
        mcp.Client(streamable_http_client(url, http_client=http), mode=mode(revision)) as client,
    ):
        assert client.protocol_version == revision
        yield client


def mode(revision):
    return "auto" if revision == CURRENT else "legacy"


class Pipe:
    def __init__(self, process):
        self.process = process

    def send(self, line):
        self.process.stdin.write((line if isinstance(line, str) else json.dumps(line)) + "\n")
        self.process.stdin.flush()

    def ask(self, line):
        self.send(line)
        return json.loads(self.process.stdout.readline())


@contextmanager
def bridge(url, token, *options):
    env = {**os.environ, "SAYSO_URL": url, "SAYSO_TOKEN": token}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "sayso", "mcp", *options]
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        try:
            yield Pipe(process)
        finally:
            process.kill()


class Order:
    """One of the shop's orders, for one test alone."""

    def __init__(self, shop, number):
        self._shop, self.id = shop, str(number)

    def refund(self, amount, **more):
        return {"order_id": self.id, "amount": amount, "destination": f"ACCT-{self.id}", **more}

    def paid(self):
        return [minor for order, minor, _ in self._shop.refunds() if order == self.id]

    def operations(self):
        listed = self._shop["investigator"].operations(tool="issue_refund", limit=200).items
        return [each for each in listed if each.arguments["order_id"] == self.id]


def node():
    program = shutil.which("node", path=f"{ROOT}/.cache/nodejs/bin:{os.environ['PATH']}")
    version = program and subprocess.check_output([program, "--version"], text=True)
    if not (version and int(version[1:].split(".")[0]) >= 22 and PACKAGES.is_dir()):
        missing("Node 22 or the MCP packages are not installed. Run scripts/install-test-programs.")
    return program
