"""One case's gate. It records what passes between it and the receiver, in both directions."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

from sayso import service
from sayso.drill.relay import Relay
from sayso.drill.samples import Supply
from sayso.harness.gate import ScratchGate, taken_over
from sayso.project.loading import Project
from sayso.tools.context import Attempt, NotSent
from sayso.tools.declaration import Declaration
from sayso.values.documents import Document
from sayso.values.errors import Forbidden, SaysoError
from sayso.wire import routes


@dataclass
class Delivery:
    operation_id: str
    error: BaseException | None = None


class DrillGate(ScratchGate):
    def __init__(
        self, project: Project, tool: Declaration, supply: Supply, relay: Relay | None
    ) -> None:
        super().__init__(project, tool)
        self._supply, self._relay = supply, relay
        self._requests_before: dict[str, int] = {}
        self.receiver_token = ""
        self.deliveries: list[Delivery] = []
        self.redemptions: list[str] = []  # the gate's answers: "yes", "none", or a refusal's code
        self.is_down = self.readback_is_down = False
        if tool.readback:
            function = taken_over(tool.readback.function, self._read_back)
            self.stand_in.readback = replace(tool.readback, function=function)

    async def _read_back(self, /, _attempt: Attempt, **values: Any) -> Any:
        assert self.tool.readback
        if self.readback_is_down:
            raise ConnectionError
        return await self.invoke(self.tool.readback.function, _attempt)

    async def deliver(self, attempt: Attempt) -> Any:
        operation_id = attempt.operation_id
        if self._relay and operation_id:
            await self._relay.announce(operation_id, self._redeem)
        if self._supply.samples.requests and operation_id not in self._requests_before:
            before = await asyncio.to_thread(self._supply.number, "requests", operation_id)
            self._requests_before.setdefault(operation_id, before)
        self.deliveries.append(delivery := Delivery(operation_id))
        try:
            return await super().deliver(attempt)
        except BaseException as error:
            delivery.error = error
            raise

    def requests(self) -> int:
        """How many write requests the receiver has had from this gate."""
        if not self._supply.samples.requests:
            return sum(not isinstance(each.error, NotSent) for each in self.deliveries)
        counted = self._requests_before.copy().items()  # the gate may be adding to it
        return sum(self._supply.number("requests", each) - before for each, before in counted)

    async def _redeem(self, operation_id: str, write_digest: str) -> Document:
        fields = {"id": operation_id, "write_digest": write_digest}
        try:
            if not self.is_down:
                redeemed = await service.handle(
                    self.engine,
                    routes.REDEEM,
                    self.receiver_token,
                    lambda: routes.REDEEM.parse(fields),
                )
                self.redemptions.append("yes")
                return {"redeemed": redeemed.model_dump(mode="json")}
        except Forbidden as error:
            self.redemptions.append(error.code)
            return {"refused": error.message, "code": error.code}
        except SaysoError:
            pass  # its case has ended
        self.redemptions.append("none")
        return {}
