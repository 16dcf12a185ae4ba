"""The stdio bridge to a gate's MCP server, and the settings that make a client start it."""

import asyncio
import json
import os
import shutil
import sys
import sysconfig
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from sayso.cli import files
from sayso.cli.commands import Commands, Output
from sayso.cli.options import flag, option
from sayso.client.bridge import Bridge, Link
from sayso.values.errors import InvalidInput, Unauthenticated
from sayso.values.text import saved
from sayso.wire.requests import MAX_WAIT_SECONDS

commands = Commands("Agents")

_LONGEST_TOKEN = 16_000


class Client(StrEnum):
    CLAUDE_CODE = "claude-code"
    CLAUDE_DESKTOP = "claude-desktop"
    CODEX = "codex"
    CURSOR = "cursor"
    GEMINI = "gemini"
    VSCODE = "vscode"


_FILES = {
    Client.CLAUDE_CODE: ".mcp.json",
    Client.CLAUDE_DESKTOP: "claude_desktop_config.json",
    Client.CODEX: "~/.codex/config.toml",
    Client.CURSOR: "~/.cursor/mcp.json",
    Client.GEMINI: "~/.gemini/settings.json",
    Client.VSCODE: ".vscode/mcp.json",
}


@commands.add()
def mcp(
    out: Output,
    client: Annotated[
        Client | None,
        option("CLIENT", f"Only print the settings for one of: {', '.join(Client)}.", "--print"),
    ] = None,
    token_file: Annotated[
        Path | None, option("FILE", "Read the agent's token here, not in SAYSO_TOKEN.")
    ] = None,
    wait: Annotated[
        float | None, option("SECONDS", "Hold a waiting call this long, instead of mcp.wait.")
    ] = None,
    plans: Annotated[bool, flag("--plans", "Also offer the tool that proposes a plan.")] = False,
) -> None:
    """Give an MCP client the gate's tools, over standard input and output.

    It takes only an agent's token. With --print, it prints the settings that make a client start
    it.
    """

    if out.as_json and client is None:
        raise InvalidInput("--json goes with --print.", code="usage")
    if wait is not None and not 0 <= wait <= MAX_WAIT_SECONDS:
        raise InvalidInput(f"must be from 0 to {MAX_WAIT_SECONDS}.", field="--wait")
    token, notes = _token(token_file), out.warnings
    link = Link(None, token, wait, plans)

    async def work() -> None:
        try:
            if client:
                await link.require_agent()
                return
            if sys.stdin.isatty():
                notes.say("An MCP client starts this. For its settings, add --print CLIENT.")
            # A stream of its own: a thread that still reads sys.stdin would abort the exit.
            source = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
            await Bridge(link, out.file.buffer, notes.say).run(source)
        finally:
            await link.close()

    asyncio.run(work())
    if client:
        _print(out, client, _launch(link.url, token, token_file, wait, plans))


def _token(file: Path | None) -> str:
    if file is None:
        token = os.environ.get("SAYSO_TOKEN", "")
    else:
        with files.reading(file, "--token-file") as data:
            token = saved.leniently(data.read(2 * _LONGEST_TOKEN))
    if not token.strip():
        where = f"{file} is empty." if file else "Set SAYSO_TOKEN, or pass --token-file."
        raise Unauthenticated(f"There is no token. {where}")
    return token.strip()


def _launch(
    url: str, token: str, file: Path | None, wait: float | None, plans: bool
) -> dict[str, Any]:
    """With whole paths: a desktop client has neither this PATH nor this folder."""
    script = shutil.which("sayso", path=sysconfig.get_path("scripts"))
    command, *arguments = [script, "mcp"] if script else [sys.executable, "-Pm", "sayso", "mcp"]
    if file:
        arguments += ["--token-file", str(file.absolute())]
    if wait is not None:
        arguments += ["--wait", f"{wait:g}"]
    if plans:
        arguments.append("--plans")
    variables = {"SAYSO_URL": url} | ({} if file else {"SAYSO_TOKEN": token})
    return {"command": command, "args": arguments, "env": variables}


def _print(out: Output, client: Client, launch: dict[str, Any]) -> None:
    if client in (Client.CLAUDE_CODE, Client.VSCODE):
        launch = {"type": "stdio", **launch}
    table = {Client.CODEX: "mcp_servers", Client.VSCODE: "servers"}.get(client, "mcpServers")
    if client is Client.CODEX and not out.as_json:
        out.raw("\n".join([f"[{table}.sayso]", *(f"{k} = {_toml(v)}" for k, v in launch.items())]))
    else:
        out.json({table: {"sayso": launch}})
    out.warnings.say(f"Add this to {_FILES[client]}, and restart the client.")
    if "SAYSO_TOKEN" in launch["env"]:
        out.warnings.say("It holds the token. To keep that out of the file, use --token-file.")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {_toml(each)}" for name, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)  # TOML reads JSON's strings, but no surrogates
