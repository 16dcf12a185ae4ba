import json
from types import SimpleNamespace

import pytest

from sayso.cli.main import run
from tests.support.shop import Shop


@pytest.fixture
def sayso(capsys, monkeypatch, tmp_path):
    """`sayso("audit", "key", to=(shop, "admin"))` runs a command in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "SAYSO_DEBUG"):
        monkeypatch.delenv(name, raising=False)

    def command(*words, to=None):
        with monkeypatch.context() as patch:
            if to:
                patch.setenv("SAYSO_URL", to[0].url)
                patch.setenv("SAYSO_TOKEN", to[0].tokens[to[1]])
            capsys.readouterr()
            code = run([str(word) for word in words])
        out, err = capsys.readouterr()
        is_json = "--json" in words
        return SimpleNamespace(code=code, out=out, err=err, json=is_json and json.loads(out))

    return command


@pytest.fixture
def audit(sayso, tmp_path):
    """`audit(shop, "export", "log")` as its investigator, with the public keys in `key`."""

    def command(shop, *words, by="investigator"):
        if not (tmp_path / "key").exists():
            (tmp_path / "key").write_text(sayso("audit", "key", to=(shop, by)).out)
        return sayso("audit", *words, to=(shop, by))

    return command


@pytest.fixture
def verify(sayso):
    return lambda file, *more: sayso("audit", "verify", file, "--key", "key", *more)


@pytest.fixture
def lite(tmp_path):
    """The demo on SQLite alone, for what does not depend on the store."""
    with Shop(tmp_path / "demo") as shop:
        yield shop
