"""`python -m bench`: measure every contender in turn, round after round."""

import argparse
import gc
import json
import logging
import math
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from bench.speed import load, report
from bench.speed.field import LONG_HISTORY, WAITING, Field, Heat
from bench.speed.offline import Offline

_TURNS_OF_GROWTH = 10
_FEWEST_ROUNDS = 3


def main() -> int:
    options = _parser().parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that PostgreSQL is stopped too
    logging.getLogger("sayso").setLevel(logging.ERROR)  # each new gate says its build is off
    offline, machine = Offline(), report.machine()
    sys.addaudithook(offline)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.unlink(missing_ok=True)  # a run that fails must not leave older figures
    try:
        with ExitStack() as stack:
            # Not in the system's temporary folder: that is often memory, where a sync is free.
            scratch = tempfile.TemporaryDirectory(prefix="speed-", dir=options.output.parent)
            field = Field(options, Path(stack.enter_context(scratch)).resolve(), stack, offline)
            figures = race(field.heats, options.rounds, options.writes, deadline)
            memory = _memory(field, options.writes)
        offline.require_silence()
    except load.Invalid as error:
        print(f"No figures: {error}", file=sys.stderr)
        return 1
    is_full = {"history": options.stored == LONG_HISTORY, "crowd": options.waiting == WAITING}
    ratios = report.ratios(figures, memory, **is_full)
    raw = {
        "figures": [asdict(each) for each in figures],
        "best_rates": [asdict(each) for each in report.best_rates(figures)],
        "memory": asdict(memory),
        "settings": {n: getattr(options, n) for n in ("rounds", "writes", "stored", "waiting")},
        "machine": machine,
    }
    options.output.write_text(json.dumps(ratios | raw, indent=2) + "\n")
    print(report.tables(figures, memory, ratios), end="\n\n")
    print(f"Rounds: {len(figures[0].rounds_per_second)}", end=", ")
    print(", ".join(f"{name}: {value}" for name, value in machine.items()))
    return 0


def _memory(field: Field, writes: int) -> report.Memory:
    """Growth is taken after the rounds, which have filled the server's bounded caches."""
    print("Watching a server's memory", file=sys.stderr)
    server = field.servers[field.busiest.name]
    load.measure(field.busiest, writes, report.CALLERS)
    before = server.ask("memory")
    for _ in range(_TURNS_OF_GROWTH):
        load.measure(field.busiest, writes, report.CALLERS)
    peaks = {name: peak for name, each in field.servers.items() if (peak := each.ask("peak"))}
    return report.Memory(peaks, before, server.ask("memory"), _TURNS_OF_GROWTH * writes)


def race(
    heats: Sequence[Heat], rounds: int, writes: int, deadline: float = math.inf
) -> list[report.Figures]:
    for contender, callers in heats:
        if contender.has_policy:
            load.require_policy(contender)
        load.measure(contender, min(writes, 32 + 3 * callers), callers)  # to warm up
    results: dict[Heat, list[load.Round]] = {heat: [] for heat in heats}
    began = time.monotonic()
    for number in range(rounds):
        now = time.monotonic()
        if number >= _FEWEST_ROUNDS and now + (now - began) / number > deadline:
            print(f"Stopping after {number} rounds: another would not end in time", file=sys.stderr)
            break
        print(f"Round {number + 1} of {rounds}", file=sys.stderr)
        # Back and forth, so that a machine that slows down or speeds up favours nobody.
        for contender, callers in reversed(heats) if number % 2 else heats:
            gc.collect()
            count = writes if callers == report.CALLERS else max(writes // 4, 1)
            results[contender, callers].append(load.measure(contender, count, callers))
    return [report.summarise(each.name, callers, got) for (each, callers), got in results.items()]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description="Measure Sayso's speed.")
    add = parser.add_argument
    add("--rounds", type=_positive, default=7, help="turns for each contender (7)")
    add("--minutes", type=_positive, default=7, help="fewer rounds, down to 3, to end by then (7)")
    add("--writes", type=_positive, default=640, help="per turn at 32 callers; else 1/4 (640)")
    add("--stored", type=_size, default=LONG_HISTORY, help="the long history; 0: none (1000000)")
    add(
        "--waiting", type=_size, default=WAITING, help="clients, each of 10 pending; 0: none (1000)"
    )
    add("--no-postgres", action="store_true", help="leave out PostgreSQL")
    add("--no-peers", action="store_true", help="measure Sayso alone")
    add("--output", type=Path, default=Path("build/speed.json"), help="databases go beside it")
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)


def _size(text: str) -> int:
    if not text.isdecimal() or int(text) == 1:
        raise argparse.ArgumentTypeError("must be 0, or a whole number above 1")
    return int(text)
