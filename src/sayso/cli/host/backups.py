"""Back up, restore and move the gate's database."""

from pathlib import Path
from typing import Annotated

from sayso.cli.commands import HOST, Commands, Output
from sayso.cli.options import DEFAULT_CONFIG, Config, argument, flag
from sayso.values.errors import InvalidInput

commands = Commands(HOST)


@commands.add()
def backup(
    out: Output,
    file: Annotated[Path, argument("FILE", "A file that does not exist yet.")],
    config: Config = DEFAULT_CONFIG,
) -> object:
    """Copy the database to a file, while the gate goes on.

    --json prints {"file", "taken_at", "database_format", "operations", "bytes"}.
    """
    from sayso.project import backups

    report = backups.back_up(backups.place_of(config), file)
    out.say(f"Wrote {file}: the database as of {report['taken_at']}.")
    out.item(f"Operations: {report['operations']}. Bytes: {report['bytes']:,}.")
    out.item("It holds arguments, records and password hashes, and is not encrypted.")
    out.item("The audit key and the project's files are not in it. Back them up apart.")
    return report


@commands.add()
def restore(
    out: Output,
    file: Annotated[Path | None, argument("FILE", "From `sayso backup`.")] = None,
    in_place: Annotated[
        bool, flag("--in-place", "No file: you put the database back with other tools.")
    ] = False,
    config: Config = DEFAULT_CONFIG,
) -> object:
    """Fill an empty database from a backup.

    The gate then starts halted. --json prints {"last_entry_at", "halt", "open_operations",
    "grants_revoked", "sessions_ended"}.
    """
    from sayso.project import backups

    if (file is not None) == in_place:
        raise InvalidInput("Give either a backup file or --in-place.", code="usage")
    place = backups.place_of(config)
    report = backups.restore(place, file) if file else backups.mark_restored(place)
    _next_steps(out, report)
    return report


@commands.add()
def move(
    out: Output,
    file: Annotated[Path, argument("FILE", "The SQLite database of a stopped gate.")],
    config: Config = DEFAULT_CONFIG,
) -> object:
    """Move a SQLite database into the project's new, empty one.

    --json prints {"operations", "halt"}. The halt is null unless the move counted as a restore.
    """
    from sayso.project import backups

    report = backups.move(backups.place_of(config), file)
    out.say(f"Moved {file}, with {report['operations']} operations. No gate opens it again.")
    if report["halt"]:
        out.say("It had been moved before, so this counts as restoring a backup.")
        _next_steps(out, report)
    else:
        out.say("Give the gate the audit key that it had, and start it.")
    return report


def _next_steps(out: Output, report: dict[str, object]) -> None:
    out.say(f"Restored. The gate has forgotten what it did after {report['last_entry_at']}.")
    out.item(f"Open writes, which it will read back: {report['open_operations']}.")
    out.item(
        f"Grants revoked: {report['grants_revoked']}. Sessions ended: {report['sessions_ended']}."
    )
    out.heading("Next")
    out.item("1. Put its audit key in place, and start the gate. It is halted.")
    out.item("2. Repeat the revocations, role changes and halts since that time.")
    out.item(f"3. sayso resume {report['halt']}")
    out.item("4. Every write then needs review, until: sayso reconcile --end --comment TEXT")
