"""A database as JSON Lines: a heading, each table's name and rows, and a digest of all that."""

import base64
import gzip
import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from sayso.db import migrate
from sayso.db.tables import Tables, layout
from sayso.values.errors import ConfigError, InvalidInput

_FORMAT = "sayso-backup-1"
_START = f'{{"format":"{_FORMAT}"'.encode()
_END_OF_TABLE = None

_encode = json.JSONEncoder(
    separators=(",", ":"), default=lambda blob: {"base64": base64.b64encode(blob).decode()}
).encode


def format_of(source: Tables) -> int:
    if not source.has("sayso_migrations"):
        raise ConfigError("No gate has used this database. Check the setting `database`.")
    return migrate.known_format(source.tx)


def items(source: Tables, format_number: int) -> Iterator[Any]:
    yield {"format": _FORMAT, "database_format": format_number, "taken_at": source.tx.now}
    for table, columns in layout(format_number).items():
        yield {"table": table, "columns": columns}
        yield from source.read(table, columns)
        yield _END_OF_TABLE


def lines(dumped: Iterable[Any]) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for item in dumped:
        digest.update(line := f"{_encode(item)}\n".encode())
        yield line
    yield _last_line(digest.hexdigest())


def _last_line(digest: str) -> bytes:
    return f"{_encode({'sha256': digest})}\n".encode()


def read(path: Path) -> Iterator[Any]:
    """The items of a file, compressed or not. It raises at the end unless the file is whole."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            line = file.readline(1000)
            if not line.startswith(_START):
                raise _refused(path, "is not a file that this Sayso's `sayso backup` writes")
            for following in file:
                digest.update(line)
                yield json.loads(line, object_hook=_blob)
                line = following
        if line == _last_line(digest.hexdigest()):
            return
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, TypeError):
        pass
    except OSError as error:
        raise _refused(path, f"cannot be read: {error.strerror}") from None
    raise _refused(path, "is damaged or cut short")


def _blob(value: dict[str, Any]) -> Any:
    return base64.b64decode(value["base64"]) if "base64" in value else value


def _refused(path: Path, problem: str) -> InvalidInput:
    return InvalidInput(f"{path} {problem}. Nothing was changed.", code="bad_backup")


def load(target: Tables, dumped: Iterator[Any]) -> None:
    """Into an empty database, which then has the dump's format."""
    number, newest = next(dumped)["database_format"], migrate.newest()
    if number > newest:
        raise InvalidInput(
            f"The backup has format {number}, and this Sayso knows formats up to {newest}."
            " Nothing was changed. Upgrade Sayso.",
            code="newer_backup",
        )
    if number < migrate.OLDEST:
        raise InvalidInput(
            f"The backup has format {number}, which is from before Sayso's first release."
            f" Nothing was changed. This Sayso opens format {migrate.OLDEST} and later.",
            code="bad_backup",
        )
    migrate.migrate(target.tx, number)
    left = layout(number)
    for table in reversed(left):
        target.tx.run(f"DELETE FROM {table}")  # the rows that a migration begins with
    for heading in dumped:
        # Only names that the migrations know get into a statement.
        table, columns = heading["table"], heading["columns"]
        if left.pop(table, None) != columns:
            raise _misfit(number)
        target.fill(table, columns, takewhile(lambda row: row is not _END_OF_TABLE, dumped))
    if left:
        raise _misfit(number)


def _misfit(number: int) -> InvalidInput:
    message = f"The backup's tables are not those of format {number}. Nothing was changed."
    return InvalidInput(message, code="bad_backup")
