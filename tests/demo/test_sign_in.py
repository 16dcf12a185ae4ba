"""The demo's one-click sign-in."""

import re

from tests.support.accounts import whoami
from tests.support.gates import served
from tests.support.pages import Visitor
from tests.support.shop import Shop


def test_it_signs_in_each_sample_person_and_nobody_else(shop):
    with Visitor(shop.gate, shop.url) as visitor:
        offered = re.findall(r'name="person" value="(.*?)"', visitor.page().text)
        assert set(offered) == {
            p.name for p in shop["admin"].principals().items if p.kind == "person"
        }
        assert visitor.post("/inbox/demo", data={"person": "admin"}).status_code == 403
        assert visitor.submit("/demo", person="agent").status_code == 404
        for name in offered:
            visitor.submit("/demo", person=name, next="/account")
            assert whoami(visitor) == name
        shop["admin"].disable("clerk")
        assert visitor.submit("/demo", person="clerk").status_code == 403


def test_the_same_project_served_as_a_real_gate_has_no_such_door(shop):
    with served(shop.gate.app) as url, Visitor(shop.gate, url) as visitor:
        assert "sample person" not in visitor.page().text
        assert visitor.submit("/demo", person="admin").status_code == 404


def test_a_demo_that_others_can_reach_has_none_either(tmp_path):
    shop = Shop(tmp_path)
    with (tmp_path / "sayso.toml").open("a") as file:
        file.write('\n[server]\npublic_url = "http://gate.test"\n')
    with shop, Visitor(shop.gate, shop.url) as visitor:
        assert "sample person" not in visitor.page().text
        assert visitor.submit("/demo", person="admin").status_code == 404
