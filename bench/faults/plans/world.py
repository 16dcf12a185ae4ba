"""The world of plans: its policy, its backups, and how a day in it is judged."""

import asyncio
import json
import time
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from bench.faults import actors, checker, plan_checks, projects
from bench.faults.checker import Violation
from bench.faults.history import Effect, Limit, Policy, Records, Rule
from bench.faults.plan_checks import Story
from bench.faults.plans import depot
from bench.faults.source import LATEST_SECONDS, Chooser
from bench.faults.world import World
from sayso.db.sqlite.store import SqliteTx
from sayso.node.runtime import new_id
from sayso.project.loading import Project
from sayso.restore import restores_sql

_VALID_SECONDS, _WINDOW_SECONDS, _MOST_PER_ORDER = 60, 60, 400
_REFUNDS = [tool for tool in depot.TOOLS if tool.startswith("refund")]
_MOST_WAITS = 150


def _rule(tool: str) -> Rule:
    """Refunds need people above 100.00, and two on one kind of order. A recall always needs one."""
    above = {"refund": Decimal(100), "recall": Decimal(0)}.get(tool.split("_")[0])
    above = Decimal(0) if tool == "move_tagged" else above
    return Rule("support", "finance", above, 2 if tool == "refund_tagged" else 1, _VALID_SECONDS)


POLICY = Policy(
    {tool: _rule(tool) for tool in depot.TOOLS},
    [Limit(_REFUNDS, "target", _WINDOW_SECONDS, amount=Decimal(_MOST_PER_ORDER))],
)


@cache
def _loaded(build: int) -> Project:
    reviews: dict[Decimal | None, Any] = {None: "never", Decimal(0): "always"}
    tools = {
        tool: {
            "callers": [rule.callers],
            "review": reviews.get(rule.above, {"above": f"{rule.above}.00"}),
            "reviewers": rule.reviewers,
            "quorum": rule.quorum,
            "valid_for": f"{_VALID_SECONDS}s",
            "expires_after": f"{projects.REQUEST_SECONDS}s",
        }
        for tool, rule in POLICY.rules.items()
    }
    limit = {"name": "money", "tools": _REFUNDS, "per": "target", "window": f"{_WINDOW_SECONDS}s"}
    limit |= {"amount": f"{_MOST_PER_ORDER}.00", "then": "refuse"}
    return projects.load({"tools": tools, "limits": [limit]}, depot.toolset(build))


class Backup(NamedTuple):
    database: bytes
    told: int  # how many answers had been given
    story: Story


class PlanWorld(World):
    def __init__(self, choose: Chooser) -> None:
        super().__init__(choose)
        self.tools, self.depot, self.story = depot.TOOLS, depot.Depot(self.fault), Story()
        self.has_been_restored = False
        self.stale_looks: Counter[str] = Counter()  # by a digest that was current
        self._may_start = asyncio.Event()
        self._may_start.set()
        self._found_earlier: list[Violation] = []
        depot.DEPOT.set(self.depot)

    def release(self) -> tuple[Project, Policy]:
        return _loaded(self.build), POLICY

    async def start(self, after_seconds: float = 0) -> None:
        await asyncio.sleep(after_seconds)
        await self._may_start.wait()
        await super().start()

    def back_up(self) -> Backup:
        it = self.story
        kept = Story(answers=[*it.answers], left_out={*it.left_out}, cancelled={*it.cancelled})
        return Backup(self.database.connection.serialize(), len(self.told), kept)

    async def restore(self, backup: Backup) -> None:
        """As `sayso restore` does. What the gate is about to forget is judged first."""
        self._may_start.clear()
        for node in list(self.nodes):
            self.crash(node)
        await asyncio.sleep(LATEST_SECONDS + 1)
        self._found_earlier = self.violations()
        connection, now = self.database.connection, time.time()
        connection.deserialize(backup.database)
        connection.execute("UPDATE rules SET nodes = 0, questioned = 0")
        restores_sql.mark(
            SqliteTx(connection, now), "default", new_id("halt", now), new_id("restore", now)
        )
        claimed = {name for (name,) in self.rows("SELECT id FROM operations WHERE claimed_at")}
        self.story = replace(
            backup.story,
            may_be_left_out=self.story.may_be_left_out,
            forgotten=self.depot.sends.keys() - claimed,
        )
        del self.told[backup.told :]
        self.has_been_restored = True
        self._may_start.set()

    async def at_rest(self) -> None:
        for seconds in range(_MOST_WAITS):
            if not self.rows("SELECT 1 FROM plans WHERE phase <> 'ended'"):
                break
            await asyncio.sleep(seconds)
        await self.depot.at_rest()
        for (name,) in self.rows("SELECT id FROM plans ORDER BY id"):
            self.story.final.append(await self._as_shown(name))

    async def _as_shown(self, plan_id: str) -> dict[str, Any]:
        plan = await actors.insist(self, "owner", lambda client: client.get_plan(plan_id))
        assert plan
        return plan.model_dump(mode="json")

    def violations(self) -> list[Violation]:
        source, forgotten = self.depot, self.story.forgotten
        known = [it for it in source.ledger if it.operation not in forgotten]
        ledger = [Effect(it.operation, it.values) for it in known]
        found = checker.check(self.rows, ledger, self.told, self.policies)
        found = [each for each in found if each.operation not in forgotten]
        could_be_known = source.as_it_could_be_known
        story = replace(
            self.story,
            landed=[each.operation for each in source.ledger],
            changes=[could_be_known(each) for each in source.changes],
            overwrote={name: could_be_known(each) for name, each in source.overwrote.items()},
            read_at=source.read_at,
        )
        found += plan_checks.check(Records(self.rows), story, POLICY)
        return [*self._found_earlier, *found, *self._repeats()]

    def _repeats(self) -> list[Violation]:
        """Across a restore too. No two jobs share an amount or a text, but addresses come back."""
        first: dict[str, int] = {}
        found = []
        for number, it in enumerate(self.depot.ledger):
            what = it.operation if "address" in it.values else json.dumps([it.tool, it.values])
            if first.setdefault(what, number) != number:
                found.append(Violation("once", it.operation, f"landed again: {what}"))
        return found

    def figures(self) -> Counter[str]:
        figures: Counter[str] = Counter()
        for plan in self.story.final:
            figures["plans"] += 1
            figures[f"plans that ended {plan['state']}"] += 1
            made = [it["target"] for it in plan["steps"] if it["id"] in self.depot.sends]
            figures["plans that sent several steps to one record"] += len(set(made)) < len(made)
        asked = self.rows(
            "SELECT plan_id, target, MIN(recorded_at) FROM audit a JOIN operations o"
            " ON o.id = a.operation_id WHERE event = 'pending' AND plan_id IS NOT NULL"
            " AND detail ->> 'code' = 'change_unclear' GROUP BY 1, 2 ORDER BY 1, 2"
        )
        for plan_id, target, at in asked:
            figures["questions about who changed a record"] += 1
            if not self._had_company(plan_id, target, at):
                figures[f"of those, needless, on a {target.split(':')[0]} record"] += 1
        return figures

    def _had_company(self, plan_id: str, target: str, until: float) -> bool:
        own = dict(self.rows(f"SELECT id, created_at FROM operations WHERE plan_id = '{plan_id}'"))
        since = min(own.values()) - LATEST_SECONDS
        return any(
            (it.target == target and it.operation not in own and since < it.at < until)
            for it in self.depot.changes
        )
