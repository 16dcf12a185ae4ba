"""Find the system programs that tests start, and run them as a user that they accept."""

import os
import pwd
import shutil
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def require(name, hint, *patterns):
    """The program's path. Without it the test is skipped by name, or in CI fails."""
    found = [path for pattern in patterns for path in sorted(Path("/").glob(pattern.lstrip("/")))]
    path = shutil.which(name) or (found and found[-1])
    if not path:
        missing(f"{name} is not installed. {hint}")
    return Path(path)


def missing(message):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)


def unprivileged():
    """Arguments for `subprocess`: servers such as PostgreSQL refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(probe, seconds=60):
    """The probe's first true result. The limit is only there to end a test that is stuck."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while not (result := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause := min(2 * pause, 0.02))
    return result
