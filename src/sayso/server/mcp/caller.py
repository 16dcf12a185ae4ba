"""Who sent one request, and their only way to the engine."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sayso.identity.delegation import Bearer
from sayso.kernel.model.principals import Identity
from sayso.node import large
from sayso.policy.compiled import Policy
from sayso.server.api import problems
from sayso.tools.declaration import Declaration
from sayso.values.errors import SaysoError
from sayso.wire import replies, routes
from sayso.wire.routes import In, Out, Route

Handle = Callable[[Route[Any, Any], Bearer, Callable[[], Any]], Awaitable[Any]]

_FRESH_SECONDS = 0.01


@dataclass(frozen=True, slots=True)
class Caller:
    handle: Handle
    credential: Bearer
    identity: Identity
    tools: Mapping[str, Declaration]
    policy: Policy
    identified_at: float = field(default_factory=time.monotonic)

    async def send(self, route: Route[In, Out], **fields: Any) -> Out:
        """The credential is checked again after any pause, such as a slow body or a wait."""
        is_fresh = time.monotonic() - self.identified_at < _FRESH_SECONDS
        bearer = self.identity if is_fresh else self.credential
        try:
            parsing = large.Parsing if large.is_given(fields) else partial
            reply: Out = await self.handle(route, bearer, parsing(route.parse, fields))
        except Exception as error:
            raise presentable(error) from None
        return reply

    async def get(self, name: str, wait: float | None = None) -> replies.Operation | replies.Plan:
        if name.startswith("plan_"):
            return await self.send(routes.PLAN, id=name, wait=wait)
        return await self.send(routes.OPERATION, id=name, wait=wait)

    def might_call(self, tool: str) -> bool:
        return self.policy.tools[tool].might_permit(self.identity.caller)


def presentable(error: Exception) -> SaysoError:
    """The SDK would log any other exception's message, and send it to the client."""
    return problems.presentable(error, "POST /mcp")
