"""Joining and signing in, in Chromium."""

import pytest

from tests.support.accounts import PASSWORD
from tests.support.pages import DESKTOP, PHONE, serious_violations, tab

pytestmark = pytest.mark.slow


def fill(page, button, **fields):
    for name, value in fields.items():
        page.fill(f"#{name}", value)
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


@pytest.mark.parametrize(("viewport", "scheme"), [(PHONE, "dark"), (DESKTOP, "light")])
def test_a_person_joins_signs_out_and_signs_in_again(house, browser, viewport, scheme):
    page = tab(browser, house.gate, house.url, viewport=viewport, color_scheme=scheme)
    refused = []
    page.on("console", lambda said: "Content Security" in said.text and refused.append(said.text))

    def looks_right():
        assert serious_violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]

    page.goto("/")
    page.get_by_role("link", name="Use a code").click()
    button = "Set password and sign in"
    fill(page, button, code=house.invite("fay"), password=PASSWORD, again="something else")
    assert page.get_by_role("alert").inner_text() == "The two passwords differ."
    looks_right()
    fill(page, button, password=PASSWORD, again=PASSWORD)
    assert page.evaluate("document.cookie") == ""

    page.get_by_text("Make a token").click()
    fill(page, "Make token", label="<b>laptop</b>")
    assert house.gate.client(page.inner_text(".shown-once")).me().name == "fay"
    assert page.get_by_text("<b>laptop</b>").is_visible()
    page.get_by_text("Change your password").click()
    looks_right()
    fill(page, "Sign out")

    page.goto("/inbox/account")
    fill(page, "Sign in", name="fay", password="not the password")
    assert page.input_value("#name") == "fay"
    looks_right()
    fill(page, "Sign in", password=PASSWORD)
    assert (page.url, refused) == (f"{house.url}/inbox/account", [])


def test_the_demo_lets_you_in_with_one_click_and_no_javascript(shop, browser):
    page = tab(browser, shop.gate, shop.url, java_script_enabled=False)
    page.goto("/inbox/account")
    page.click("button[value=investigator]")
    page.wait_for_url("**/inbox/account")
    assert "investigator" in page.inner_text(".particulars")
    page = tab(browser, shop.gate, shop.url)
    page.goto("/inbox")
    assert serious_violations(page) == []
