"""An agent writes a file and commits it, through two real MCP servers behind a gate."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import sayso


def set_up(project: Path) -> None:
    """A copy of this project, with a repository to work in, and both servers pinned."""
    shutil.copytree(Path(__file__).parent, project, dirs_exist_ok=True)
    (project / "workspace").mkdir()
    git = ["git", "-C", str(project / "workspace"), "-c", "user.name=-", "-c", "user.email=-"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "-m", "Start"], check=True)
    for server in ("files", "git"):
        pin = ["upstream", "accept", server, "--yes", "--config", str(project)]
        subprocess.run([sys.executable, "-m", "sayso", *pin], check=True, stdout=subprocess.PIPE)


def main(project: Path) -> None:
    set_up(project)
    with sayso.Gate(project) as gate:
        person = gate.client(gate.enrol("reviewer", "person", roles=["maintainers"]))
        agent = gate.client(gate.enrol("coder", "agent", roles=["coders"]))
        for tool, arguments in [
            ("write_file", {"path": "notes.md", "content": "Hello\n"}),
            ("git_add", {"repo_path": "workspace", "files": ["notes.md"]}),
            ("git_commit", {"repo_path": "workspace", "message": "Add notes"}),
        ]:
            waiting = agent.call(tool, arguments)
            person.approve(waiting.id, digest=waiting.digest)
            print(f"{tool}: {waiting.state}, then {agent.get(waiting.id, wait=60).state}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
