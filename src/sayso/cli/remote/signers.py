"""The auditor's file of passkeys: reading it, adding to it, and saying what it proved."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sayso.audit.approvers import HEADING, Approvers, KeptKey
from sayso.audit.signed_approvals import MOST_SHOWN, Check
from sayso.cli import files
from sayso.cli.screen import Screen
from sayso.values.errors import InvalidInput
from sayso.values.text import saved
from sayso.wire.proofs import Passkey

_LARGEST = 16 * 1024 * 1024


def kept_in(path: Path) -> Approvers:
    return _parse(path, _read(path))


def _read(path: Path) -> bytes:
    with files.reading(path) as file:
        if len(data := file.read(_LARGEST + 1)) > _LARGEST:
            raise InvalidInput(f"{path} is too large for a file of passkeys.")
    return data


def _parse(path: Path, data: bytes) -> Approvers:
    try:
        return Approvers.model_validate(tomllib.loads(saved.decode(data)))
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(str(it + 1 if isinstance(it, int) else it) for it in first["loc"])
        problem = first["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"{path}: {place + ': ' if place else ''}{problem}.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not a file of passkeys: {error}") from None


def add_to(path: Path, offered: Sequence[Passkey]) -> tuple[list[KeptKey], list[KeptKey]]:
    """Returns the keys that are new to the file, and those that it does not know to be removed.

    It only appends, so that the gate can never change what the auditor has checked or written.
    """
    data = _read(path) if path.exists() else HEADING.encode()
    known = {each.fingerprint: each for each in _parse(path, data).passkeys}
    fields = set(KeptKey.model_fields)
    try:
        keys = [KeptKey(**it.model_dump(include=fields)) for it in offered if it.confirmed_at]
    except ValidationError:
        raise InvalidInput("The gate lists a passkey under a false fingerprint.") from None
    new = [each for each in keys if each.fingerprint not in known]
    data += saved.encode_like(data, "".join(each.as_toml() for each in new))
    _parse(path, data)
    with files.writing(path) as written:
        written.write(data)
    gone = (it for it in keys if it.removed_at and it.fingerprint in known)
    return new, [each for each in gone if not known[each.fingerprint].removed_at]


def report(screen: Screen, check: Check, kept: Approvers, *, is_export: bool) -> dict[str, Any]:
    for fingerprint, person in check.signers.items():
        screen.say(f"Signed by {person}, with the passkey {fingerprint}.", style="green")
    screen.say(f"Approved writes: {check.signed:,} signed, {check.unsigned:,} not signed.")
    if not kept.expect:
        message = "Your file has no [[expect]], so a write that lacks its signature would pass."
        screen.say(message, style="yellow")
    for tool in sorted({each.tool for each in kept.expect} - check.tools) if is_export else ():
        screen.say(f"You expect signatures for {tool}, which this log never names.", style="yellow")
    if check.undecided:
        screen.say(
            f"Not checked: {len(check.undecided):,} writes have too few signatures unless they are"
            " within your threshold, and an export has no amounts. Verify their receipts:"
            f" {', '.join(check.undecided[:MOST_SHOWN])}. --json lists them all.",
            style="yellow",
        )
    counts = {"signed": check.signed, "unsigned": check.unsigned}
    return {**counts, "signers": check.signers, "need_receipts": check.undecided}
