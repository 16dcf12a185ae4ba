"""The project that `sayso init` writes."""

import os
import shlex
import shutil
from pathlib import Path
from typing import Any

import sayso
from sayso.cli.screen import Screen
from sayso.values.errors import ConfigError, Conflict
from sayso.values.reasons import ADMIN, INVESTIGATOR

_PERSON, _AGENT = "developer", "agent"

_SETTINGS = """\
# In development, new builds of a tool are accepted automatically, and an administrator can
# issue anyone's token. Without this line the gate is in production.
environment = "development"
toolsets = ["tools.py"]

[review]
# The person for whom the agent acts approves. In a team, name a role instead.
reviewers = "initiator"

[tools.add_note]
callers = ["support"]  # the roles that may call it
review = "always"      # or "never", or for money { above = "100.00" }
"""

_TOOLS = '''\
import json
from pathlib import Path

import sayso

tools = sayso.Toolset("first", owner="operations")
NOTES = Path(__file__).with_name("notes.jsonl")  # stands in for a system of yours


@tools.write(manual="Add a line to notes.jsonl.")
def add_note(ctx: sayso.Attempt, text: str) -> None:
    """Add a note to the notebook."""
    with NOTES.open("a") as file:
        file.write(json.dumps({"text": text, "operation": ctx.operation_id}) + "\\n")


@add_note.readback  # the gate reports success only if the change is among these
def saved_notes() -> list[sayso.Effect]:
    notes = map(json.loads, NOTES.read_text().splitlines() if NOTES.exists() else [])
    return [sayso.Effect({"text": n["text"]}, operation_id=n["operation"]) for n in notes]
'''

_FILES = {"sayso.toml": _SETTINGS, "tools.py": _TOOLS}
_DATABASE = ("sayso.db", "sayso.db-wal", "sayso.db-shm")
_IGNORED = ("/tokens/", "/sayso.db*", "/audit.key*", "/notes.jsonl", "/worksheets/", "__pycache__/")


def create(folder: Path) -> dict[str, Any]:
    """All of it or nothing. Only a .gitignore may be there already, and is added to."""
    ours = [folder / name for name in (*_FILES, "tokens", *_DATABASE)]
    adopted = [folder / name for name in ("access.cedar", "review.cedar", "notes.jsonl")]
    if taken := [str(path) for path in ours + adopted if os.path.lexists(path)]:
        message = f"{taken[0]} exists already, so nothing was written. Name another folder."
        raise Conflict(message, code="exists")
    made: list[Path] = []
    try:
        _write(folder, made)
    except BaseException as error:
        for path in made:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        if isinstance(error, OSError):
            place = error.filename or folder
            raise ConfigError(f"{place}: cannot be written: {error.strerror}.") from None
        raise
    folder = folder.absolute()
    token_files = {name: str(folder / "tokens" / name) for name in (_PERSON, _AGENT)}
    return {"config": str(folder / "sayso.toml"), "token_files": token_files}


def _write(folder: Path, made: list[Path]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in _FILES.items():
        _write_new(folder / name, content, 0o666)
        made.append(folder / name)
    (folder / "tokens").mkdir(0o700)
    made += [folder / name for name in ("tokens", *_DATABASE)]
    _ignore(folder / ".gitignore")  # before there is a secret to commit
    gate = sayso.Gate(folder / "sayso.toml")
    person = gate.enrol(_PERSON, "person", roles=[ADMIN, INVESTIGATOR, "operations", "support"])
    agent = gate.enrol(_AGENT, "agent", roles=["support"], owner=_PERSON, acts_for=_PERSON)
    for name, token in ((_PERSON, person), (_AGENT, agent)):
        _write_new(folder / "tokens" / name, token + "\n", 0o600)


def _write_new(path: Path, content: str, mode: int) -> None:
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)


def _ignore(path: Path) -> None:
    before = path.read_bytes() if path.exists() else b""
    lines = [each.encode() + b"\n" for each in _IGNORED if each.encode() not in before.splitlines()]
    with path.open("ab") as file:
        file.writelines([b"\n", *lines] if before and lines else lines)


def print_next_steps(screen: Screen, folder: Path) -> None:
    enter = [] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]
    screen.say(f"Made a development project in {folder.absolute()}")
    screen.say()
    screen.table(
        ("File", "Holds"),
        [
            ("sayso.toml", "Who may call what, and what waits for approval"),
            ("tools.py", "A first tool, add_note"),
            (f"tokens/{_PERSON}", "Your token. It approves, so keep it from your agent"),
            (f"tokens/{_AGENT}", "The token of an agent that acts for you"),
        ],
    )
    steps = {
        "Start the gate:": [*enter, "sayso serve"],
        "In a second terminal, call the tool as the agent:": [
            *enter,
            f"SAYSO_TOKEN=$(cat tokens/{_AGENT}) sayso call add_note text=Hello",
        ],
        "Then approve it as yourself:": [
            f"export SAYSO_TOKEN=$(cat tokens/{_PERSON})",
            "sayso approve $(sayso pending --ids)",
        ],
    }
    for title, commands in steps.items():
        screen.heading(title)
        for command in commands:
            screen.command(command)
    screen.say()
    screen.say("Or decide in the browser: open /inbox/join on the gate, and paste your token.")
