"""What the engine knows of a tool that another server defines, and may redefine at any time."""

from typing import Protocol

from sayso.tools.context import Declined, NotSent
from sayso.values.documents import Document


class Upstream(Protocol):
    def start(self) -> None:
        """Connect in the background. The gate does not wait for it."""

    async def stop(self) -> None:
        """End the connection, and any process that was started for it."""

    async def check(self, tool: str, *, afresh: bool) -> None:
        """Raises `Drifted`, or `NotSent` if the server cannot be asked."""

    def drift(self, tool: str) -> str | None:
        """How the tool differed from its pin when that was last checked."""


class Drifted(NotSent):
    """The server is not the one that was pinned. The message quotes nothing from the server."""


class ErrorResult(Exception):
    """The server answered with an error, which is kept. It does not show what was applied."""

    def __init__(self, message: str, result: Document | None) -> None:
        super().__init__(message)
        self.result = result


class DeclinedResult(ErrorResult, Declined):
    """An error that is known to mean that nothing was applied."""
