"""Back up, restore and move the gate's database, and reconcile a restored gate."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from sayso.cli.host.project import PANEL
from sayso.cli.options import DEFAULT_CONFIG, Config, Json, connect
from sayso.cli.screen import Screen, print_json, when
from sayso.values.errors import InvalidInput

app = Typer()


@app.command(rich_help_panel=PANEL)
def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="A file that does not exist yet.")],
    config: Config = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Copy the database to a file, while the gate goes on."""
    from sayso.project import backups

    report = backups.back_up(backups.place_of(config), file)
    if as_json:
        return print_json(report)
    screen = Screen()
    screen.say(f"Wrote {file}: the database as of {report['taken_at']}.")
    screen.item(f"Operations: {report['operations']}. Bytes: {report['bytes']:,}.")
    screen.item("It holds arguments, records and password hashes, and is not encrypted.")
    screen.item("The audit key and the project's files are not in it. Back them up apart.")
    return None


@app.command(rich_help_panel=PANEL)
def restore(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="From `sayso backup`.", show_default=False)
    ] = None,
    in_place: Annotated[
        bool, Option("--in-place", help="No file: you put the database back with other tools.")
    ] = False,
    config: Config = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Fill an empty database from a backup. The gate then starts halted."""
    from sayso.project import backups

    if (file is not None) == in_place:
        raise InvalidInput("Give either a backup file or --in-place.", code="usage")
    place = backups.place_of(config)
    report = backups.restore(place, file) if file else backups.mark_restored(place)
    print_json(report) if as_json else _next_steps(report)


@app.command(rich_help_panel=PANEL)
def move(
    file: Annotated[Path, Argument(metavar="FILE", help="The SQLite database of a stopped gate.")],
    config: Config = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Move a SQLite database into the project's new, empty one."""
    from sayso.project import backups

    report = backups.move(backups.place_of(config), file)
    if as_json:
        return print_json(report)
    screen = Screen()
    screen.say(f"Moved {file}, with {report['operations']} operations. No gate opens it again.")
    if report["halt"]:
        screen.say("It had been moved before, so this counts as restoring a backup.")
        return _next_steps(report)
    return screen.say("Give the gate the audit key that it had, and start it.")


def _next_steps(report: dict[str, object]) -> None:
    screen = Screen()
    screen.say(f"Restored. The gate has forgotten what it did after {report['last_entry_at']}.")
    screen.item(f"Open writes, which it will read back: {report['open_operations']}.")
    screen.item(
        f"Grants revoked: {report['grants_revoked']}. Sessions ended: {report['sessions_ended']}."
    )
    screen.heading("Next")
    screen.item("1. Put its audit key in place, and start the gate. It is halted.")
    screen.item("2. Repeat the revocations, role changes and halts since that time.")
    screen.item(f"3. sayso resume {report['halt']}")
    screen.item("4. Every write then needs review, until: sayso reconcile --end --comment TEXT")


@app.command(rich_help_panel="Halts")
def reconcile(
    end: Annotated[bool, Option("--end", help="Let policy decide again what is reviewed.")] = False,
    comment: Annotated[
        str | None, Option(metavar="TEXT", help="With --end: what you checked, for the audit log.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show whether a restored gate is still being reconciled, or end that."""
    if end != (comment is not None):
        raise InvalidInput("--end and --comment go together.", code="usage")
    with connect() as gate:
        it = gate.reconciliation() if comment is None else gate.end_reconciliation(comment)
    if as_json:
        return print_json(it)
    screen = Screen()
    if it.restored_at:
        screen.say(f"Being reconciled since {when(it.restored_at)}.", style="bold yellow")
        screen.item(f"{it.reason} Every write needs review.")
        screen.item("End it with: sayso reconcile --end --comment TEXT")
    else:
        screen.say("Reconciliation has ended." if end else "The gate is not being reconciled.")
    for halt in it.halts:
        screen.item(f"It is still halted. Lift that with: sayso resume {halt}")
    if it.waiting:
        screen.item(f"Writes that wait for a person because of the restore: {it.waiting}.")
    return None
