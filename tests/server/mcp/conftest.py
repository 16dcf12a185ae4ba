import itertools

import pytest

from tests.server.mcp.support import REVISIONS, Order, Wire
from tests.support.shop import Shop


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Shared, on SQLite. A test that changes more than its own order takes `shop` instead."""
    with Shop(tmp_path_factory.mktemp("demo")) as shop:
        shop.unused_orders = itertools.count(5001)
        yield shop


@pytest.fixture
def order(demo):
    return Order(demo, next(demo.unused_orders))


@pytest.fixture(params=REVISIONS)
def revision(request):
    return request.param


@pytest.fixture
def agent(demo, revision):
    return Wire(demo.url, demo.tokens["agent"], revision)
