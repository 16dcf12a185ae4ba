"""The demo's folder: an ordinary project, and the sample principals' tokens."""

import json
import os
import shlex
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from sayso.demo.shop.ledger import OTHER_TENANT, TENANT
from sayso.project.files import parse_toml, read_text
from sayso.project.gate import Gate
from sayso.values.errors import ConfigError

_PROJECT = (
    "sayso.toml",
    "tools.py",
    "access.cedar",
    "review.cedar",
    "drills.py",
    "policy-tests.toml",
)
_IGNORED = "*.db\n*.db-*\n*.json\n*.env\n.lock\naudit.key*\nworksheets/\n"

_WORKER = ["support", "payables"]
_PRINCIPALS: dict[str, dict[str, Any]] = {
    "clerk": {"kind": "person", "roles": [*_WORKER, "finance"]},
    "reviewer": {"kind": "person", "roles": ["finance"]},
    "second-reviewer": {"kind": "person", "roles": ["finance"]},
    "admin": {"kind": "person", "roles": ["admin"]},
    "investigator": {"kind": "person", "roles": ["investigator"]},
    "agent": {"kind": "agent", "roles": _WORKER, "owner": "clerk", "acts_for": "clerk"},
    "other-agent": {"kind": "agent", "roles": _WORKER, "tenant": OTHER_TENANT},
    "host": {"kind": "service"},
    "shop": {"kind": "service"},
    "verifier": {"kind": "service", "roles": ["auditor"]},
}
# The files that each start replaces or writes to.
_STATE = ["sayso.db", "shop.db", "demo.json", "shop.json", "tokens.json"]
_STATE += [f"{name}.env" for name in _PRINCIPALS]


@contextmanager
def occupied(folder: Path) -> Iterator[None]:
    """Fill in what is missing, and keep a second demo out while this one runs."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The demo would add its sample people, an administrator among them, to a real project.
        config = folder / "sayso.toml"
        if config.exists() and parse_toml(read_text(config), config.name).get("tenant") != TENANT:
            raise ConfigError(f"{folder} holds another project. Choose another folder with --dir.")
        is_first_start = not (config.exists() or (folder / ".lock").exists())
        if is_first_start and (taken := [it for it in _STATE if os.path.lexists(folder / it)]):
            theirs = folder / taken[0]
            raise ConfigError(f"{theirs} is not the demo's. Choose another folder with --dir.")
        # A lock that the system drops when the process dies, on every platform.
        lock = sqlite3.connect(folder / ".lock", timeout=0, isolation_level=None)
    except (OSError, sqlite3.Error) as error:
        raise ConfigError(f"{folder} cannot be the demo's folder: {error}.") from None
    with closing(lock):
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise ConfigError(f"A demo is running in {folder} already.") from None
        (folder / "demo.json").unlink(missing_ok=True)  # its being there means "ready"
        write_project(folder)
        yield


def write_project(folder: Path) -> None:
    samples = resources.files("sayso.demo") / "project"
    texts = {name: (samples / name).read_text(encoding="utf-8") for name in _PROJECT}
    is_new = not (folder / "sayso.toml").exists()
    # sayso.toml last, and nothing after it: a file that the user has deleted stays deleted.
    for name, text in reversed((texts | {".gitignore": _IGNORED}).items()):
        if is_new and not (folder / name).exists():
            (folder / name).write_text(text, encoding="utf-8")


def kept_tokens(folder: Path, gate: Gate) -> dict[str, str]:
    """Those of an earlier start, unless the gate's database is gone. Ask before the gate starts."""
    path, database = folder / "tokens.json", gate._project.database
    if not path.exists() or not (isinstance(database, str) or database.exists()):
        path.unlink(missing_ok=True)
        return {}
    try:
        return dict(json.loads(read_text(path)))
    except (ValueError, TypeError):
        raise ConfigError(f"{path} is damaged. Delete it, and the demo makes new tokens.") from None


def enrol(folder: Path, gate: Gate, kept: dict[str, str]) -> dict[str, str]:
    tokens = {name: kept.get(name) or gate.enrol(name, **who) for name, who in _PRINCIPALS.items()}
    write_private(folder / "tokens.json", json.dumps(tokens, indent=2))
    return tokens


def write_shell_files(folder: Path, url: str, tokens: dict[str, str]) -> None:
    """`. reviewer.env` makes a terminal the reviewer's."""
    programs = shlex.quote(str(Path(sys.executable).parent))
    for name, token in tokens.items():
        lines = [f"SAYSO_URL={url}", f"SAYSO_TOKEN={token}", f'PATH={programs}:"$PATH"']
        write_private(folder / f"{name}.env", "\n".join(f"export {line}" for line in lines))


def write_private(path: Path, text: str) -> None:
    """Readable by its owner alone, and never seen half written."""
    draft = path.with_name(f".{path.name}")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text + "\n")
    draft.replace(path)
