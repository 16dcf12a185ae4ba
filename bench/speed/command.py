"""`python -m bench`: measure every contender in turn, round after round."""

import argparse
import gc
import json
import logging
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from bench.speed import history, load, ours, report
from bench.speed.offline import Offline

_SHORT_HISTORY, _LONG_HISTORY = 10_000, 1_000_000

Heat = tuple[load.Contender, int]  # and its number of callers


def main() -> int:
    options = _parser().parse_args()
    logging.getLogger("sayso").setLevel(logging.ERROR)  # each new gate says its build is off
    offline, machine = Offline(), report.machine()
    sys.addaudithook(offline)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.unlink(missing_ok=True)  # a run that fails must not leave older figures
    try:
        with ExitStack() as stack:
            # Not in the system's temporary folder: that is often memory, where a sync is free.
            scratch = tempfile.TemporaryDirectory(prefix="speed-", dir=options.output.parent)
            heats = _heats(options, Path(stack.enter_context(scratch)).resolve(), stack, offline)
            figures = race(heats, options.rounds, options.writes)
        offline.require_silence()
    except load.Invalid as error:
        print(f"No figures: {error}", file=sys.stderr)
        return 1
    ratios = report.ratios(figures, full_history=options.stored == _LONG_HISTORY)
    settings = {name: getattr(options, name) for name in ("rounds", "writes", "stored")}
    raw = {"figures": [asdict(each) for each in figures], "settings": settings, "machine": machine}
    options.output.write_text(json.dumps(ratios | raw, indent=2) + "\n")
    print(report.tables(figures, ratios), end="\n\n")
    print(", ".join(f"{name}: {value}" for name, value in machine.items()))
    return 0


def _heats(
    options: argparse.Namespace, folder: Path, stack: ExitStack, offline: Offline
) -> list[Heat]:
    peers = [] if options.no_peers else _peers(folder, stack)
    aged: list[Heat] = []
    if options.stored:
        sizes = {report.SMALL: min(_SHORT_HISTORY, options.stored), report.LARGE: options.stored}
        for number, (name, size) in enumerate(sizes.items()):
            print(f"Storing {size:,} operations", file=sys.stderr)
            history.grow(folder / f"history-{number}", size)
            aged.append((ours.InTasks(folder / f"history-{number}", stack, name), 1))
    served = ours.OverHttp(folder / "http", stack)
    offline.server = served.address
    embedded = ours.InTasks(folder / "tasks", stack), ours.InThreads(folder / "threads", stack)
    contenders = [*embedded, served, *peers]
    return [(each, callers) for callers in (report.CALLERS, 1) for each in contenders] + aged


def _peers(folder: Path, stack: ExitStack) -> list[load.Contender]:
    try:
        from bench.speed.peers import ALL
    except ModuleNotFoundError as error:
        advice = "Run `make bench`, or pass --no-peers."
        raise load.Invalid(f"{error.name} is not installed. {advice}") from None
    return [peer(folder / peer.__name__, stack) for peer in ALL]


def race(heats: Sequence[Heat], rounds: int, writes: int) -> list[report.Figures]:
    for contender, callers in heats:
        load.require_policy(contender)
        load.measure(contender, min(writes, 4 * report.CALLERS), callers)  # to warm up
    results: dict[Heat, list[load.Round]] = {heat: [] for heat in heats}
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", file=sys.stderr)
        # Back and forth, so that a machine that slows down or speeds up favours nobody.
        for contender, callers in reversed(heats) if number % 2 else heats:
            gc.collect()
            count = writes if callers > 1 else max(writes // 4, 1)
            results[contender, callers].append(load.measure(contender, count, callers))
    return [report.summarise(each.name, callers, got) for (each, callers), got in results.items()]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description="Measure Sayso's speed.")
    add = parser.add_argument
    add("--rounds", type=_positive, default=7, help="turns for each contender (7)")
    add("--writes", type=_positive, default=1000, help="per turn; a lone caller makes 1/4 (1000)")
    add("--stored", type=_size, default=_LONG_HISTORY, help="the long history; 0: none (1000000)")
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
