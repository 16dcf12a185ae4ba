"""The example project, with mcp-server-git and server-filesystem, judged by git and the disk."""

import os
import runpy
import subprocess

import pytest

import sayso
from tests.support.gates import reaches
from tests.support.programs import ROOT, missing
from tests.upstream.support import ENDED

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("real-mcp-servers")]

PROGRAMS = ROOT / ".cache/mcp/node_modules/.bin"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """Its folder, after the example has run."""
    if not (PROGRAMS / "mcp-server-filesystem").exists():
        missing("server-filesystem is not installed. Run scripts/install-test-programs.")
    folder = tmp_path_factory.mktemp("example")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{ROOT}/.cache/nodejs/bin:{PROGRAMS}:{os.environ['PATH']}")
        runpy.run_path(str(ROOT / "examples/mcp-upstream/run.py"))["main"](folder)
        with sayso.Gate(folder) as gate:
            agent = gate.client(gate.enrol("coder", "agent"))
            yield folder / "workspace", agent, gate.client(gate.enrol("reviewer", "person"))


def approved(example, op):
    _, agent, person = example
    assert op.state == "pending", op.summary
    person.approve(op.id, digest=op.digest)
    return reaches(agent, op, *ENDED)


def commits(workspace):
    log = subprocess.check_output(
        ["git", "-C", workspace, "log", "-z", "--format=%H %B"], text=True
    )
    return [tuple(each.split(" ", 1)) for each in log.split("\0")[:-1]]


def test_the_example_writes_a_file_and_commits_it(example):
    workspace, agent, _ = example
    states = [(each.tool, each.state) for each in agent.operations().items[::-1][:3]]
    assert states == [
        ("write_file", "succeeded"),
        ("git_add", "unverified"),
        ("git_commit", "succeeded"),
    ]
    assert commits(workspace)[-2][1] == "Add notes"
    shown = subprocess.check_output(["git", "-C", workspace, "show", "HEAD:notes.md"])
    assert shown == b"Hello\n"


def test_a_file_write_waits_runs_once_and_is_read_back(example):
    workspace, agent, person = example
    file, call = workspace / "plan.md", {"path": "plan.md", "content": "Zwölf\n"}
    file.write_text("Old")
    op = agent.call("write_file", call)
    review = person.review(op.id)
    assert (review.record.fields, review.preview) == ({"content": "Old"}, {"content": "Zwölf\n"})
    assert file.read_text() == "Old"
    assert approved(example, op).evidence[0]["values"] == {"content": "Zwölf\n"}
    written = file.stat()
    assert agent.call("write_file", call).id == op.id
    assert (file.read_text(), file.stat().st_mtime_ns) == ("Zwölf\n", written.st_mtime_ns)
    file.write_text("Undone")
    again = agent.call("write_file", call)
    file.write_text("Somebody's work")
    assert approved(example, again).reason.code == "record_changed"
    assert file.read_text() == "Somebody's work"


def test_the_file_servers_refusals_are_final(example):
    workspace, agent, _ = example
    for path in ("../outside.md", ".git/hooks/pre-commit"):
        assert agent.call("write_file", {"path": path, "content": "x"}).state == "refused"
        assert not (workspace / path).exists()
    op = agent.call("write_file", {"path": "no/such/folder.md", "content": "x"})
    assert op.state == "refused" or approved(example, op).state == "failed"


def test_a_commit_waits_runs_once_and_is_read_back(example):
    workspace, agent, person = example
    call = {"repo_path": "workspace", "message": "Add a list\n\nMessage: with a body\n"}
    before = commits(workspace)
    assert approved(example, agent.call("git_commit", call | {"message": "x"})).state == "failed"
    (workspace / "list.md").write_text("Milk\n")
    subprocess.run(["git", "-C", workspace, "add", "list.md"], check=True)
    op = agent.call("git_commit", call)
    assert "+Milk" in person.review(op.id).record.fields["diff"]
    assert commits(workspace) == before
    done = approved(example, op)
    assert done.state == "succeeded", done.summary
    assert agent.call("git_commit", call).id == op.id
    assert commits(workspace) == [(done.evidence[0]["id"], call["message"]), *before]


@pytest.fixture
def repository(project):
    """Git, and a call through mcp-server-git as `sayso upstream add` declares it, unreviewed."""
    folder = project.folder / "work"
    folder.mkdir()

    def git(*words):
        who = ["-c", "user.name=-", "-c", "user.email=-"]
        return subprocess.check_output(["git", "-C", folder, *who, *words], text=True).strip()

    git("init", "--quiet", "--initial-branch", "main")
    git("commit", "--quiet", "--allow-empty", "-m", "Start")
    git("branch", "topic")
    assert project.sayso("upstream", "add", "git", "--owner", "staff", "--", "mcp-server-git") == 0
    (project.folder / "review.cedar").write_text('@id("any") permit (principal, action, resource);')
    with project.running() as it:

        def call(tool, **arguments):
            op = it.agent.call(tool, {"repo_path": str(folder), **arguments})
            assert not op.replayed
            return it.approve(op) if op.state == "pending" else reaches(it.agent, op, *ENDED)

        yield folder, git, call


def test_going_back_to_a_branch_is_not_taken_for_a_retry(repository):
    _, git, call = repository
    for branch in ("topic", "main", "topic"):
        call("git_checkout", branch_name=branch)
        assert git("branch", "--show-current") == branch
    git("checkout", "--quiet", "main")
    call("git_checkout", branch_name="topic")
    assert git("branch", "--show-current") == "topic"


@pytest.mark.parametrize("commits_between", [False, True])
def test_adding_a_file_that_was_edited_again_is_not_taken_for_a_retry(repository, commits_between):
    folder, git, call = repository
    for text in ("One", "Two"):
        (folder / "a.md").write_text(text)
        call("git_add", files=["a.md"])
        assert git("show", ":a.md") == text
        if commits_between:
            call("git_commit", message="Save")
            assert git("show", "HEAD:a.md") == text
