"""The audit log: reading it, and taking evidence from it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from sayso.cli import files
from sayso.cli.commands import Commands, Output, connect
from sayso.cli.options import DEFAULT_CONFIG, Config, Cursor, Limit, argument, flag, option
from sayso.cli.remote import layouts
from sayso.cli.screen import progress
from sayso.client.blocking import Client
from sayso.values import merkle
from sayso.values.errors import Forbidden, InvalidInput
from sayso.values.reasons import ADMIN, INVESTIGATOR
from sayso.wire.proofs import MOST_LINES

if TYPE_CHECKING:
    from sayso.project.archive import Archive

commands = Commands("Oversight")
group = commands.group("audit", "Read the audit log, export it, and verify what was exported.")

OperationId = Annotated[str, argument("ID", "The operation's id.")]
File = Annotated[Path, argument("FILE", "The file to write.")]
KeyFile = Annotated[Path, option("KEYFILE", "Public keys, from `sayso audit key`.", "--key")]
OnHost = Annotated[
    Path | None, option("FILE", "Use this project's database, with no gate or token.", "--config")
]
OfTenant = Annotated[str | None, option("NAME", "With --config: a tenant other than the home one.")]


@contextmanager
def _on_host(config: Path, tenant: str | None = None) -> Iterator["Archive"]:
    from sayso.project import archive, loading

    loaded = loading.load(config)
    if isinstance(loaded.database, Path) and not loaded.database.exists():
        raise InvalidInput(f"There is no database at {loaded.database}. Has the gate ever run?")
    with archive.opened(loaded, tenant) as opened:
        yield opened


@contextmanager
def _source(
    config: Path | None, tenant: str | None = None, **options: float
) -> Iterator["Client | Archive"]:
    if tenant and not config:
        raise InvalidInput("--tenant needs --config. A token reaches its own tenant.", code="usage")
    with _on_host(config, tenant) if config else connect(**options) as source:
        yield source


@group.add("list")
def list_entries(out: Output, gate: Client, limit: Limit = 50, cursor: Cursor = None) -> object:
    """As an investigator, list your tenant's audit entries, newest first."""
    page = gate.audit(limit=limit, cursor=cursor)
    layouts.audit_entries(out, page.items, of_one=False)
    out.more(page.next)
    return page


@group.add()
def key(out: Output, config: OnHost = None) -> object:
    """Print the public keys that verify the log.

    The oldest comes first. Keep them where the gate cannot change them.
    """
    with _source(config) as source:
        found = source.audit_keys()
    if found.warning:
        out.warnings.say(found.warning, " So it cannot vouch for this list.", style="yellow")
    out.raw("\n".join(found.keys))
    return found


@group.add()
def export(
    out: Output,
    file: File,
    sealed_only: Annotated[
        bool, flag("--sealed-only", "Leave out new entries, if no node can seal them.")
    ] = False,
    config: OnHost = None,
    tenant: OfTenant = None,
) -> object:
    """Write your tenant's log, with a signed checkpoint.

    It is for investigators and administrators.
    """
    from sayso.audit import exports
    from sayso.audit.notes import Checkpoint, Note, Unproven
    from sayso.cli.remote import evidence

    tree, damaged = merkle.Tree(), list[int]()
    with _source(config, tenant) as source, files.writing(file) as written:
        signed = source.audit_checkpoint(seal=not sealed_only).checkpoint
        head = Checkpoint.parse(Note.parse(signed).text)
        written.write(exports.heading(signed))
        with progress("Exporting", head.size) as advance:
            for start in range(0, head.size, MOST_LINES):
                page = source.audit_lines(start=start, limit=min(MOST_LINES, head.size - start))
                for line in map(str.encode, page.lines):
                    tree.add(merkle.leaf(line))
                    written.write(line + b"\n")
                damaged = (damaged + page.damaged)[:10]
                advance(len(page.lines))
    if tree.root != head.root:
        where = f" See line {', '.join(str(index + 2) for index in damaged)}." if damaged else ""
        raise Unproven(
            f"The log was changed in the database after it was sealed. {file} holds it as it is"
            f" now, and will not verify.{where}"
        )
    out.notes.say(f"Wrote {head.size:,} entries of {head.origin} to {file}.")
    return evidence.as_json(head)


@group.add()
def verify(
    out: Output,
    file: Annotated[Path, argument("FILE", "The file to check.")],
    key_file: KeyFile,
    checkpoint: Annotated[
        list[Path] | None,
        option("FILE", "An earlier checkpoint, export, receipt or statement."),
    ] = None,
    passkeys: Annotated[
        Path | None,
        option("FILE", "Check approvals against this file from `sayso audit passkeys`."),
    ] = None,
) -> object:
    """Check an export, a receipt or a statement.

    It needs no gate and no token. It exits with 8 if the file does not verify.
    """
    from sayso.audit import receipts
    from sayso.audit.signed_approvals import Check
    from sayso.cli.remote import evidence, signers, statements
    from sayso.statements.files import is_statement

    keys, proven = evidence.keys_in(key_file), None
    kept = [evidence.kept_in(each, keys) for each in checkpoint or ()]
    approvers = signers.kept_in(passkeys) if passkeys else None
    check = Check(approvers) if approvers else None
    with files.reading(file) as opened:
        first = opened.readline(evidence.LONGEST_LINE)
        if is_statement(first) and passkeys:
            message = "--passkeys is for receipts and exports. A statement holds no signatures."
            raise InvalidInput(message, code="usage")
        if is_statement(first):
            return statements.verify(out, first, opened, keys, kept)
        if (document := evidence.receipt_in(first, opened)) is None:
            head = evidence.verify_export(first, opened, keys, kept, check)
        elif kept:
            raise InvalidInput(
                "--checkpoint is for exports. Verify one, with the receipt as a checkpoint.",
                code="usage",
            )
        else:
            proven = receipts.verify(document, keys)
            head = proven.checkpoint
            if approvers:
                check = Check(approvers, proven.payloads)
                for entry in sorted(proven.entries, key=lambda each: each["index"]):
                    check.add(entry)
    if check:
        check.finish()
    report = {"verified": True, **evidence.as_json(head), "kept": [it.size for it in kept]}
    if proven:
        evidence.show_receipt(out, proven)
    if check and approvers:
        report["signatures"] = signers.report(out, check, approvers, is_export=not proven)
    elif not proven or any("signature" in each["detail"] for each in proven.entries):
        out.say("To check approvers' signatures too, add --passkeys.", style="dim")
    if proven:
        what = f"{len(proven.entries)} entries about {proven.operation}, among the {head.size:,}"
        out.say(f"Verified: {what} of {head.origin}.", style="green")
        report |= {"operation": proven.operation, "history": proven.entries}
        report |= {"payloads": proven.payloads, "missing": proven.missing}
        return report | {"erased": proven.is_erased}
    out.say(f"Verified: {head.size:,} entries of {head.origin}, as signed.", style="green")
    for each in kept:
        out.say(f"The first {each.size:,} are those of the kept checkpoint.")
    if not kept:
        out.say("To rule out a rewrite by the key's holder, add --checkpoint.", style="dim")
    return report


@group.add("passkeys")
def keep_passkeys(out: Output, gate: Client, file: File) -> object:
    """Add people's public passkeys to an auditor's file.

    It only appends. `sayso audit verify --passkeys` reads the file.
    """
    from sayso.cli.remote import signers

    if {ADMIN, INVESTIGATOR}.isdisjoint(gate.me().roles):  # the file would lack everyone else
        raise Forbidden(f"Only the roles {INVESTIGATOR} and {ADMIN} may list everyone's passkeys.")
    new, removed = signers.add_to(file, gate.passkeys())
    for each in new:
        out.say(f"{each.fingerprint}  {each.person}{' (removed)' if each.removed_at else ''}")
    advice = " Have each person read out their fingerprint, and delete any key that differs."
    out.say(f"Added {len(new)} to {file}.{advice if new else ''}")
    for each in removed:
        line = f"removed_at = {each.removed_at:%Y-%m-%dT%H:%M:%S.%fZ}"
        out.say(
            f"{each.person}'s {each.fingerprint} was removed. Add to it: {line}", style="yellow"
        )
    return {"added": [it.fingerprint for it in new], "removed": [it.fingerprint for it in removed]}


@group.add("checkpoint")
def keep_checkpoint(
    out: Output, file: File, key_file: KeyFile, config: OnHost = None, tenant: OfTenant = None
) -> object:
    """Keep the latest checkpoint in FILE, once it is proven to extend the one that is there."""
    from sayso.audit import exports, notes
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
    with files.writing(file) as written:
        written.write(latest.checkpoint.encode())
    extends = f" It extends the one of {kept.size:,}." if kept else ""
    out.say(f"Kept a checkpoint of {head.size:,} entries in {file}.{extends}")
    return evidence.as_json(head) | {"kept": [kept.size] if kept else []}


@group.add()
def receipt(out: Output, operation_id: OperationId, file: File, config: OnHost = None) -> object:
    """Write one operation's history and details, with proof that they are in the log."""
    with _source(config) as source, files.writing(file) as written:
        made = source.receipt(operation_id)
        written.write(json.dumps(made.model_dump(), indent=2).encode() + b"\n")
    out.notes.say(f"Wrote the receipt of {made.operation} to {file}.")
    return {"operation": made.operation, "entries": len(made.entries)}


@group.add()
def statement(
    out: Output,
    since: Annotated[str, option("TIME", "From this day or time.")],
    until: Annotated[str, option("TIME", "Up to this one, which is left out.")],
    file: Annotated[Path | None, argument("FILE", "By default, a new one in this folder.")] = None,
    timezone: Annotated[
        str, option("ZONE", "For its days and times, such as Europe/Berlin.")
    ] = "UTC",
    no_sweep: Annotated[bool, flag("--no-sweep", "Do not read the sources again first.")] = False,
    config: OnHost = None,
    tenant: OfTenant = None,
) -> object:
    """Write a signed, printable statement of a period, for an auditor.

    It is for investigators. It exits with 14 if the statement has exceptions, and 15 if it is
    incomplete.
    """
    from sayso.cli.remote import statements

    with _source(config, tenant, timeout=6 * 3_600) as source, progress("Checking", None):
        made = source.statement(since, until, timezone=timezone, sweep=not no_sweep)
    file = file or Path(f"statement-{made.figures.since.date()}-{made.reference[:9]}.html")
    with files.writing(file) as written:
        written.write(made.html.encode())
    statements.show(out, made.figures, made.reference)
    out.notes.say(f"Wrote the statement to {file}. Open it in a browser to read or print it.")
    out.code = statements.CODES.get(made.figures.verdict, out.code)
    return {"file": str(file), "reference": made.reference, "figures": made.figures}


@group.add()
def rotate(
    out: Output,
    config: Config = DEFAULT_CONFIG,
    lost: Annotated[
        bool, flag("--lost", "The key is gone. The log records that it was replaced so.")
    ] = False,
) -> object:
    """On the gate's host, sign with a new key from now on."""
    with _on_host(config) as archive:
        keys = archive.rotate(lost=lost)
    out.raw("\n".join(keys))
    out.warnings.say("The last key signs from now on. Give this list to whoever verifies.")
    return {"keys": keys}
