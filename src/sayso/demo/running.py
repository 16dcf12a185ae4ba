"""Run the gate and the shop, each on a loopback port of its own."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from starlette.routing import Route

from sayso.controls import samples
from sayso.demo import folder as files
from sayso.demo import sign_in
from sayso.demo.shop import service
from sayso.project.gate import Gate
from sayso.receiver import Guard
from sayso.server import listening

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Demo:
    folder: Path
    gate: Gate
    guard: Guard
    url: str
    shop_url: str
    ledger: Path
    tokens: dict[str, str]
    lab_url: str | None

    @property
    def inbox_url(self) -> str:
        return f"{(self.gate._site.public_url or self.url).rstrip('/')}/inbox"


@contextmanager
def running(folder: Path, port: int, lab: Sequence[Route] = ()) -> Iterator[Demo]:
    """`lab` is the policy lab's pages, which this layer cannot import."""
    folder = folder.absolute()
    with ExitStack() as stack:
        stack.enter_context(files.occupied(folder))
        gate = Gate(folder / "sayso.toml")
        # By the file alone: SAYSO_ENVIRONMENT must not open a production project to everyone.
        if not gate._project.is_written_for_development:
            samples.refuse(
                "`sayso demo` adds sample people, and signs anyone in as them with one click."
                ' Use `sayso serve` with a new database, or set environment = "development".'
            )
        gate_socket, shop_socket = (
            stack.enter_context(listening.bind(_LOOPBACK, number)) for number in (port, 0)
        )
        url, shop_url = listening.url_of(gate_socket), listening.url_of(shop_socket)
        key, ledger = secrets.token_hex(16), folder / "shop.db"
        kept = files.kept_tokens(folder, gate)
        files.write_private(folder / "shop.json", json.dumps({"url": shop_url, "key": key}))
        loop = stack.enter_context(listening.loop_in_a_thread())
        # The gate stops first: the writes that it drains need the shop, which needs the gate's API.
        servers = stack.enter_context(ExitStack())
        stack.enter_context(loop.wrap_async_context_manager(gate._on_its_own_loop()))
        tokens = files.enrol(folder, gate, kept)
        guard = servers.enter_context(Guard(url, tokens["shop"]))
        shop = service.build(ledger, guard, key)
        apps = {gate_socket: sign_in.around(gate, tokens, lab), shop_socket: shop}
        servers.enter_context(loop.wrap_async_context_manager(listening.serving(apps)))
        files.write_shell_files(folder, url, tokens)
        ready = {"url": url, "shop_url": shop_url, "ledger": str(ledger), "tokens": tokens}
        files.write_private(folder / "demo.json", json.dumps(ready, indent=2))
        lab_url = f"{url}/lab" if lab and not gate._site.public_url else None
        yield Demo(folder, gate, guard, url, shop_url, ledger, tokens, lab_url)
