"""Prometheus metrics. They are in no registry, so gates in one process do not meet."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from sayso.node.counters import BOUNDS_SECONDS, Counters
from sayso.node.runtime import Engine
from sayso.node.vitals import Vitals
from sayso.node.vitals_sql import OPEN, Backlog
from sayso.values.errors import Overloaded
from sayso.wire.routes import CALL

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass
class _Scrape:
    engine: Engine
    vitals: Vitals

    def collect(self) -> Iterator[Metric]:
        yield from _of_the_database(self.engine, self.vitals)
        yield from _of_this_node(self.engine, self.vitals)
        yield from _counted(self.engine.counters)


def render(engine: Engine, vitals: Vitals) -> bytes:
    return generate_latest(_Scrape(engine, vitals))


def _of_the_database(engine: Engine, it: Vitals) -> Iterator[Metric]:
    # A series that is missing cannot be told from a gate that is silent, so zeros are sent too.
    backlogs = {(tool, state): Backlog() for tool in engine.tools for state in OPEN} | it.open
    sizes = {key: each.size for key, each in backlogs.items()}
    ages = {key: each.seconds for key, each in backlogs.items()}
    yield _gauges("open_operations", "Operations that are not settled.", sizes, "tool", "state")
    yield _gauges("oldest_open_seconds", "The longest stay in this state.", ages, "tool", "state")
    yield _gauge("work_lag_seconds", "How late the gate's own work is.", it.overdue_seconds)
    yield _gauge("outbox_messages", "Notifications that are not delivered.", it.outbox.size)
    yield _gauge("outbox_lag_seconds", "The age of the oldest of those.", it.outbox.seconds)
    yield _gauge("audit_unsealed_entries", "Audit entries that are not sealed.", it.unsealed.size)
    yield _gauge("audit_lag_seconds", "The age of the oldest of those.", it.unsealed.seconds)
    yield _gauge("halts", "Halts in force.", it.halts)
    yield _gauge("reconciling", "1 from a restore until an owner ends that.", it.is_reconciling)


def _of_this_node(engine: Engine, it: Vitals) -> Iterator[Metric]:
    accepted = {(tool,): is_on for tool, is_on in it.accepted.items()}
    yield _gauges("build_accepted", "1 if this node's build is accepted.", accepted, "tool")
    yield _gauge("rules_current", "1 if this node has the rules in force.", it.is_current)
    yield _gauge("audit_sealing", "0 if this node cannot seal.", not engine.keyring.trouble)


def _counted(counters: Counters) -> Iterator[Metric]:
    moves = CounterMetricFamily(
        "sayso_operations", "Operations that entered a state.", labels=("tool", "state", "reason")
    )
    for (tool, state, code), count in counters.moves.items():
        moves.add_metric((tool, state.value, code), count)
    stays = HistogramMetricFamily(
        "sayso_state_seconds", "How long operations stayed in a state.", labels=("tool", "state")
    )
    bounds = [*(str(float(bound)) for bound in BOUNDS_SECONDS), "+Inf"]
    for (tool, state), each in counters.stays.items():
        buckets = list(zip(bounds, accumulate(each.counts), strict=True))
        stays.add_metric((tool, state.value), buckets, each.seconds)
    requests = CounterMetricFamily(
        "sayso_requests", "Requests, by error code or ok.", labels=("route", "outcome")
    )
    never_yet = {(CALL.method, CALL.path, Overloaded.code): 0}  # so that the first is an increase
    for (method, path, outcome), count in {**never_yet, **counters.requests}.items():
        requests.add_metric((f"{method} {path}", outcome), count)
    yield from (moves, stays, requests)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"sayso_{name}", meaning, float(value))


def _gauges(name: str, meaning: str, values: Mapping[Any, float], *labels: str) -> Metric:
    family = GaugeMetricFamily(f"sayso_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, float(value))
    return family
