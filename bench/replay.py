"""Memory and time of `sayso replay` over a long history: `python -m bench.replay [CALLS]`."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sayso
from bench.speed.load import Invalid

_CALLERS = 32
_TOOLS = """
import sayso

shop = sayso.Toolset("shop", owner="payments", currency="USD")

class Order(sayso.Record):
    notes: str

@shop.record
async def order(order_id: str) -> Order:
    return Order(notes="The parcel came late. " * 20)

@shop.write(target=order, writes=[], blind=True)
async def refund(order_id: str, amount: sayso.Amount) -> None: ...
"""
_SETTINGS = """
environment = "development"
toolsets = ["tools.py"]
tools.refund = {{ callers = ["support"], review = {{ above = "{above}" }} }}
limits = [{{ name = "daily", tools = ["refund"], per = "target", window = "1d", amount = "900" }}]
"""


async def _record(folder: Path, calls: int) -> None:
    """Amounts run from 1 to 110, so one call in eleven is left waiting."""
    async with sayso.Gate(folder) as gate:
        token = await asyncio.to_thread(gate.enrol, "agent", "agent", roles=["support"])

        async def call(numbers: range) -> None:
            agent = gate.async_client(token)
            for number in numbers:
                await agent.call("refund", {"order_id": str(number), "amount": number % 110 + 1})

        await asyncio.gather(*(call(range(first, calls, _CALLERS)) for first in range(_CALLERS)))


def _measure(calls: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tools.py").write_text(_TOOLS)
        (folder / "sayso.toml").write_text(_SETTINGS.format(above="100"))
        # Elsewhere, because a child inherits its parent's peak of memory.
        subprocess.run([sys.executable, "-m", "bench.replay", str(calls), name], check=True)
        (folder / "sayso.toml").write_text(_SETTINGS.format(above="50"))
        command = [sys.executable, "-m", "sayso", "replay", "--config", name, "--json"]
        began = time.monotonic()
        with (folder / "report.json").open("w") as output:
            usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)[2]
        report = json.loads((folder / "report.json").read_text())
    expected = sum(50 < number % 110 + 1 <= 100 for number in range(calls))
    if (report["replayed"], report["changes"]["ran_now_waits"]["count"]) != (calls, expected):
        raise Invalid("The replay did not find the changes that were made.")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"{calls:,} calls: {megabytes:.0f} MB at its peak, {time.monotonic() - began:.0f} s")
    return megabytes


if __name__ == "__main__":
    wanted = int(sys.argv[1]) if sys.argv[1:] else 100_000
    if sys.argv[2:]:
        asyncio.run(_record(Path(sys.argv[2]), wanted))
    else:
        short, long = _measure(wanted // 100), _measure(wanted)
        print(f"Memory, long against short: {long / short:.2f}")
