"""Keep the contenders off the network."""

from typing import Any

from bench.speed.load import Invalid


class Offline:
    """An audit hook that lets sockets reach the benchmark's own servers and nothing else."""

    def __init__(self) -> None:
        self.servers: list[tuple[str, int]] = []
        self._refused: list[object] = []

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
            address = arguments[1]
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            address = arguments[:2]
        else:
            return
        if address not in self.servers:
            self._refused.append(address)
            self.require_silence()

    def require_silence(self) -> None:
        """Asked again at the end, since a library may swallow the first refusal."""
        if self._refused:
            raise Invalid(f"Something tried to reach {self._refused[0]}.")
