from contextlib import ExitStack

import pytest

from tests.support.pages import Visitor
from tests.support.shop import Shop


@pytest.fixture
def shop(tmp_path):
    """On SQLite alone: the engine's part is tested on both databases, through `rig`."""
    with Shop(tmp_path / "demo") as shop:
        yield shop


@pytest.fixture
def visit(shop):
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(Visitor(shop.gate, shop.url, name))
