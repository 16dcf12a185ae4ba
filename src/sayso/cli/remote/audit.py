"""The audit log: reading it, and taking evidence from it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from sayso.cli.options import DEFAULT_CONFIG, Config, Cursor, Json, Limit, OperationId, connect
from sayso.cli.remote import views
from sayso.cli.screen import Screen, print_json
from sayso.values.errors import InvalidInput

if TYPE_CHECKING:
    from sayso.client.blocking import Client
    from sayso.project.archive import Archive

app = Typer()
group = Typer(help="Read the audit log, export it, and verify what was exported.")
app.add_typer(group, name="audit", rich_help_panel="Oversight")

File = Annotated[Path, Argument(metavar="FILE")]
KeyFile = Annotated[
    Path, Option("--key", metavar="KEYFILE", help="Public keys, from `sayso audit key`.")
]
OnHost = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="Use this project's database, with no gate or token."),
]
OfTenant = Annotated[
    str | None, Option(metavar="NAME", help="With --config: a tenant other than the home one.")
]


@contextmanager
def _on_host(config: Path, tenant: str | None = None) -> Iterator["Archive"]:
    from sayso.project import archive, loading

    with redirect_stdout(sys.stderr):  # the project's code may print
        loaded = loading.load(config)
    if isinstance(loaded.database, Path) and not loaded.database.exists():
        raise InvalidInput(f"There is no database at {loaded.database}. Has the gate ever run?")
    with archive.opened(loaded, tenant) as opened:
        yield opened


@contextmanager
def _source(config: Path | None, tenant: str | None = None) -> Iterator["Client | Archive"]:
    if tenant and not config:
        raise InvalidInput("--tenant needs --config. A token reaches its own tenant.", code="usage")
    with _on_host(config, tenant) if config else connect() as source:
        yield source


@group.command("list")
def list_entries(limit: Limit = 50, cursor: Cursor = None, as_json: Json = False) -> None:
    """List your tenant's audit entries, newest first. For investigators."""
    with connect() as gate:
        page = gate.audit(limit=limit, cursor=cursor)
    if as_json:
        print_json(page)
    else:
        views.history(Screen(), page.items, of_one=False)
        views.more(page.next)


@group.command()
def key(config: OnHost = None, as_json: Json = False) -> None:
    """Print the public keys that verify the log, oldest first. Keep them away from the gate."""
    with _source(config) as source:
        found = source.audit_keys()
    if found.warning:
        Screen(stderr=True).say(found.warning, " So it cannot vouch for this list.", style="yellow")
    print_json(found) if as_json else print(*found.keys, sep="\n")


@group.command()
def export(
    file: File,
    sealed_only: Annotated[
        bool, Option("--sealed-only", help="Leave out new entries, if no node can seal them.")
    ] = False,
    config: OnHost = None,
    tenant: OfTenant = None,
    as_json: Json = False,
) -> None:
    """Write your tenant's log, with a signed checkpoint. For investigators and administrators."""
    from sayso.audit import exports, merkle
    from sayso.audit.notes import Checkpoint, Note, Unproven
    from sayso.cli.remote import evidence
    from sayso.wire.proofs import MOST_LINES

    tree, damaged = merkle.Tree(), list[int]()
    with _source(config, tenant) as source, evidence.writing(file) as out:
        signed = source.audit_checkpoint(seal=not sealed_only).checkpoint
        head = Checkpoint.parse(Note.parse(signed).text)
        out.write(exports.heading(signed))
        with evidence.progress("Exporting", head.size) as advance:
            for start in range(0, head.size, MOST_LINES):
                page = source.audit_lines(start=start, limit=min(MOST_LINES, head.size - start))
                for line in map(str.encode, page.lines):
                    tree.add(merkle.leaf(line))
                    out.write(line + b"\n")
                damaged = (damaged + page.damaged)[:10]
                advance(len(page.lines))
    if tree.root != head.root:
        where = f" See line {', '.join(str(index + 2) for index in damaged)}." if damaged else ""
        raise Unproven(
            f"The log was changed in the database after it was sealed. {file} holds it as it is"
            f" now, and will not verify.{where}"
        )
    if as_json:
        print_json(evidence.as_json(head))
    else:
        Screen(stderr=True).say(f"Wrote {head.size:,} entries of {head.origin} to {file}.")


@group.command()
def verify(
    file: File,
    key_file: KeyFile,
    checkpoint: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="An earlier checkpoint, export or receipt. May be repeated."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check an export or a receipt. It needs no gate."""
    from sayso.audit import receipts
    from sayso.cli.remote import evidence

    keys, proven = evidence.keys_in(key_file), None
    kept = [evidence.kept_in(each, keys) for each in checkpoint or ()]
    with evidence.reading(file) as opened:
        first = opened.readline(evidence.LONGEST_LINE)
        if (document := evidence.receipt_in(first, opened)) is None:
            head = evidence.verify_export(first, opened, keys, kept)
        elif kept:
            raise InvalidInput(
                "--checkpoint is for exports. Verify one, with the receipt as a checkpoint.",
                code="usage",
            )
        else:
            proven = receipts.verify(document, keys)
            head = proven.checkpoint
    if as_json:
        report = {"verified": True, **evidence.as_json(head), "kept": [it.size for it in kept]}
        if proven:
            report |= {"operation": proven.operation, "history": proven.entries}
            report |= {"payloads": proven.payloads, "missing": proven.missing}
            report |= {"erased": proven.is_erased}
        return print_json(report)
    screen = Screen()
    if proven:
        evidence.tell(proven)
        what = f"{len(proven.entries)} entries about {proven.operation}, among the {head.size:,}"
        return screen.say(f"Verified: {what} of {head.origin}.", style="green")
    screen.say(f"Verified: {head.size:,} entries of {head.origin}, as signed.", style="green")
    for each in kept:
        screen.say(f"The first {each.size:,} are those of the kept checkpoint.")
    if not kept:
        screen.say("To rule out a rewrite by the key's holder, add --checkpoint.", style="dim")
    return None


@group.command("checkpoint")
def keep_checkpoint(
    file: File,
    key_file: KeyFile,
    config: OnHost = None,
    tenant: OfTenant = None,
    as_json: Json = False,
) -> None:
    """Keep the latest checkpoint in FILE, once it is proven to extend the one that is there."""
    from sayso.audit import exports, merkle, notes
    from sayso.cli.remote import evidence

    keys = evidence.keys_in(key_file)
    kept = evidence.kept_in(file, keys, alone=True) if file.exists() else None
    with _source(config, tenant) as source:
        latest = source.audit_checkpoint(since=kept.size if kept else 0)
    head = notes.Checkpoint.parse(notes.opened(latest.checkpoint, keys))
    if kept:
        exports.check_reach(kept, head)
        proof = [notes.decode(each) for each in latest.consistency]
        if not merkle.is_consistent(kept.size, kept.root, head.size, head.root, proof):
            raise exports.rewritten(kept)
    with evidence.writing(file) as out:
        out.write(latest.checkpoint.encode())
    if as_json:
        print_json(evidence.as_json(head) | {"kept": [kept.size] if kept else []})
    else:
        extends = f" It extends the one of {kept.size:,}." if kept else ""
        Screen().say(f"Kept a checkpoint of {head.size:,} entries in {file}.{extends}")


@group.command()
def receipt(
    operation_id: OperationId, file: File, config: OnHost = None, as_json: Json = False
) -> None:
    """Write one operation's history and details, with proof that they are in the log."""
    from sayso.cli.remote import evidence

    with _source(config) as source, evidence.writing(file) as out:
        made = source.receipt(operation_id)
        out.write(evidence.receipt_bytes(made.model_dump()))
    if as_json:
        print_json({"operation": made.operation, "entries": len(made.entries)})
    else:
        Screen(stderr=True).say(f"Wrote the receipt of {made.operation} to {file}.")


@group.command()
def rotate(
    config: Config = DEFAULT_CONFIG,
    lost: Annotated[
        bool, Option("--lost", help="The key is gone. The log records that it was replaced so.")
    ] = False,
    as_json: Json = False,
) -> None:
    """On the gate's host: sign with a new key from now on, and print the public keys."""
    with _on_host(config) as archive:
        keys = archive.rotate(lost=lost)
    print_json({"keys": keys}) if as_json else print(*keys, sep="\n")
    Screen(stderr=True).say("The last key signs from now on. Give this list to whoever verifies.")
