"""The private keys that a node holds for the audit log. They are never in the database."""

import asyncio
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sayso.audit.notes import PrivateKey
from sayso.db.files import sync_folder
from sayso.values.errors import Unavailable
from sayso.values.text import saved


class NotSealing(Unavailable):
    """This node cannot sign. The gate goes on, and the entries wait."""

    code = "not_sealing"


@dataclass(eq=False)
class Keyring:
    place: Path | str | None = None  # a file, or the name of an environment variable
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    sizes: dict[str, int] = field(default_factory=dict)  # the largest signed here, by tenant
    trouble: str | None = None  # why this node does not seal

    def __str__(self) -> str:
        if isinstance(self.place, Path):
            return f"the file {self.place.name}"
        return f"the environment variable {self.place}" if self.place else "the setting audit.key"

    def read(self, *, create: bool = False) -> list[PrivateKey]:
        """Oldest first. Read each time, so that a rotated or restored file needs no restart."""
        try:
            if not isinstance(self.place, Path):
                return _parsed(os.environ.get(self.place or "", ""))
            if create and not self.place.exists():
                self.write([PrivateKey.new()], replace=False)
            return _parsed(saved.leniently(self.place.read_bytes())) if self.place.exists() else []
        except OSError as error:
            raise NotSealing(f"The audit key in {self} cannot be used: {error.strerror}.") from None
        except ValueError:
            raise NotSealing(f"The audit key in {self} is not 32 bytes in base64.") from None

    def write(self, keys: list[PrivateKey], *, replace: bool = True) -> None:
        """Whole, private, and on the disk before anything is signed with it."""
        assert isinstance(self.place, Path)
        path = self.place.resolve()
        draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}")
        try:
            with os.fdopen(
                os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w"
            ) as file:
                file.writelines(f"{key.secret}\n" for key in keys)
                file.flush()
                os.fsync(file.fileno())
            if replace:
                draft.replace(path)
            else:
                with suppress(FileExistsError):  # another node in this folder was first
                    os.link(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(path.parent)


def _parsed(text: str) -> list[PrivateKey]:
    return [PrivateKey.parse(word) for word in text.split()]
