"""Arguments (whose reader takes drill reports too), pins, keys and tokens, as people save them."""

import io
import json
import sys

import pytest

import sayso
from sayso.audit.keyring import Keyring
from sayso.audit.notes import PrivateKey
from sayso.cli import arguments
from sayso.cli.host import starter
from sayso.cli.remote import evidence, mcp
from sayso.connectors.mcp import pins
from sayso.values import amounts
from tests.files.forms import FORMS
from tests.support.gates import served

SCHEMA = {
    "properties": {
        "memo": {"type": "string"},
        "amount": {"type": "string", "format": "amount"},
        "count": {"type": "integer"},
    }
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "Zo\u00eb's files/upstreams").mkdir(parents=True)
    return tmp_path / "Zo\u00eb's files"


@pytest.fixture(params=FORMS)
def save(request, folder):
    def save(text, name="a file"):
        (folder / name).write_bytes(FORMS[request.param](text))
        return folder / name

    return save


def test_arguments_from_a_file_or_a_pipe(save, monkeypatch):
    path = save(
        '{\n    "memo": "\u201cd\u00e9j\u00e0\u00a0vu\u201d\\r\\n",\n    "amount": 40.10\n}\n'
    )
    meant = {"memo": "\u201cd\u00e9j\u00e0\u00a0vu\u201d\r\n", "amount": "40.1"}
    assert arguments.gather(SCHEMA, None, None, path) == meant
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert arguments.gather(SCHEMA, None, None, type(path)("-")) == meant


def test_an_upstreams_pin(save, folder):
    pin = pins.Pin(launch={}, server={"name": "caf\u00e9"}, tools={"a": {"description": "b\nc"}})
    save(json.dumps(pin.model_dump(), indent=4, ensure_ascii=False), "upstreams/bank.json")
    assert pins.read(folder, "bank") == pin


def test_audit_keys(save):
    keys = [PrivateKey.new(), PrivateKey.new()]
    read = Keyring(save("".join(f"{key.secret}\n" for key in keys))).read()
    assert [key.secret for key in read] == [key.secret for key in keys]
    public = [key.public for key in keys]
    assert evidence.keys_in(save("".join(f"{key}\n" for key in public))) == public


def test_a_token_file(save):
    assert mcp._token(save("a-token\n")) == "a-token"


def test_a_new_project_in_such_a_folder_takes_its_token_with_a_mark_and_a_return(
    folder, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    starter.create(folder)
    monkeypatch.setenv("SAYSO_TOKEN", f"\ufeff{(folder / 'tokens/agent').read_text().strip()}\r")
    with sayso.Gate(folder) as gate, served(gate.app) as url, sayso.Client(url) as agent:
        assert agent.me().name == "agent"


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("{\n\u201cmemo\u201d: 1}", "line 2 .* curly quote"),
        ('{"memo":\u00a0"a"}', "line 1 .* no-break space"),
        ('{"memo": "\u201c",\n"amount": 40,00}', "line 2 .* a point and no commas"),
        ("{'memo': 'a'}", "double quotes"),
        ("{memo:a}", "If your shell drops them, use --file"),
    ],
    ids=range(5),
)
def test_a_slip_in_json_gets_its_place_and_the_likely_fix(text, fix):
    with pytest.raises(sayso.InvalidInput, match=f"^--arguments: .*{fix}"):
        arguments.gather(SCHEMA, None, text, None)


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        (["amount", "=", "40"], "no spaces around the ="),
        (["memo=a\u00a0amount=40"], "arguments.memo: runs into amount. .* no-break space"),
        (["count=1,000"], "arguments.count: must be a whole number"),
    ],
    ids=range(3),
)
def test_a_slip_on_the_command_line_is_not_sent_as_text(words, fix):
    with pytest.raises(sayso.InvalidInput, match=fix):
        arguments.gather(SCHEMA, words, None, None)


def test_other_text_on_the_command_line_is_sent_as_typed():
    memo = " 40\u00a0\u20ac\u00a0net=\u201cd\u00e9j\u00e0\u201d\t"
    assert arguments.gather(SCHEMA, [f"memo={memo}"], None, None) == {"memo": memo}


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("40,00", 'so perhaps "40.00"'),
        ("1,040.50", 'so perhaps "1040.50"'),
        ("1.040,50 \u20ac", 'so perhaps "1040.50"'),
        ("1\u202f040,50", 'so perhaps "1040.50"'),
        ("CHF 1'040.50", 'so perhaps "1040.50"'),
        ("$40", 'so perhaps "40"'),
        ("40.00\r", 'so perhaps "40.00"'),
        ("1,000", 'so perhaps "1000" or "1.000"'),
        ("0,125", 'so perhaps "0.125"'),
        ("1,00,0", 'such as "1040.50"'),
        ("-40,00", 'such as "1040.50"'),
        ("a secret", 'such as "1040.50"'),
    ],
    ids=range(12),
)
def test_an_amounts_readings_are_suggested_and_none_is_taken(typed, said):
    with pytest.raises(ValueError, match=f"{said}$"):
        amounts.parse(typed)
