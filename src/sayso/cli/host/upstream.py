"""sayso upstream: put existing MCP servers behind the gate."""

import re
from typing import TYPE_CHECKING, Annotated, Any

from sayso.cli import consent
from sayso.cli.commands import HOST, Commands, Output
from sayso.cli.exits import Code
from sayso.cli.options import DEFAULT_CONFIG, Config, Yes, argument, option
from sayso.cli.screen import Screen, text
from sayso.values.errors import InvalidInput

if TYPE_CHECKING:
    from sayso.project.upstreams import Comparison

commands = Commands(HOST)
group = commands.group("upstream", "Put existing MCP servers behind the gate.")

Server = Annotated[str, argument("NAME", "The server's name in sayso.toml.")]

_FROM_ENVIRONMENT = re.compile(r"(.*)\{env:(\w+)\}")


@group.add()
def add(
    out: Output,
    name: Server,
    owner: Annotated[str, option("ROLE", "Who accepts and halts its tools.")],
    command: Annotated[
        list[str] | None, argument("-- COMMAND", "What starts a stdio server.")
    ] = None,
    url: Annotated[
        str | None, option("URL", "A Streamable HTTP server's address.", "--url")
    ] = None,
    env: Annotated[
        list[str] | None,
        option("NAME[=VALUE]", "A variable for the command. NAME alone: the gate's."),
    ] = None,
    header: Annotated[
        list[str] | None, option("NAME=VALUE", "Such as 'Authorization=Bearer {env:TOKEN}'.")
    ] = None,
    read: Annotated[
        list[str] | None, option("TOOL", "A tool that you know changes nothing.")
    ] = None,
    prefix: Annotated[str, option("TEXT", "Put before each tool's name.")] = "",
    config: Config = DEFAULT_CONFIG,
) -> object:
    """Pin an MCP server's tools, and add its section to sayso.toml for you to review.

    A value that ends in {env:NAME} is read from the environment, and never written down.
    """
    from sayso.connectors.mcp import review
    from sayso.project import upstreams

    if bool(command) == bool(url):
        raise InvalidInput("Give either --url, or -- and the server's command.", code="usage")
    env = [each if "=" in each else f"{each}={{env:{each}}}" for each in env or ()]
    table = {
        "owner": owner,
        "command": [setting(word) for word in command or ()],
        "url": url and setting(url),
        "env": settings(env, "--env"),
        "headers": settings(header or [], "--header"),
    }
    reads = read or []
    path, pin = upstreams.add(config, name, {k: v for k, v in table.items() if v}, reads, prefix)
    faults = {tool: why for tool, each in pin.tools.items() if (why := review.unusable(each))}
    kinds = {t: "left out" if t in faults else "read" if t in reads else "write" for t in pin.tools}
    out.say(f"Added {name} to {path.name}, and pinned it in upstreams/{name}.json.")
    out.say()
    claims = {tool: "only reads" * review.claims_to_read(it) for tool, it in pin.tools.items()}
    out.table(("Tool", "Counts as", "It claims"), [(t, k, claims[t]) for t, k in kinds.items()])
    for tool, why in faults.items():
        out.say(f"{tool} is left out: {why.rstrip('.')}.")
    out.heading("Next")
    out.item('1. Review the section. Set kind = "read" where you know that nothing changes.')
    out.item("2. Permit the tools in access.cedar. Until then nobody can call them.")
    out.item("3. Run sayso check, and start the gate again.")
    return {"name": name, "server": pin.server, "tools": kinds, "left_out": faults}


def setting(value: str) -> Any:
    if not (match := _FROM_ENVIRONMENT.fullmatch(value)):
        return value
    return {"env": match[2]} | ({"prefix": match[1]} if match[1] else {})


def settings(pairs: list[str], option: str) -> dict[str, Any]:
    if not all("=" in each for each in pairs):
        raise InvalidInput("must be NAME=VALUE.", field=option)  # not quoted: it may be a secret
    return {name: setting(value) for name, _, value in (each.partition("=") for each in pairs)}


@group.add()
def diff(
    out: Output,
    name: Annotated[str | None, argument("NAME", "By default, all of them.")] = None,
    config: Config = DEFAULT_CONFIG,
) -> object:
    """Show how a server differs from its pin.

    It exits with 8 if the difference turns a tool off.
    """
    from sayso.project import upstreams

    names = [name] if name else upstreams.names(config)
    found = [upstreams.compare(config, each, may_run_new_command=False) for each in names]
    if not found:
        out.say("The project has no upstream servers. See: sayso upstream add --help")
    for seen in found:
        _show(out, seen)
        if not seen.is_listed:
            out.say("The new command was not run, so its tools are not compared.")
        if seen.is_drift:
            out.say(f"What has changed is off until you run: sayso upstream accept {seen.name}")
            out.code = Code.UNSOUND
    return {"items": [_as_json(each) for each in found]}


@group.add()
def accept(out: Output, name: Server, config: Config = DEFAULT_CONFIG, yes: Yes = False) -> object:
    """Show how a server has changed, and pin it as it is now."""
    from sayso.project import upstreams

    screen = consent.screen_for(out, yes, f"Read `sayso upstream diff {name}`, then pass")
    seen = upstreams.compare(config, name, may_run_new_command=yes)
    if not seen.is_listed:
        _show(screen, seen)
        consent.ask("Start this, to list its tools?", yes)
        seen = upstreams.compare(config, name, may_run_new_command=True)
    _show(screen, seen)
    if seen.changes:
        upstreams.check_fits(config, seen)
        consent.ask(f"Pin {name} as it is now?", yes)
        upstreams.accept(config, seen)
        out.say(f"Pinned in upstreams/{name}.json. Start the gate again to use it.")
        if seen.is_drift:
            out.say("For production, have the owner accept the new builds with: sayso release")
    return _as_json(seen)


def _as_json(seen: "Comparison") -> dict[str, Any]:
    changes = [each._asdict() for each in seen.changes]
    return {"name": seen.name, "drifted": seen.is_drift, "changes": changes}


def _show(screen: Screen, seen: "Comparison") -> None:
    if not seen.changes:
        screen.say(f"{seen.name} is as it was pinned.")
    for change in seen.changes:
        what = ": ".join(filter(None, (seen.name, change.tool, change.part)))
        is_offered = change.tool in (None, *seen.offered)
        screen.say(text(what, style="bold"), "" if is_offered else " (not in sayso.toml)")
        # Anything but the server's own text is JSON, which we have laid out.
        is_json = not (isinstance(change.before, str) or isinstance(change.after, str))
        for line in change.lines():
            screen.difference(line, is_our_indent=is_json)
        screen.say()
