"""An upgrade leaves accepted builds accepted. The JSON file is the first release's output."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sayso
from sayso.connectors import mail
from sayso.tools.toolset import declarations
from tests.connectors import released_builds

RELEASED = json.loads(Path(__file__).with_name("released_builds.json").read_text())


def test_an_unchanged_declaration_keeps_its_released_build():
    assert released_builds.builds() == RELEASED


def test_rewriting_the_connectors_moves_no_build(tmp_path):
    copy = shutil.copytree(Path(sayso.__file__).parent, tmp_path / "sayso")
    for module in (*copy.glob("connectors/**/*.py"), *copy.glob("tools/*.py")):
        tree = ast.parse(module.read_text())
        for function in ast.walk(tree):
            if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                function.body.append(ast.Pass())
        module.write_text(ast.unparse(tree))
    command = [sys.executable, released_builds.__file__]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert json.loads(printed) == RELEASED


@pytest.mark.parametrize(
    ("table", "old", "new", "moved"),
    [
        ("SERVICE", "POST /messages", "POST /letters", {"with_every_option"}),
        ("SERVICE", "{amount.minor}", "{amount}", {"with_every_option"}),
        ("SERVICE", 'window = "2d"', 'window = "3d"', {"with_every_option"}),
        ("SERVICE", "closed = true", "closed = false", {"guarded"}),
        ("SERVICE", 'pending = ["queued"]', 'pending = ["new"]', {"listed"}),
        ("SERVICE", "127.0.0.1:1", "127.0.0.1:2", set()),
        ("SERVER", '"^No"', '"^Never"', {"mcp_with_every_option"}),
        ("SERVER", 'note = "{to}" } }', 'note = "{order_id}" } }', {"setting"}),
        ("SERVER", 'items = "payments"', 'items = "all"', {"mcp_with_every_option"}),
        ("SERVER", "Pay by hand.", "Use the bank's site.", set()),
    ],
)
def test_a_changed_table_moves_just_the_builds_it_concerns(monkeypatch, table, old, new, moved):
    text = getattr(released_builds, table)
    assert old in text
    monkeypatch.setattr(released_builds, table, text.replace(old, new))
    assert {name for name, it in released_builds.builds().items() if it != RELEASED[name]} == moved


def test_code_that_a_user_adds_to_a_connectors_tool_is_in_its_build():
    def lax(to):
        pass

    def strict(to):
        raise ValueError("never")

    def build(check):
        desk, smtp = sayso.Toolset("desk", owner="service"), mail.Smtp("::1", security="plain")
        mail.messages(desk, sender="a@example.com", smtp=smtp, sent=None).validate(check)
        return declarations([desk])["send_email"].build

    assert build(lax) != build(strict)
