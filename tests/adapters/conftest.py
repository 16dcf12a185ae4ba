import os
import socket

import pytest

from tests.adapters import harness

os.environ.update(harness.QUIET)


@pytest.fixture(autouse=True)
def _nothing_reaches_the_network(monkeypatch):
    """Frameworks swallow a failed upload, so the attempts are counted as well as stopped."""
    tried, resolve, connect = [], socket.getaddrinfo, socket.socket.connect

    def check(host):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            tried.append(host)
            raise OSError("tests stay on loopback")

    def checked_resolve(host, *rest, **more):
        check(host)
        return resolve(host, *rest, **more)

    def checked_connect(self, address):
        if self.family != socket.AF_UNIX:
            check(address[0])
        return connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", checked_resolve)
    monkeypatch.setattr(socket.socket, "connect", checked_connect)
    yield
    assert tried == []


@pytest.fixture(params=harness.FRAMEWORKS)
def framework(request):
    return harness.load(request.param)


@pytest.fixture
def agent(framework, shop, tmp_path):
    """Makes scripted agents that call the shop's gate over HTTP."""

    def make(*turns, thread="thread", gated=None, **options):
        gated = gated or framework.Gated(shop.url, shop.tokens["agent"], **options)
        return framework.Driver(gated, turns, tmp_path / thread)

    return make
