"""Turn rounds into figures, ratios and a table."""

import os
import platform
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from statistics import median
from typing import Any

from bench.speed.load import Round

CALLERS = 32
SMALL, LARGE = "sayso, short history", "sayso, long history"

# Whether more is better, and the goal.
_GOALS = {
    "embedded_vs_best_peer": (True, 3.0),
    "http_vs_best_peer": (True, 1.5),
    "single_p50_vs_agentbarrier": (False, 1.0),
    "p50_1m_vs_10k": (False, 1.2),
}


@dataclass(frozen=True)
class Figures:
    contender: str
    callers: int
    writes: int
    writes_per_second: float  # the median round
    rounds_per_second: list[float]
    p50_ms: float
    p99_ms: float
    cpu_ms_per_write: float


def summarise(contender: str, callers: int, rounds: Sequence[Round]) -> Figures:
    rates = [round(len(each.latencies) / each.seconds, 1) for each in rounds]
    latencies = sorted(latency for each in rounds for latency in each.latencies)
    p99 = latencies[len(latencies) * 99 // 100]
    cpu = sum(each.cpu_seconds for each in rounds) / len(latencies)
    times = (round(seconds * 1000, 3) for seconds in (median(latencies), p99, cpu))
    return Figures(contender, callers, len(latencies), median(rates), rates, *times)


def ratios(figures: Sequence[Figures], *, full_history: bool) -> dict[str, float | None]:
    """None for what this run did not measure. A peer counts in its fastest form."""
    busy = {f.contender: f.writes_per_second for f in figures if f.callers == CALLERS}
    lone = {f.contender: f.p50_ms for f in figures if f.callers == 1}
    peer = max((v for name, v in busy.items() if not name.startswith("sayso")), default=None)
    barrier = min((v for name, v in lone.items() if name.startswith("agentbarrier")), default=None)
    pairs = {
        "embedded_vs_best_peer": (busy["sayso, asyncio"], peer),
        "http_vs_best_peer": (busy["sayso, HTTP"], peer),
        "single_p50_vs_agentbarrier": (lone["sayso, asyncio"], barrier),
        "p50_1m_vs_10k": (lone.get(LARGE), lone.get(SMALL) if full_history else None),
    }
    return {name: round(a / b, 3) if a and b else None for name, (a, b) in pairs.items()}


def machine() -> dict[str, Any]:
    processor = platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if "model name" in line).partition(": ")[2]
    versions = {"python": platform.python_version(), "sqlite": sqlite3.sqlite_version}
    for name in ("sayso", "agentbarrier", "ctrlrun"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {
        "system": platform.system(),
        "processor": processor,
        "cores": os.cpu_count(),
        "memory_gb": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30),
        "load_before": round(os.getloadavg()[0], 2),
        **versions,
    }


def tables(figures: Sequence[Figures], measured: Mapping[str, float | None]) -> str:
    """Markdown, as docs/speed.md has it."""
    raw = [("Contender", "Callers", "Writes/s", "Range", "p50 ms", "p99 ms", "CPU ms/write")]
    for f in figures:
        spread = f"{min(f.rounds_per_second):.0f} to {max(f.rounds_per_second):.0f}"
        times = f"{f.p50_ms:.2f}", f"{f.p99_ms:.1f}", f"{f.cpu_ms_per_write:.2f}"
        raw.append((f.contender, str(f.callers), f"{f.writes_per_second:.0f}", spread, *times))
    verdicts = [("Ratio", "Measured", "Goal", "Result")]
    for name, value in measured.items():
        more_is_better, bound = _GOALS[name]
        goal = f"at {'least' if more_is_better else 'most'} {bound}"
        if value is None:
            verdicts.append((f"`{name}`", "", goal, "not measured"))
        else:
            met = value >= bound if more_is_better else value <= bound
            verdicts.append((f"`{name}`", f"{value:.2f}", goal, "met" if met else "missed"))
    return f"{_table(raw)}\n\n{_table(verdicts)}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled)
