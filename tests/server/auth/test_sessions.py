"""How long a session lasts, and what it can be traded for."""

import re

import pytest

import sayso
from tests.support.accounts import PASSWORD, house_of, problem, whoami


def holding(house, secret):
    visitor = house.visitor()
    visitor.cookies.set(f"sayso-{visitor.base_url.port}", secret, "127.0.0.1", "/inbox")
    return visitor


def test_each_sign_in_makes_a_new_session_and_signing_out_ends_it(house):
    house.joined("fay")
    visitor, secrets = house.visitor(), []
    for _ in range(2):
        secrets.append(visitor.secret)
        visitor.submit("/sign-in", name="fay", password=PASSWORD, next="/account")
    secrets.append(visitor.secret)
    assert [whoami(holding(house, each)) for each in secrets] == [None, None, "fay"]
    assert not any(each in str(house.sql("SELECT * FROM tokens")) for each in secrets)
    visitor.submit("/sign-out")
    assert whoami(holding(house, secrets[-1])) is None


def test_a_session_expires(database):
    with house_of(database, sign_in={"session": "1h"}) as house:
        fay = house.joined("fay")
        house.pass_time(1_800)
        assert whoami(fay) == "fay"
        house.pass_time(1_800)
        assert whoami(fay) is None


def test_disabling_ends_sessions_for_good(house):
    fay, namesake = house.joined("fay"), house.joined("fay", "acme")
    house.admin.disable("fay")
    house.admin.enable("fay")
    assert (whoami(fay), whoami(namesake)) == (None, "fay")
    assert whoami(house.sign_in("fay")[0]) == "fay"


def test_a_session_is_no_bearer_token(house):
    client = sayso.Client(house.url, house.joined("fay").secret)
    for request in (client.me, client.join):
        with pytest.raises(sayso.Unauthenticated, match="session"):
            request()
    assert house.visitor("root").get("/v1/me").status_code == 401


def test_a_person_ends_their_own_sessions_and_nobody_elses(house):
    here, gus, (there, _) = house.joined("fay"), house.joined("gus"), house.sign_in("fay")
    (other,) = re.findall(r'name="id" value="(\w+)">Sign it out', here.page("/account").text)
    assert gus.submit("/account/sessions/end", id=other).status_code == 404
    assert "Sign it out" not in here.submit("/account/sessions/end", id=other).text
    assert (whoami(here), whoami(there)) == ("fay", None)


def test_only_a_fresh_session_makes_a_token_that_outlives_it(house):
    fay = house.joined("fay")
    assert "must expire" in problem(fay.submit("/account/tokens"))
    bad = fay.submit("/account/tokens", label="my <laptop>", valid_for="soon")
    assert (bad.status_code, "my &lt;laptop&gt;" in bad.text) == (422, True)
    made = fay.submit("/account/tokens", label="laptop", valid_for="90d")
    (token,) = re.findall(r"sayso_\w{81}", made.text)
    assert house.gate.client(token).me().name == "fay"
    assert token not in fay.page("/account").text

    house.pass_time(601)
    assert "sign in again" in problem(fay.submit("/account/tokens", valid_for="90d"))
    fay.submit("/account/tokens/revoke", id=token.split("_")[1])
    with pytest.raises(sayso.Unauthenticated):
        house.gate.client(token).me()
