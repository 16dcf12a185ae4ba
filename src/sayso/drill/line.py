"""The line between one case's gate and the receiver: what passed over it, in both directions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sayso import service
from sayso.drill import samples as sampling
from sayso.drill.relay import Relay
from sayso.drill.samples import Samples
from sayso.node.runtime import Engine
from sayso.project.interception import Interceptor, taken_over
from sayso.tools.context import Attempt, NotSent
from sayso.tools.declaration import Declaration
from sayso.values.documents import Document
from sayso.values.errors import Forbidden, SaysoError
from sayso.wire import routes
from sayso.writes.sources import FAULTS


@dataclass
class Delivery:
    attempt: Attempt
    error: BaseException | None = None


class Line(Interceptor):
    def __init__(
        self, tool: Declaration, engine: Callable[[], Engine], samples: Samples, relay: Relay | None
    ) -> None:
        super().__init__(tool, engine)
        self._samples, self._relay = samples, relay
        self._requests_before: dict[str, int] = {}
        self.receiver_token = ""
        self.deliveries: list[Delivery] = []
        self.redemptions: list[str] = []  # the gate's answers: "yes", "none", or a refusal's code
        self.gate_is_down = self.readback_is_down = False
        if readback := tool.readback:

            async def read(_attempt: Attempt, **values: Any) -> Any:
                if self.readback_is_down:
                    raise ConnectionError
                return await self.invoke(readback.function, _attempt)

            self.stand_in.readback = replace(readback, function=taken_over(readback.function, read))

    async def deliver(self, attempt: Attempt) -> Any:
        operation_id = attempt.operation_id
        if self._relay and operation_id:
            await self._relay.announce(operation_id, self._redeem)
        if self._samples.requests and operation_id not in self._requests_before:
            before = await sampling.number(self._samples, "requests", operation_id)
            self._requests_before.setdefault(operation_id, before)
        self.deliveries.append(delivery := Delivery(attempt))
        try:
            return await super().deliver(attempt)
        except FAULTS as error:
            delivery.error = error
            raise

    async def requests(self) -> int:
        if not self._samples.requests:
            return sum(not isinstance(each.error, NotSent) for each in self.deliveries)
        counts = [
            await sampling.number(self._samples, "requests", operation_id) - before
            for operation_id, before in self._requests_before.items()
        ]
        return sum(counts)

    async def _redeem(self, operation_id: str, write_digest: str) -> Document:
        fields = {"id": operation_id, "write_digest": write_digest}
        try:
            if not self.gate_is_down:
                redeemed = await service.handle(
                    self._engine(),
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
