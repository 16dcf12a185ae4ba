"""The policies and builds that the simulation moves between, for the gate and for the checker."""

import tempfile
from contextlib import chdir
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

import sayso
from bench.faults import source
from bench.faults.history import Limit, Policy, Rule
from sayso.project import loading

REQUEST_SECONDS = 60
KEY_VARIABLE = "SIMULATED_AUDIT_KEY"


class Terms(NamedTuple):
    above: int | None
    quorum: int
    valid_seconds: int
    callers: str
    most_per_account: int


TERMS = (
    Terms(above=100, quorum=1, valid_seconds=20, callers="support", most_per_account=500),
    Terms(above=50, quorum=2, valid_seconds=10, callers="support", most_per_account=350),
    Terms(above=None, quorum=1, valid_seconds=20, callers="support", most_per_account=500),
    Terms(above=100, quorum=1, valid_seconds=20, callers="senior", most_per_account=500),
)
_CALLS_PER_AGENT, _WINDOW_SECONDS = 12, 30


@cache
def loaded(terms: Terms, build: int) -> loading.Project:
    rule = {
        "callers": [terms.callers],
        "review": "never" if terms.above is None else {"above": f"{terms.above}.00"},
        "reviewers": "finance",
        "quorum": terms.quorum,
        "valid_for": f"{terms.valid_seconds}s",
        "expires_after": f"{REQUEST_SECONDS}s",
    }
    every: dict[str, Any] = {"tools": list(source.RECEIVERS), "window": f"{_WINDOW_SECONDS}s"}
    money = {"per": "target", "amount": f"{terms.most_per_account}.00", "then": "refuse"}
    settings = {
        "tools": dict.fromkeys(source.RECEIVERS, rule),
        "limits": [
            {"name": "money", **every, **money},
            {"name": "calls", **every, "per": "agent", "count": _CALLS_PER_AGENT},
        ],
    }
    return load(settings, source.toolset(build))


def load(settings: dict[str, Any], tools: sayso.Toolset) -> loading.Project:
    common = {"environment": "development", "audit": {"key": {"env": KEY_VARIABLE}}}
    with tempfile.TemporaryDirectory() as empty, chdir(empty):  # so that it finds no Cedar files
        return loading.load(common | settings, [tools])


def restated(terms: Terms) -> Policy:
    above = None if terms.above is None else Decimal(terms.above)
    rule = Rule(terms.callers, "finance", above, terms.quorum, terms.valid_seconds)
    tools = list(source.RECEIVERS)
    limits = [
        Limit(tools, "target", _WINDOW_SECONDS, amount=Decimal(terms.most_per_account)),
        Limit(tools, "caller", _WINDOW_SECONDS, count=_CALLS_PER_AGENT, refuses=False),
    ]
    return Policy(dict.fromkeys(tools, rule), limits)
