import re
import subprocess
import sys

import pytest

import sayso
from sayso.project import loading
from tests.docs.pages import samples
from tests.support.programs import ROOT

SERVER = '[server]\npublic_url = "https://sayso.example.com"\n'
MAIL = '[notify.mail]\nhost = "127.0.0.1"\nsender = "sayso@example.com"\n'
SLACK = '[notify.slack]\nworkspace = "T1"\ntoken = { env = "TOKEN" }\n'
HOOK = '[notify.webhooks.ops]\nsecret = { env = "HOOK" }\n'
ROOM = '[[notify.slack.channels]]\nrole = "finance"\n'
PAGE = ROOT / "docs/guides/notifications.md"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (MAIL + 'password = "hunter2"', "must come from the environment"),
        (MAIL + 'user = "a"\npassword = { env = "UNSET" }', "variable UNSET is not set"),
        (MAIL + 'ca_file = "missing.pem"', "not a readable PEM"),
        (MAIL + "prot = 25", "no such setting"),
        ("[notify.mail]", "host: this setting is missing"),
        (MAIL + '[notify.people]\nfay = { mail = "a@b.c\\nBcc: d@e.f" }', "one bare address"),
        (MAIL + '[notify.people]\n"Fay" = {}', "must be one name"),
        (MAIL + '[notify.people]\nfay = {}\n"default/fay" = {}', "listed twice"),
        (MAIL + '[notify.people]\nfay = { slack = "U1" }', r"needs a \[notify.slack\]"),
        (SLACK + '[notify.people]\nfay.slack = "U1"\nfinn.slack = "U1"', "is fay's already"),
        (SLACK + '[notify.people]\nfay.slack = "@fay"', "a member ID"),
        (SLACK + f'{ROOM}id = "C1"\n{ROOM}tenant = "acme"\nid = "C1"', "one role of one tenant"),
        (HOOK + 'url = "http://example.com/hunter2"', "https://"),
        (HOOK + 'url = { env = "SIGNING" }', "https://"),
        (HOOK + 'url = "https://example.com"\nrole = "initiator"', "must be a role"),
        ('[notify.webhooks.a]\nurl = "https://example.com"\nsecret.env = "SIGNING"', "24 random"),
        ('[notify]\nremind_after = "soon"', "a length of time"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(tmp_path, text, problem):
    (tmp_path / "sayso.toml").write_text(text := SERVER + text)
    with pytest.raises(sayso.ConfigError, match=problem) as raised:
        sayso.Gate()
    assert str(raised.value).startswith(f"sayso.toml:{len(text.splitlines())}: notify")
    assert not re.search("hunter2|a signing secret", str(raised.value))


def test_a_slack_channel_that_is_listed_twice_is_found_without_the_secrets(tmp_path):
    (tmp_path / "sayso.toml").write_text(SERVER + SLACK + f'{ROOM}id = "C1"\n' * 2)
    with pytest.raises(sayso.ConfigError, match="one role of one tenant"):
        loading.load(tmp_path / "sayso.toml", is_offline=True)


def test_a_channel_needs_the_public_url(tmp_path):
    (tmp_path / "sayso.toml").write_text(MAIL)
    with pytest.raises(sayso.ConfigError, match=r"sayso.toml:1: notify: needs server.public_url"):
        sayso.Gate()


@pytest.mark.parametrize(("text", "loaded"), [("", []), (SERVER + SLACK, ["slack_sdk"])])
def test_only_the_libraries_in_use_are_imported(tmp_path, text, loaded):
    (tmp_path / "sayso.toml").write_text(text)
    names = "('slack_sdk', 'standardwebhooks', 'smtplib')"
    code = f"import sayso, sys; sayso.Gate().app; print([n for n in {names} if n in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{loaded}\n"


def test_the_guides_examples_load_together(tmp_path, monkeypatch):
    example = "\n".join(it.text for it in samples("toml", pages=[PAGE]))
    for name in re.findall(r'env = "(\w+)"', example):
        monkeypatch.setenv(name, "whsec_" + "A" * 44)
    (tmp_path / "sayso.toml").write_text(example)
    assert sorted(sayso.Gate()._project.channels.by_name) == ["mail", "slack", "webhook ops"]
