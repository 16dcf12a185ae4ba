import pytest

from sayso.connectors.mcp import upstream
from tests.upstream.support import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(upstream, "_RESTART_SECONDS", 0.2)
    return Project(tmp_path)
