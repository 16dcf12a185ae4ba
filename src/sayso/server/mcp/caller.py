"""Who sent one request, and their only way to the engine."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sayso.identity.delegation import Credential
from sayso.kernel.principals import Identity
from sayso.node.runtime import log, whereabouts
from sayso.policy.compiled import Policy
from sayso.tools.declaration import Declaration
from sayso.values.errors import ConfigError, SaysoError, Unavailable
from sayso.wire.routes import In, Out, Route

Handle = Callable[[Route[Any, Any], Credential, Callable[[], Any]], Awaitable[Any]]


@dataclass(frozen=True, slots=True)
class Caller:
    handle: Handle
    credential: Credential
    identity: Identity
    tools: Mapping[str, Declaration]
    policy: Policy

    async def send(self, route: Route[In, Out], **fields: Any) -> Out:
        """The credential is checked again each time, so a long wait does not outlive it."""
        try:
            reply: Out = await self.handle(route, self.credential, lambda: route.parse(fields))
        except Exception as error:
            raise presentable(error) from None
        return reply

    def might_call(self, tool: str) -> bool:
        return self.policy.tools[tool].might_permit(self.identity.caller)


def presentable(error: Exception) -> SaysoError:
    """The SDK would log and send any other exception's message, which may quote a secret."""
    if isinstance(error, ConfigError):
        log.error("The gate cannot start: %s", error)
        return Unavailable("The gate cannot start. Its log says why.")
    if isinstance(error, SaysoError):
        return error
    log.error("POST /mcp failed: %s", whereabouts(error))
    return SaysoError("The gate failed. Its log says where.")
