"""Make a project, run its gate, and let the first person in."""

from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

import sayso
from sayso.cli.commands import HOST, Commands, Output
from sayso.cli.host import starter
from sayso.cli.options import DEFAULT_CONFIG, Config, argument, choice, option
from sayso.values.reasons import ADMIN

commands = Commands(HOST)


@commands.add()
def init(
    out: Output,
    folder: Annotated[Path, argument("DIR", "By default, this folder.")] = Path(),
) -> object:
    """Make a project that one developer can use alone.

    It writes sayso.toml, tools.py with a first tool, a SQLite database, a .gitignore and two
    private tokens. tokens/developer is yours, and approves. tokens/agent is for an agent that acts
    for you. If one of these files or a Cedar policy is there already, nothing is written, except
    that a .gitignore is added to.

    An agent that can read tokens/developer, or run `sayso bootstrap`, can approve its own calls.
    So give a real agent its token, and no access to this folder.

    --json prints {"config", "token_files"}.
    """
    made = starter.create(folder)
    starter.print_next_steps(out, folder)
    return made


@commands.add()
def serve(
    out: Output,
    config: Config = DEFAULT_CONFIG,
    host: Annotated[
        str | None, option("ADDRESS", "Where to listen. By default, server.host or 127.0.0.1.")
    ] = None,
    port: Annotated[
        int | None,
        option("N", "0 picks a free one. By default, server.port or 8700.", min=0, max=65_535),
    ] = None,
    log_format: Annotated[
        Literal["text", "json"], choice("With json, also a line for each change of state.")
    ] = "text",
) -> None:
    """Run the project's gate.

    It prints its address and that of the inbox, and logs to standard error. --json prints {"url",
    "environment"} on one line, once the gate has started.

    SIGHUP reloads the policy. On SIGINT or SIGTERM, the gate gives the writes in flight up to 10
    seconds, and exits with 0. Meanwhile new calls and edits get a 503, and receivers can still
    redeem. A second signal ends it at once, and the next start recovers whatever was cut off.
    """
    from sayso.cli.host import serving

    # The project's code may print, and with --json standard output is ours alone.
    with nullcontext() if out.as_json else redirect_stdout(out.file):
        serving.run(out, config, host, port, json_log=log_format == "json")


@commands.add()
def bootstrap(
    out: Output,
    name: Annotated[str, argument("NAME", "The person's name.")],
    config: Config = DEFAULT_CONFIG,
    tenant: Annotated[str | None, option("NAME", "By default, the home one.")] = None,
    role: Annotated[
        list[str] | None, option("ROLE", "A further role for a new person.", "--role")
    ] = None,
) -> object:
    """Print a token for the first administrator, or for a person who is locked out.

    A new name becomes a person with the role admin. A known person keeps their roles and their
    other tokens, so revoke one that was lost. In production, people are told that this was done.
    --json prints {"principal", "token"}.

    A production gate is set up like this. Begin with a new database, because the developer that
    `sayso init` made is an administrator too, and would be asked to approve each role.

      export SAYSO_TOKEN=$(sayso bootstrap first-admin --role operations)
      sayso people add reviewer --role finance --token
      sayso people add bot --kind agent --role support --token
    """
    token = sayso.Gate(config).enrol(name, "person", roles=[ADMIN, *(role or ())], tenant=tenant)
    note = (
        f"A token for {name}, shown once. A new person is an administrator; a known one keeps"
        " their roles and their other tokens. To choose a password, paste it at /inbox/join."
    )
    out.secret(token, note)
    return {"principal": name, "token": token}


@commands.add()
def schema(out: Output, config: Config = DEFAULT_CONFIG) -> None:
    """Print the Cedar schema that policies are checked against, as JSON."""
    from sayso.policy.schema import generate
    from sayso.project import loading

    out.json(generate(loading.load(config, is_offline=True).tools.values()))
