"""What the project's settings and files show."""

import os
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from sayso.connectors.network.proxies import is_loopback
from sayso.project.doctor.diagnoses import Diagnosis, ok, or_ok, problem, warning
from sayso.project.loading import Project
from sayso.values.text.sentences import some


def examine(project: Project) -> Iterator[Diagnosis]:
    yield _environment(project)
    yield from or_ok("address", "Nothing crosses a network without TLS.", _address(project))
    if os.name == "posix":
        yield from or_ok(
            "files", "Other users can read no secret and change no rule.", _files(project)
        )
    yield from or_ok("policy", "`sayso check` finds nothing.", _policy(project))
    if blind := [name for name, it in project.tools.items() if it.is_write and not it.readback]:
        message = f"No write of {some(blind)} can be confirmed, or settled after a lost reply."
        yield warning("readback", message, "Give each a readback.")
    else:
        yield ok("readback", "Every write is read back.")


def _environment(project: Project) -> Diagnosis:
    server = project.settings.server
    if project.settings.environment == "production":
        return ok("environment", "Production.")
    public_host = urlsplit(server.public_url or "").hostname or "localhost"
    is_private = is_loopback(server.host) and is_loopback(public_host)
    return (warning if is_private else problem)(
        "environment",
        f"Development{'' if is_private else ', where others can reach it'}: new builds run"
        " unreviewed, and an administrator can issue anyone's token.",
        "Remove `environment` from sayso.toml before real use.",
    )


def _address(project: Project) -> Iterator[Diagnosis]:
    server = project.settings.server
    public = urlsplit(server.public_url or "")
    if public.scheme == "http" and not is_loopback(public.hostname or ""):
        message = "server.public_url is http://, so passwords and tokens travel in the clear."
        yield problem(
            "address", message, "Put a TLS proxy in front, and give its https:// address."
        )
    if is_loopback(server.host):
        return
    message = f"The gate speaks plain HTTP on {server.host}."
    if public.scheme == "https":
        yield warning("address", message, "Let only the proxy reach that port, or use 127.0.0.1.")
    else:
        fix = "Listen on 127.0.0.1 behind a TLS proxy, and set server.public_url."
        yield problem("address", f"{message} Tokens travel in the clear.", fix)


def _files(project: Project) -> Iterator[Diagnosis]:
    folder, database = project.folder, project.database
    tokens = [*folder.glob("tokens/*"), *folder.glob("tokens.json")]
    secrets = [*tokens, *folder.glob("*.env"), project.audit_key()]
    rules = [folder, *folder.glob("*.toml"), *folder.glob("*.cedar")]
    rules += [folder / name for name in project.settings.toolsets]
    rules += [it.jwks for it in project.policy.issuers.values() if isinstance(it.jwks, Path)]
    if isinstance(database, Path):
        secrets += [Path(f"{database}{end}") for end in ("", "-wal", "-shm")]
        rules.append(database.parent)
    for path in secrets:
        if isinstance(path, Path) and (mode := _mode(path)) & 0o066:
            is_open = mode & 0o026  # a group that only reads may be the one that takes backups
            message = f"{path.name} has mode {mode:04o}, so other users can get at it."
            yield (problem if is_open else warning)("files", message, _chmod("600", path))
    for path in dict.fromkeys(rules):
        if (mode := _mode(path)) & stat.S_IWOTH and not mode & stat.S_ISVTX:
            message = f"Any user can change {path}, and so what the gate allows."
            yield problem("files", message, _chmod("o-w", path))
    if project.settings.environment == "production" and (folder / "tokens/developer").exists():
        message = (
            "tokens/developer, from `sayso init`, lets whoever reads it approve and administer."
        )
        yield warning("files", message, "Keep it elsewhere, or revoke it. Then delete the file.")


def _mode(path: Path) -> int:
    try:
        return stat.S_IMODE(path.stat().st_mode)
    except OSError:
        return 0


def _chmod(mode: str, path: Path) -> str:
    return f"chmod {mode} {shlex.quote(str(path))}"


def _policy(project: Project) -> Iterator[Diagnosis]:
    for each in project.policy.standing:
        say = problem if each.blocks else warning
        yield say("policy", f"{each.place}: {each.message}", each.fix)
