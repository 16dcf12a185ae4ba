"""The world of the ideal sources: exact ids, complete lists, and an expert's declarations.

Nine tools cover the guarded, keyed, observable and blind classes of receiver. They meet more faults
of the gate and of authority than the ordinary ones do:

- a crash before or after each commit, or an error with the commit undone or kept;
- kills, pauses of up to 20 seconds (the lease is 6), and rolling deploys of a new build;
- writes that are not sent, declined, lost, late, delivered twice or altered;
- reads that fail, lag or are stale;
- halts, lost roles, disabled principals, withdrawn approvals, revoked grants, expiry, four policies
  and two limits;
- retries with and without keys, the same call twice at once, edits, rejections and cancellations.

Only receivers that enforce an id or a version get a delivery twice, and a run fails if one without
keys gets a second send. A simulated owner records findings, but never for an `unknown` at a guarded
receiver.
"""

import sayso
from bench.faults import projects
from bench.faults.checker import Violation, check
from bench.faults.history import Effect, Policy, Told
from bench.faults.source import RECEIVERS, SOURCE, Chooser, Request, Source
from bench.faults.world import World
from sayso.kernel.model.proposals import target_name, write_digest
from sayso.project.loading import Project
from sayso.wire import routes


class IdealWorld(World):
    def __init__(self, choose: Chooser) -> None:
        super().__init__(choose)
        self.tools, self.terms = list(RECEIVERS), projects.TERMS[0]
        self.source = Source(self.fault, self._redeem)
        SOURCE.set(self.source)

    def release(self) -> tuple[Project, Policy]:
        return projects.loaded(self.terms, self.build), projects.restated(self.terms)

    async def at_rest(self) -> None:
        await self.source.at_rest()

    def violations(self) -> list[Violation]:
        ledger = [
            Effect(each.operation, {"account_id": each.account_id, "amount": each.amount})
            for each, *_ in self.source.ledger
        ]
        found = check(self.rows, ledger, self.told, self.policies)
        for (tool, name), sends in self.source.sends.items():
            if sends > 1 and not RECEIVERS[tool].keyed:
                found.append(Violation("once", name, f"was sent {sends} times to {tool}"))
        return found

    async def _redeem(self, request: Request) -> None:
        digest = write_digest(
            operation=request.operation,
            tenant="default",
            tool=request.tool,
            target=target_name("account", request.account_id),
            values={"account_id": request.account_id, "amount": request.amount},
            expected_version=request.expected_version,
        )
        fields = {"id": request.operation, "write_digest": digest}
        try:
            await self.ask("receiver", lambda client: client._send(routes.REDEEM, **fields))
        except sayso.Forbidden as refusal:
            raise sayso.Declined(refusal.code) from None
        except sayso.SaysoError:
            raise ConnectionError from None
        self.tell(Told("redeemed", request.operation))
