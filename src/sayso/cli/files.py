"""The files that a command line names. If one cannot be used, the error names it."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sayso.values.errors import InvalidInput


@contextmanager
def explaining(what: str, field: str | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{what}: {error.strerror}.", field=field) from None


@contextmanager
def reading(path: Path, field: str | None = None) -> Iterator[BinaryIO]:
    with explaining(f"{path} cannot be read", field), path.open("rb") as file:
        yield file


def read(path: Path, most_bytes: int) -> bytes:
    """The start of a file, or for `-`, of standard input."""
    if str(path) == "-":
        return sys.stdin.buffer.read(most_bytes)
    with path.open("rb") as file:
        return file.read(most_bytes)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Private, and in place only once it is whole."""
    with explaining(f"{path} cannot be written"):
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
