"""Make a project, run its gate, and let the first person in."""

from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import sayso
from sayso.cli.commands import HOST, Commands, Output
from sayso.cli.host import starter
from sayso.cli.options import DEFAULT_CONFIG, Config, Name, option
from sayso.values.reasons import ADMIN

commands = Commands(HOST)


@commands.add()
def init(
    out: Output,
    folder: Annotated[
        Path, Argument(metavar="DIR", help="By default, this folder.", show_default=False)
    ] = Path(),
) -> object:
    """Make a project that one developer can use alone."""
    made = starter.create(folder)
    starter.print_next_steps(out, folder)
    return made


@commands.add()
def serve(
    out: Output,
    config: Config = DEFAULT_CONFIG,
    host: Annotated[str | None, option("ADDRESS", "Instead of server.host, or 127.0.0.1.")] = None,
    port: Annotated[
        int | None, option("N", "Instead of server.port, or 8700. 0 picks a free one.")
    ] = None,
    log_format: Annotated[
        Literal["text", "json"], Option(help="With json, also a line for each change of state.")
    ] = "text",
) -> None:
    """Run the gate, until SIGINT or SIGTERM. SIGHUP reloads its policy."""
    from sayso.cli.host import serving

    with redirect_stdout(out.file):  # without --json, what the project's code prints goes there
        serving.run(config, host, port, out.as_json, json_log=log_format == "json")


@commands.add()
def bootstrap(
    out: Output,
    name: Name,
    config: Config = DEFAULT_CONFIG,
    tenant: Annotated[str | None, option("NAME", "By default, the home one.")] = None,
) -> object:
    """Print a token for the first administrator, or for a person who is locked out."""
    token = sayso.Gate(config).enrol(name, "person", roles=[ADMIN], tenant=tenant)
    note = (
        f"A token for {name}, shown once. A new person is an administrator; a known one keeps"
        " their roles and their other tokens. To choose a password, paste it at /inbox/join."
    )
    out.secret(token, note)
    return {"principal": name, "token": token}


@commands.add()
def schema(out: Output, config: Config = DEFAULT_CONFIG) -> None:
    """Print the Cedar schema that policies are checked against, in its JSON form."""
    from sayso.policy.schema import generate
    from sayso.project import loading

    out.json(generate(loading.load(config).tools.values()))
