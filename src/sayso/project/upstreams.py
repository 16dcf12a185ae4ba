"""Add an MCP server to a project's files, and pin it again. No gate need be running."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sayso.connectors.mcp import pins, review, settings
from sayso.connectors.mcp.declare import UpstreamTools
from sayso.connectors.mcp.launch import Launch
from sayso.project import loading
from sayso.project.files import parse_toml, read_text
from sayso.values import durations
from sayso.values.documents import Document
from sayso.values.errors import (
    Conflict,
    InvalidInput,
    NotFound,
    SettingError,
    did_you_mean,
)
from sayso.values.text import saved


@dataclass(frozen=True)
class Comparison:
    name: str
    live: pins.Pin
    changes: list[pins.Change]
    offered: Collection[str]  # the server's tools that sayso.toml lists
    is_listed: bool  # False: the command has changed, and was not run

    @property
    def is_drift(self) -> bool:
        return any(each.tool in (None, *self.offered) for each in self.changes)


def add(
    config: Path, name: str, table: Document, reads: Collection[str], prefix: str
) -> tuple[Path, pins.Pin]:
    """Nothing is written unless the server answers, and its section can be read back."""
    path = config / "sayso.toml" if config.is_dir() else config
    with loading.settings_in(config) as (present, folder, locate):
        taken = {n for each in present.upstreams.values() for n in _offered(each)}
    if name in present.upstreams:
        message = f"{path.name} has a server named {name} already. To pin it again, run:"
        raise Conflict(f"{message} sayso upstream accept {name}")
    try:
        server = loading.settings_of({"upstreams": {name: table}}).upstreams.get(name)
        if server is None:
            raise InvalidInput("must be in lower case.", field="NAME")
        pin = _look_at(Launch(name, server, folder), server)
    except SettingError as error:
        raise InvalidInput(str(error)) from None
    for each in reads:
        if each not in pin.tools:
            hint = did_you_mean(each, pin.tools)
            raise InvalidInput(f"the server has no tool {each!r}.{hint}", field="--read")
    section, before = review.section(name, table, pin, reads, prefix), read_text(path)
    section = ("\n" if before.endswith("\n") else "\n\n") + section
    server = loading.settings_of(parse_toml(before + section, path.name)).upstreams[name]
    UpstreamTools(name, server, folder, locate, pin)
    if shared := sorted(taken & _offered(server)):
        raise Conflict(f"Another server has a tool named {shared[0]}. Pass --prefix {name}_")
    pins.write(folder, name, pin)
    with path.open("ab") as file:
        file.write(saved.encode_like(path.read_bytes(), section))
    return path, pin


def _offered(server: settings.Server) -> set[str]:
    return {tool.name or name for name, tool in server.tools.items()}


def names(config: Path) -> list[str]:
    with loading.settings_in(config) as (present, _, _):
        return list(present.upstreams)


def compare(config: Path, name: str, *, may_run_new_command: bool) -> Comparison:
    with loading.settings_in(config) as (present, folder, _):
        if (server := present.upstreams.get(name)) is None:
            hint = did_you_mean(name, present.upstreams)
            raise NotFound(f"The project has no server named {name!r}.{hint}")
        launch = Launch(name, server, folder)
    try:
        pinned = pins.read(folder, name)
    except SettingError:  # written by hand, or lost: all of it is new
        pinned = pins.Pin(launch={}, server={}, tools={})
    is_listed = may_run_new_command or pinned.launch == launch.pinned
    as_launched = pinned.model_copy(update={"launch": launch.pinned})
    live = _look_at(launch, server) if is_listed else as_launched
    changes = list(pins.changes(pinned, live, dict.fromkeys([*pinned.tools, *live.tools])))
    return Comparison(name, live, changes, list(server.tools), is_listed)


def check_fits(config: Path, seen: Comparison) -> None:
    """A pin that sayso.toml contradicts would keep the whole gate from starting."""
    with loading.settings_in(config) as (present, folder, locate):
        server = present.upstreams[seen.name]
        if gone := [name for name in server.tools if name not in seen.live.tools]:
            path = ("upstreams", seen.name, "tools", gone[0])
            raise SettingError(path, "the server has no such tool now. Remove this table first.")
        UpstreamTools(seen.name, server, folder, locate, seen.live)


def accept(config: Path, seen: Comparison) -> None:
    """Pin exactly what was shown."""
    pins.write(config if config.is_dir() else config.parent, seen.name, seen.live)


def _look_at(launch: Launch, server: settings.Server) -> pins.Pin:
    return asyncio.run(review.look_at(launch, durations.seconds(server.timeout)))
