"""Hosts, origins, cookies and the way back, on loopback and behind a proxy."""

import re

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import sayso
from sayso.server.web.visits import csrf_token_for
from tests.support.accounts import PASSWORD, house_of
from tests.support.gates import served


def test_next_never_leaves_the_inbox(house):
    visitor = house.joined("fay")
    visitor.follow_redirects = False
    kept = ["/operations/op_1", "?q=a%20b&tool=x", "/people/a.b@c.example"]
    dropped = ["//other.invalid", "https://other.invalid", "/\\other.invalid", "@other.invalid"]
    dropped += ["/../v1/me", "/%2e%2e/v1", "/a/.%2E/..", "/a\r\nX: y", "/a\n", "-x", "/\t/x", "/é"]
    for page in kept + dropped:
        reply = visitor.submit("/sign-in", name="fay", password=PASSWORD, next=page)
        assert reply.headers["location"] == "/inbox" + page * (page in kept)


def test_someone_signed_out_is_brought_back_to_where_they_were(house):
    visitor = house.visitor()
    assert visitor.page("/account", done="x").url.params["next"] == "/account?done=x"
    visitor.headers["Referer"] = f"{house.url}/inbox/account"
    assert visitor.submit("/account/tokens").url.params["next"] == "/account"


@pytest.mark.parametrize(
    ("public_url", "origin", "prefix", "cookie", "path"),
    [
        ("https://Gate.test:443/", "https://gate.test", "", "__Host-sayso", "/"),
        ("https://gate.test/a/b/", "https://gate.test", "/a/b", "__Secure-sayso", "/a/b/inbox"),
        ("http://gate.test:81", "http://gate.test:81", "", "sayso-81", "/inbox"),
    ],
)
def test_behind_a_proxy_the_public_url_rules(database, public_url, origin, prefix, cookie, path):
    with house_of(database, server={"public_url": public_url}) as house:
        for host in ({}, {"Host": "gate.test"}):  # as a proxy rewrites it, and as one keeps it
            form = {"code": house.admin_token, "password": PASSWORD, "again": PASSWORD}
            form["csrf"] = csrf_token_for("x")

            def post(origin, form=form, host=host):
                headers = {**host, "Origin": origin, "Cookie": f"{cookie}=x"}
                url = f"{house.url}/inbox/join"
                return httpx2.post(url, data=form, headers=headers, trust_env=False, verify=False)

            assert {post(each).status_code for each in (house.url, "http://gate.test")} == {403}
            reply = post(origin)
            assert reply.headers["location"].startswith(f"{prefix}/inbox/account")
            value, *flags = reply.headers["set-cookie"].split("; ")
            assert value.startswith(f"{cookie}=sayso_")
            assert {"HttpOnly", "SameSite=lax", f"Path={path}"} <= set(flags)
            assert ("Secure" in flags) == origin.startswith("https")
        links = re.findall(r'(?:href|action|src)="(/.*?)"', house.visitor().page("/join").text)
        assert {link.startswith(f"{prefix}/inbox") for link in links} == {True}


def test_mounted_in_another_application_it_keeps_to_its_prefix(house):
    house.joined("fay")
    with (
        served(Starlette(routes=[Mount("/gate", house.gate.app)])) as url,
        httpx2.Client(headers={"Origin": url}, follow_redirects=True, trust_env=False) as http,
    ):
        form = http.get(f"{url}/gate/inbox/account")
        fields = dict(re.findall(r'name="(csrf|next)" value="(.*?)"', form.text))
        fields |= {"name": "fay", "password": PASSWORD}
        assert http.post(form.url, data=fields).url == f"{url}/gate/inbox/account"


def test_an_unknown_page_is_a_page_and_an_unknown_route_is_json(house):
    visitor = house.visitor()
    for reply in (visitor.page("/no/such"), visitor.page("/sign-out"), visitor.put("/inbox")):
        assert (reply.status_code, "There is no such page" in reply.text) == (404, True)
        assert reply.headers["x-frame-options"] == "DENY"
    assert visitor.get("/v1/nothing").json()["code"] == "not_found"
    assert {visitor.get(path).url.path for path in ("/", "/inbox/")} == {"/inbox/sign-in"}


def test_static_files_are_only_those_in_the_folder_and_are_not_sent_twice(house):
    visitor = house.visitor()
    tag = visitor.page("/static/sayso.css").headers["etag"]
    assert visitor.get("/inbox/static/sayso.css", headers={"If-None-Match": tag}).status_code == 304
    assert visitor.page("/static/..%2Frouting.py").status_code == 404


def test_an_unreadable_form_is_refused(house):
    visitor = house.visitor("root")
    for body, status in [(b"a=%ff", 422), (b"a=1&" * 3_000, 422), (b"a" * 1_100_000, 413)]:
        assert visitor.post("/inbox/sign-out", content=body).status_code == status


def test_a_gate_that_cannot_start_does_not_name_its_files(tmp_path):
    (tmp_path / "private.db").write_text("This is no database. " * 100)
    with served(sayso.Gate({"database": str(tmp_path / "private.db")}).app) as url:
        cookies = {f"sayso-{url.rpartition(':')[2]}": "x"}
        reply = httpx2.get(f"{url}/inbox", cookies=cookies, trust_env=False)
    assert (reply.status_code, "private.db" in reply.text) == (503, False)
