"""`python -m bench.faults`: simulate, and report what happened and what was violated."""

import argparse
import multiprocessing
import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count, islice

from bench.faults import actors, simulation, source, store
from bench.faults.simulation import Outcome, Script

FAULTS = (
    *store.FATES,
    *source.DELIVERIES,
    *source.SECOND_DELIVERIES,
    *source.AT_THE_SOURCE,
    *actors.UPSETS,
    *("called twice at once", "request repeated", "approval withdrawn", "grant revoked"),
)
PATHS = (
    *("spent: rule", "spent: person", "spent: grant", "redeemed", "resent", "resolved: finding"),
    *("held: halted", "held: source_unavailable", "held: target_in_doubt", "ready: target_busy"),
    *("pending: approval_expired", "pending: limit_reached", "pending: possible_duplicate"),
    *("refused: access_revoked", "refused: limit_reached", "refused: record_changed"),
    *("refused: request_expired", "redemption_refused: write_differs"),
)
_STATES = ("succeeded", "unverified", "failed", "refused", "resolved")
_MOST_SHOWN = 20


def gaps(total: Outcome) -> list[str]:
    """What a run should have exercised, and did not."""
    endings = [
        (tool, state)
        for tool in source.RECEIVERS
        for state in ("unverified" if tool == "blind" else "succeeded", "failed", "refused")
    ]
    return [
        *(fault for fault in FAULTS if not total.faults[fault]),
        *(path for path in PATHS if not total.paths[path]),
        *(" ".join(ending) for ending in endings if not total.endings[ending]),
    ]


def report(total: Outcome) -> str:
    lines = [f"{'Receiver':24}" + "".join(f"{state:>12}" for state in _STATES)]
    for tool in source.RECEIVERS:
        lines.append(f"{tool:24}" + "".join(f"{total.endings[tool, s]:12,}" for s in _STATES))
    return "\n".join([*lines, *_table("Fault", total.faults), *_table("Path", total.paths)])


def _table(title: str, counts: Mapping[str, int]) -> list[str]:
    return ["", title, *(f"  {name:44}{counts[name]:10,}" for name in sorted(counts))]


def _seed(seed: int) -> tuple[str, Outcome]:
    outcome = simulation.at_random(seed)
    outcome.trace = []
    return f"--seed {seed}", outcome


def _script(script: Script) -> tuple[str, Outcome]:
    total = Outcome()
    for chosen, outcome in simulation.at_every_commit(script):
        if outcome.violations:
            return str(chosen), outcome
        total.add(outcome)
    return str(script), total


def _add(total: Outcome, results: Iterable[tuple[str, Outcome]]) -> None:
    for name, outcome in results:
        total.add(outcome)
        for each in outcome.violations[:_MOST_SHOWN]:
            print(f"{name}: [{each.invariant}] {each.operation or ''} {each.message}", flush=True)


def _replay(seed: int, only: str) -> int:
    outcome = simulation.at_random(seed)
    print("\n".join(line for line in outcome.trace if only in line))
    _add(Outcome(), [(f"--seed {seed}", outcome)])
    return int(bool(outcome.violations))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.faults", description=__doc__)
    option = parser.add_argument
    option("--operations", type=int, default=5_000, help="stop after at least this many")
    option("--minutes", type=float, default=float("inf"), help="or after this long")
    option("--first-seed", type=int, default=0)
    option("--jobs", type=int, default=os.cpu_count() or 1, help="processes")
    option("--every-commit", action="store_true", help="break each commit of each flow instead")
    option("--seed", type=int, help="replay this seed alone, and print its trace")
    option("--only", default="", help="with --seed: the lines with this text, such as an id")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.seed is not None:
        return _replay(options.seed, options.only)
    total, began, seeds = Outcome(), time.monotonic(), count(options.first_seed)
    missing: list[str]
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        if options.every_commit:
            _add(total, pool.imap(_script, simulation.scripts()))
            missing = [fate for fate in store.FATES if not total.faults[fate]]
        else:
            deadline = began + 60 * options.minutes
            while total.operations < options.operations and time.monotonic() < deadline:
                _add(total, pool.imap(_seed, list(islice(seeds, 2 * options.jobs))))
            missing = gaps(total)
            print(f"Seeds {options.first_seed} to {next(seeds) - 1}\n")
    print(report(total))
    kinds = Counter(each.invariant for each in total.violations)
    print(f"\n{total.operations:,} operations in {time.monotonic() - began:.0f} s.", end=" ")
    print(f"Violations: {dict(kinds) or 'none'}.")
    if missing:
        print(f"Never exercised, so this run proves too little: {', '.join(missing)}.")
    return int(bool(total.violations or missing))
