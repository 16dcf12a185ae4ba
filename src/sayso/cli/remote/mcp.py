"""The stdio bridge to a gate's MCP server, and the settings that make a client start it."""

import json
import os
import shutil
import sys
import sysconfig
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from sayso.cli.options import Json
from sayso.cli.screen import Screen, print_json
from sayso.values import saved
from sayso.values.errors import InvalidInput, Unauthenticated

app = Typer()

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


@app.command(rich_help_panel="Agents")
def mcp(
    client: Annotated[
        Client | None,
        Option(
            "--print",
            metavar="CLIENT",
            help=f"Only print the settings for one of: {', '.join(Client)}.",
        ),
    ] = None,
    token_file: Annotated[
        Path | None, Option(metavar="FILE", help="Read the agent's token here, not in SAYSO_TOKEN.")
    ] = None,
    wait: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Hold a waiting call this long, instead of mcp.wait."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Give an MCP client the gate's tools, over standard input and output."""
    import asyncio

    from sayso.client.bridge import Bridge, Link
    from sayso.wire.requests import MAX_WAIT_SECONDS

    if as_json and client is None:
        raise InvalidInput("--json goes with --print.", code="usage")
    if wait is not None and not 0 <= wait <= MAX_WAIT_SECONDS:
        raise InvalidInput(f"must be from 0 to {MAX_WAIT_SECONDS}.", field="--wait")
    token, notes = _token(token_file), Screen(stderr=True)
    link = Link(None, token, wait)

    async def work() -> None:
        try:
            if client:
                await link.require_agent()
                return
            if sys.stdin.isatty():
                notes.say("An MCP client starts this. For its settings, add --print CLIENT.")
            # A stream of its own: a thread that still reads sys.stdin would abort the exit.
            source = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
            await Bridge(link, sys.stdout.buffer, notes.say).run(source)
        finally:
            await link.close()

    asyncio.run(work())
    if client:
        _print(client, _launch(link.url, token, token_file, wait), as_json)


def _token(file: Path | None) -> str:
    if file is None:
        token = os.environ.get("SAYSO_TOKEN", "")
    else:
        try:
            with file.open("rb") as data:
                token = saved.leniently(data.read(2 * _LONGEST_TOKEN))
        except OSError as error:
            message = f"{file} cannot be read: {error.strerror}."
            raise InvalidInput(message, field="--token-file") from None
    if not token.strip():
        where = f"{file} is empty." if file else "Set SAYSO_TOKEN, or pass --token-file."
        raise Unauthenticated(f"There is no token. {where}")
    return token.strip()


def _launch(url: str, token: str, file: Path | None, wait: float | None) -> dict[str, Any]:
    """With whole paths: a desktop client has neither this PATH nor this folder."""
    script = shutil.which("sayso", path=sysconfig.get_path("scripts"))
    command, *arguments = [script, "mcp"] if script else [sys.executable, "-Pm", "sayso", "mcp"]
    if file:
        arguments += ["--token-file", str(file.absolute())]
    if wait is not None:
        arguments += ["--wait", f"{wait:g}"]
    variables = {"SAYSO_URL": url} | ({} if file else {"SAYSO_TOKEN": token})
    return {"command": command, "args": arguments, "env": variables}


def _print(client: Client, launch: dict[str, Any], as_json: bool) -> None:
    if client in (Client.CLAUDE_CODE, Client.VSCODE):
        launch = {"type": "stdio", **launch}
    table = {Client.CODEX: "mcp_servers", Client.VSCODE: "servers"}.get(client, "mcpServers")
    if client is Client.CODEX and not as_json:
        print(f"[{table}.sayso]", *(f"{k} = {_toml(v)}" for k, v in launch.items()), sep="\n")
    else:
        print_json({table: {"sayso": launch}})
    notes = Screen(stderr=True)
    notes.say(f"Add this to {_FILES[client]}, and restart the client.")
    if "SAYSO_TOKEN" in launch["env"]:
        notes.say("It holds the token. To keep that out of the file, use --token-file.")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {_toml(each)}" for name, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)  # TOML reads JSON's strings, but no surrogates
