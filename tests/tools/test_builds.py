import os
import subprocess
import sys

import pytest

from sayso.project import loading

TOOLS = """\
import os
import sayso

URL = os.environ.get("SHOP_URL")
shop = sayso.Toolset("shop", owner="payments", currency="USD")

class Order(sayso.Record):
    account: sayso.Trusted[str]

class Api:
    retries = 0

def order(order_id: str) -> Order:
    return Order(account="A")

WINDOW = "24h"
Tags = set[str]

@shop.write(target=order, window=WINDOW, code=[Api])
def refund(order_id: str, amount: sayso.Amount, tags: Tags = {"a", "b", "c", "é"}) -> None:
    print("send")

@refund.readback
def refunds():
    return []

@shop.read
def other() -> int:
    return 1
"""


def write(folder, source, encoding="utf-8"):
    folder.mkdir()
    (folder / "sayso.toml").write_text('toolsets = ["tools.py"]')
    (folder / "tools.py").write_bytes(source.encode(encoding))
    return folder


def build(folder):
    return loading.load(folder).tools["refund"].build


@pytest.fixture
def original(tmp_path):
    return build(write(tmp_path / "original", TOOLS))


@pytest.mark.parametrize(
    ("old", "new", "encoding"),
    [
        ("\n", "\r\n", "utf-8-sig"),
        ("\n", "  \n", "utf-16"),
        ("import os", "# moved down\n\nimport os", "utf-8"),
        ("return 1", "return 2", "utf-8"),
    ],
)
def test_the_build_ignores_what_is_not_the_tool(tmp_path, original, old, new, encoding):
    assert build(write(tmp_path / "else where", TOOLS.replace(old, new), encoding)) == original


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"send"', '"send twice"'),
        ("return []", "return [1]"),
        ('account="A"', 'account="B"'),
        ("retries = 0", "retries = 2"),
        ('"24h"', '"1h"'),
        ('"USD"', '"EUR"'),
        ("sayso.Trusted[str]", "str"),
        ("set[str]", "set[str] | None"),
    ],
)
def test_the_build_moves_with_the_declaration_or_the_code(tmp_path, original, old, new):
    assert build(write(tmp_path / "changed", TOOLS.replace(old, new))) != original


@pytest.mark.slow
@pytest.mark.parametrize("seed", ["1", "2"])
def test_the_build_is_the_same_in_another_process(tmp_path, original, seed):
    script = "from sayso.project import loading; print(loading.load('.').tools['refund'].build)"
    environment = os.environ | {"PYTHONHASHSEED": seed, "SHOP_URL": seed}
    folder = write(tmp_path / "copy", TOOLS)
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=environment)
    assert printed.decode().strip() == original
