"""`python -m bench.reads`: the official client makes each read both ways, turn and turn about."""

import argparse
import asyncio
import json
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

import sayso
from bench.speed import report
from bench.speed.load import Invalid
from sayso.project import upstreams

AIM = report.Aim(more_is_better=False, reach=2.5, goal=1.5)

_SERVER = [sys.executable, str(Path(__file__).with_name("server.py"))]
_WARM_UP = 20
_POLICY = '@id("support") permit (principal in Role::"support", action, resource);'


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.reads", description=__doc__)
    parser.add_argument("--reads", type=int, default=1000, help="for each way (1000)")
    parser.add_argument("--output", type=Path, default=Path("build/reads.json"))
    options = parser.parse_args()
    if options.reads < 1:
        parser.error("--reads must be above 0")
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.unlink(missing_ok=True)
    try:
        # Not in the system's temporary folder: that is often memory, where a sync is free.
        with tempfile.TemporaryDirectory(prefix="reads-", dir=options.output.parent) as scratch:
            figures = measure(Path(scratch).resolve(), options.reads)
    except Invalid as error:
        print(f"No figures: {error}", file=sys.stderr)
        return 1
    raw = {"figures": figures, "reads": options.reads, "machine": report.machine()}
    options.output.write_text(json.dumps(raw, indent=2) + "\n")
    print("| Server | Direct | Through the gate | Ratio | Reach | Goal |\n" + "|---" * 6 + "|")
    for name, each in figures.items():
        times = f"{each['direct_ms']:.2f} ms | {each['gated_ms']:.2f} ms"
        verdicts = " | ".join(AIM.verdicts(each["ratio"]))
        print(f"| {name} | {times} | {each['ratio']:.2f} | {verdicts} |")
    return 0


def measure(folder: Path, reads: int) -> dict[str, dict[str, float]]:
    """The median times for each kind of server. The gate is always reached at `/mcp`."""
    (folder / "sayso.toml").write_text('environment = "development"\n')
    (folder / "access.cedar").write_text(_POLICY)
    with _started(_SERVER) as server:
        ways: dict[str, dict[str, Any]] = {
            "http": {"url": f"{server}/mcp"},
            "stdio": {"command": [*_SERVER, "stdio"]},
        }
        for name, way in ways.items():
            upstreams.add(folder, name, {"owner": "staff", **way}, ["lookup_order"], f"{name}_")
        token = sayso.Gate(folder).enrol("bot", "agent", roles=["support"])
        serve = [sys.executable, "-m", "sayso", "serve", "--port", "0", "--config", str(folder)]
        with _started(serve) as gate:
            figures = asyncio.run(_race(server, gate, token, reads))
    with closing(sqlite3.connect(folder / "sayso.db")) as database:
        query = "SELECT COUNT(*) FROM operations WHERE state = 'succeeded'"
        if (stored := database.execute(query).fetchone()[0]) != len(ways) * (_WARM_UP + reads):
            raise Invalid(f"The gate recorded {stored} reads, which is not how many were made.")
    return figures


@contextmanager
def _started(command: Sequence[str]) -> Iterator[str]:
    """Yields the address that it prints."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            found = (re.search(r"http://[\d.]+:\d+", line) for line in process.stdout)
            if not (address := next(filter(None, found), None)):
                raise Invalid(f"{' '.join(command)} did not start.")
            yield address[0]
        finally:
            process.terminate()


async def _race(server: str, gate: str, token: str, reads: int) -> dict[str, dict[str, float]]:
    async with AsyncExitStack() as stack:

        async def connect(transport: Any) -> Client:
            # The gate publishes no output schema, so checking one would slow only the direct way.
            return await stack.enter_async_context(Client(transport, validate_tool_results=False))

        async def over_http(url: str, **headers: str) -> Client:
            http = httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60)
            await stack.enter_async_context(http)
            return await connect(streamable_http_client(f"{url}/mcp", http_client=http))

        gated = await over_http(gate, Authorization=f"Bearer {token}")
        program = StdioServerParameters(command=_SERVER[0], args=[*_SERVER[1:], "stdio"])
        direct = {"http": await over_http(server), "stdio": await connect(program)}
        return {
            name: await _compare((client, "lookup_order"), (gated, f"{name}_lookup_order"), reads)
            for name, client in direct.items()
        }


async def _compare(
    direct: tuple[Client, str], gated: tuple[Client, str], reads: int
) -> dict[str, float]:
    times: dict[str, list[float]] = {direct[1]: [], gated[1]: []}
    for number in range(_WARM_UP + reads):
        for client, tool in (direct, gated) if number % 2 else (gated, direct):
            began = time.perf_counter()
            result = await client.call_tool(tool, {"order_id": str(number)})
            times[tool].append(1000 * (time.perf_counter() - began))
            if (result.structured_content or {}).get("order_id") != str(number):
                raise Invalid(f"{tool} did not return the order: {result.content}")
    direct_ms, gated_ms = (statistics.median(each[_WARM_UP:]) for each in times.values())
    return {"direct_ms": direct_ms, "gated_ms": gated_ms, "ratio": gated_ms / direct_ms}
