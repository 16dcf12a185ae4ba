from contextlib import ExitStack

import pytest

from tests.support.pages import Visitor


@pytest.fixture
def visit(shop):
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(Visitor(shop.gate, shop.url, name))
