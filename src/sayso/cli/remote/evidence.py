"""The files that an auditor keeps: keys, checkpoints, exports and receipts."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import jiter

from sayso.audit import exports, receipts
from sayso.audit.notes import Checkpoint, Note, PublicKey, Unproven
from sayso.audit.signed_approvals import Check
from sayso.cli.files import reading
from sayso.cli.screen import Screen, progress, quoted, text
from sayso.presentation.vocabulary import approver
from sayso.statements import files as statement_files
from sayso.values.errors import InvalidInput
from sayso.values.text import saved

LONGEST_LINE = 4 * 1024 * 1024
LARGEST_RECEIPT = 64 * 1024 * 1024
_LARGEST_KEY_FILE = 64 * 1024


def keys_in(path: Path) -> list[PublicKey]:
    with reading(path) as file:
        words = saved.leniently(file.read(_LARGEST_KEY_FILE)).split()
    try:
        if keys := [PublicKey.parse(word) for word in words]:
            return keys
    except ValueError:
        pass
    raise InvalidInput(f"{path} is not a list of public keys. Make one with: sayso audit key")


def kept_in(path: Path, keys: Sequence[PublicKey], *, alone: bool = False) -> Checkpoint:
    """The checkpoint of a kept file of any kind. Its key may since have been struck off."""
    try:
        with reading(path) as file:
            first = file.readline(LONGEST_LINE)
            if alone and (first.startswith(b"{") or statement_files.is_statement(first)):
                raise InvalidInput(f"{path} holds more than a checkpoint. Name another file.")
            if (receipt := receipt_in(first, file)) is not None:
                signed = str(receipt.get("checkpoint"))
            elif statement_files.is_statement(first):
                signed = statement_files.signed_checkpoint(file)
            elif first.startswith(b"{"):
                signed = exports.signed_checkpoint(first)
            else:
                signed = saved.leniently(first + file.read(_LARGEST_KEY_FILE)).strip() + "\n"
        note = Note.parse(signed)
        note.signer(keys)
        return Checkpoint.parse(note.text)
    except Unproven as error:
        raise Unproven(f"{path} is no checkpoint, export or receipt. {error}") from None


def receipt_in(first_line: bytes, rest: BinaryIO) -> dict[str, Any] | None:
    """None, with nothing more read, if the file does not begin as a receipt does."""
    is_one_line = f'"{receipts.FORMAT}"'.encode() in first_line
    if saved.leniently(first_line).strip() != "{" and not is_one_line:
        return None
    if len(whole := first_line + rest.read(LARGEST_RECEIPT)) > LARGEST_RECEIPT:
        raise Unproven(f"The receipt is larger than {LARGEST_RECEIPT} bytes.")
    try:
        data = saved.leniently(whole).encode()
        return dict(jiter.from_json(data, catch_duplicate_keys=True))
    except (ValueError, TypeError):
        raise Unproven("The receipt is not valid JSON.") from None


def verify_export(
    first_line: bytes,
    file: BinaryIO,
    keys: Sequence[PublicKey],
    kept: Sequence[Checkpoint],
    check: Check | None = None,
) -> Checkpoint:
    def lines() -> Iterator[bytes]:
        yield first_line
        unreported = len(first_line)
        for line in iter(partial(file.readline, LONGEST_LINE), b""):
            yield line
            if check:
                check.add(_entry(line))
            unreported += len(line)
            if unreported > 1 << 20:
                advance(unreported)
                unreported = 0

    with progress("Verifying", os.fstat(file.fileno()).st_size or None) as advance:
        return exports.verify(lines(), keys, kept)


def _entry(line: bytes) -> Any:
    try:
        return jiter.from_json(line, catch_duplicate_keys=True)
    except ValueError:
        return None  # which the check reports as damaged


def as_json(head: Checkpoint) -> dict[str, Any]:
    return {"log": head.origin, "entries": head.size, "root": head.root.hex()}


def show_receipt(screen: Screen, proven: receipts.Proven) -> None:
    """Only what the proofs cover: the entries, and the payloads that they name."""
    shown = set()
    for entry in proven.entries:
        time, detail = entry["recorded_at"][:19].replace("T", " "), entry["detail"]
        event = text(entry["event"], style="bold")
        who = approver(entry["actor"], detail.get("on_behalf_of")) if entry["actor"] else "the gate"
        screen.say(f"{time} UTC  ", event, f" by {who}")
        if entry["event"] == "approved" and "credential" not in detail:
            screen.item("credential: not recorded")
        for name, each in detail.items():
            is_payload = name in receipts.NAMING
            if name == "signature" and isinstance(each, dict):
                screen.item("passkey: ", quoted(each.get("passkey")))
            elif each not in (None, []) and (name == "digest" or not is_payload):
                screen.item(f"{name}: ", quoted(each))
            if is_payload and each in proven.payloads and (name, each) not in shown:
                shown.add((name, each))
                for label, part in _parts(name, proven.payloads[each]).items():
                    screen.item(f"{label}: ", quoted(part))
    screen.say()
    if proven.is_erased:
        screen.say("Retention has erased its details. Their digests remain.")
    elif proven.missing:
        screen.say(
            f"The gate no longer had what the log names as {', '.join(proven.missing)}, and"
            " records no erasure. Someone may have changed its database.",
            style="yellow",
        )


def _parts(name: str, payload: Any) -> dict[str, Any]:
    if name == "digest":
        wanted = ("arguments", "currency", "target", "expected_version")
        return {key: payload[key] for key in wanted if payload[key] is not None}
    if name == "observation":
        seen = {"source showed": payload["verdict"], "read as": payload["reader"]}
        return seen | {key: payload[key] for key in ("detail", "effects") if payload[key]}
    return {"record": payload["fields"]} if name == "record" else {"said": payload}
