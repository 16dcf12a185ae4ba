"""Files that must outlast a power cut."""

import os
from contextlib import suppress
from pathlib import Path


def sync_folder(path: Path) -> None:
    """Make the name of a file that was just put there durable."""
    with suppress(OSError):  # not every system opens a folder
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
