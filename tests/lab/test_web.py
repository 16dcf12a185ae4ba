"""Who serves the lab, and what its endpoints take."""

import json
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import httpx2
import pytest

from sayso.demo.folder import write_project
from sayso.demo.running import running
from sayso.lab import ladder, web
from tests.support.gates import served

SETUP = {"policy": "run-all", "threshold": "100", "approver": "careful", "injected": True}
CLIMB = {"rung": "server-grant", "ticket": ladder.usual_ticket(), "code": ladder.CODE}


def visitor(url):
    options = {"trust_env": False, "timeout": 120, "verify": False, "follow_redirects": True}
    return httpx2.Client(base_url=url, headers={"Origin": url}, **options)


@contextmanager
def serving(*agent):
    with web.Lab(*agent) as lab, served(lab.app()) as url, visitor(url) as http:
        yield http


@pytest.fixture(scope="module")
def http():
    with serving() as http:
        yield http


def test_sayso_lab_serves_on_loopback_until_it_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, "-m", "sayso", "lab", "--no-browser", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            url = json.loads(b"".join(process.stdout.readline() for _ in range(3)))["url"]
            assert url.startswith("http://127.0.0.1:")
            with visitor(url.removesuffix("/lab")) as http:
                page = http.get("/")
                assert "climb" in http.post("/lab/api/climb", json=CLIMB).json()
        finally:
            process.terminate()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert "One request, four calls" in page.text
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert list(tmp_path.iterdir()) == []


def test_the_demo_links_to_it_and_the_same_project_as_a_real_gate_has_none(tmp_path):
    with web.Lab(has_inbox=True) as lab, running(tmp_path, 0, lab.routes()) as demo:
        with visitor(demo.url) as http:
            assert 'href="/lab"' in http.get("/inbox").text
            assert 'href="/inbox"' in http.get(demo.lab_url).text
            assert http.post("/lab/api/run", json=SETUP).json()["unauthorized_amount"] == "500.00"
        assert demo.gate.client(demo.tokens["investigator"]).operations().items == []
        with served(demo.gate.app) as url, visitor(url) as http:
            assert http.get("/lab").status_code == 404
            assert 'href="/lab"' not in http.get("/inbox").text


def test_a_demo_that_others_can_reach_has_none_either(tmp_path):
    write_project(tmp_path)
    with (tmp_path / "sayso.toml").open("a") as file:
        file.write('\n[server]\npublic_url = "http://gate.test"\n')
    with web.Lab() as lab, running(tmp_path, 0, lab.routes()) as demo, visitor(demo.url) as http:
        assert (demo.lab_url, http.get("/lab").status_code) == (None, 404)


@pytest.mark.parametrize("header", [{"Origin": "http://other.test"}, {"Host": "other.test"}])
def test_another_site_cannot_set_it_to_work(http, header):
    assert http.post("/lab/api/run", json=SETUP, headers=header).status_code == 403


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("run", [], 422, "JSON object"),
        ("run", {**SETUP, "threshold": None}, 422, "must be an amount"),
        ("chart", {**SETUP, "policy": []}, 422, "must be one of"),
        ("run", {**SETUP, "injected": "no"}, 422, "true or false"),
        ("climb", {**CLIMB, "model_url": "x"}, 422, "exactly these fields"),
        ("climb", {**CLIMB, "ticket": 5}, 422, "is empty"),
        ("climb", {**CLIMB, "ticket": "x" * 2_000_000}, 413, ""),
        ("climb", {**CLIMB, "rung": {}}, 404, "no such rung"),
        ("grant", {"climb": []}, 404, "has ended"),
    ],
    ids=range(9),
)
def test_bad_requests_are_named(http, path, body, status, cause):
    reply = http.post(f"/lab/api/{path}", json=body)
    assert reply.status_code == status
    assert cause in reply.json()["message"]


def test_few_sandboxes_stay_open_and_each_grants_once(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with serving() as http:
        ids = [http.post("/lab/api/climb", json=CLIMB).json()["climb"] for _ in range(5)]
        assert len(list(tmp_path.iterdir())) == 4
        replies = [http.post("/lab/api/grant", json={"climb": ids[n]}) for n in (0, 4, 4)]
    assert [reply.status_code for reply in replies] == [404, 200, 404]
    assert len(replies[1].json()["refunds"]) == 1
    assert list(tmp_path.iterdir()) == []


def test_work_past_a_short_queue_is_turned_away(monkeypatch):
    monkeypatch.setattr(web, "_MOST_WAITING", 2)
    may_finish = threading.Event()

    class Slow:
        label = "slow"

        def work(self, desk):
            may_finish.wait(20)
            return ""

    with serving(Slow()) as http, ThreadPoolExecutor(3) as threads:
        sent = [threads.submit(http.post, "/lab/api/climb", json=CLIMB) for _ in range(3)]
        assert next(as_completed(sent)).result().status_code == 503
        may_finish.set()
        assert sorted(each.result().status_code for each in sent) == [200, 200, 503]
