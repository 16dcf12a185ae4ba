"""The world of the ordinary sources: its policy, and the intent behind each operation."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from functools import cache
from typing import Any
from unittest.mock import patch

from bench.faults import projects
from bench.faults.checker import Violation, check
from bench.faults.history import Effect, Limit, Policy, Records, Row, Rule
from bench.faults.intents import Intent, Judge, Story
from bench.faults.ordinary import tools
from bench.faults.ordinary.shop import Shop
from bench.faults.source import Chooser
from bench.faults.world import World
from sayso.audit import upkeep
from sayso.project.loading import Project

# What the agent in this task is trying to do.
INTENT: ContextVar[Intent] = ContextVar("intent")

_REVIEWED_ABOVE, _MOST_PER_ORDER, _DAY_SECONDS = 100, 400, 86_400
_PRICED = {name: each for name, each in tools.ADDERS.items() if each.is_priced}


class OrdinaryWorld(World):
    def __init__(self, choose: Chooser) -> None:
        super().__init__(choose)
        self.tools, self.story = tools.NAMES, Story()
        self.operations: defaultdict[Intent, list[str]] = defaultdict(list)
        self.shop = Shop(self.fault, self.happen, self.note, self.story)
        tools.SHOP.set(self.shop)
        # A node can die before it answers, so only the database sees every operation begin.
        connection = self.database.connection
        connection.create_function("proposed", 1, self._proposed)
        connection.execute(
            "CREATE TEMP TRIGGER intents AFTER INSERT ON operations"
            " BEGIN SELECT proposed(new.id); END"
        )

    @contextmanager
    def installed(self) -> Iterator[None]:
        # Sealing the log every second would take an eighth of the run. The ideal world does it.
        with super().installed(), patch.object(upkeep, "SEAL_SECONDS", 60.0):
            yield

    def _proposed(self, operation: str) -> None:
        self.story.intents[operation] = intent = INTENT.get()
        self.operations[intent].append(operation)
        self.note(f"{operation} is for {intent.record}")

    def state(self, operation: str) -> str | None:
        """None if its commit was undone."""
        query = "SELECT state FROM operations WHERE id = ?"
        row = self.database.connection.execute(query, [operation]).fetchone()
        return row[0] if row else None

    def release(self) -> tuple[Project, Policy]:
        return _loaded(self.build), _restated()

    async def at_rest(self) -> None:
        await self.shop.at_rest()

    def violations(self) -> list[Violation]:
        ledger = [Effect(each.operation, {}) for each in self.story.changes if each.operation]
        return [
            *check(self.rows, ledger, self.told, self.policies, tools.SETTERS),
            *Judge(Records(self.rows).audit, self.story).violations(),
        ]

    def figures(self) -> Counter[str]:
        return Judge(Records(self.rows).audit, self.story).figures()


@cache
def _loaded(build: int) -> Project:
    def rule(name: str) -> dict[str, Any]:
        review = {"above": f"{_REVIEWED_ABOVE}.00"} if name in _PRICED else "never"
        return {"callers": ["support"], "review": review, "reviewers": "finance"}

    limits = [
        {
            "name": name,
            "tools": [name],
            "per": "target" if adder.target else "arguments.order_id",
            "window": f"{_DAY_SECONDS}s",
            "amount": f"{_MOST_PER_ORDER}.00",
            "then": "refuse",
        }
        for name, adder in _PRICED.items()
    ]
    settings = {"tools": {name: rule(name) for name in tools.NAMES}, "limits": limits}
    return projects.load(settings, tools.toolset(build))


def _restated() -> Policy:
    def rule(name: str) -> Rule:
        above = Decimal(_REVIEWED_ABOVE) if name in _PRICED else None
        return Rule("support", "finance", above, repeat_seconds=0)  # intents tell what repeats

    def limit(name: str) -> Limit:
        def order(arguments: Row) -> str:
            return _PRICED[name].service.record(arguments["order_id"])

        return Limit([name], order, _DAY_SECONDS, amount=Decimal(_MOST_PER_ORDER))

    return Policy({name: rule(name) for name in tools.NAMES}, [limit(name) for name in _PRICED])
