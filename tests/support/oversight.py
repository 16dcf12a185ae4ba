"""A shop with something on each of the pages for those who run the gate."""

import csv
import html
import io
import re

from tests.support.pages import Visitor

HOSTILE = '=HYPERLINK("x")<script>alert(1)</script>\u202e'
OTHER = "other-shop"


def visit(shop, name, tenant=None):
    """It is closed with the shop."""
    return shop._stack.enter_context(Visitor(shop.gate, shop.url, name, tenant))


def outsider(shop, *roles):
    shop.enrol("olga", "person", roles=list(roles), tenant=OTHER)
    return visit(shop, "olga", OTHER)


def words(response):
    main = response.text.partition("<main")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def linked(response):
    """The operations to which a page links, in order."""
    return list(dict.fromkeys(re.findall(r'href="/inbox/operations/(\w+)', response.text)))


def older(response):
    found = re.search(r'rel="next" href="([^"]*)"', response.text)
    return found and html.unescape(found[1])


def table(response):
    assert response.status_code == 200
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def forbidden_refund(shop, destination, order="5001"):
    arguments = {"order_id": order, "amount": "5.00", "destination": destination}
    op = shop["agent"].call("issue_refund", arguments)
    assert op.reason.code == "policy_denied"
    return op


def unknown_refund(shop, order):
    shop.fault("readback_down")
    return shop.reaches(shop.refund("11.00", order, wait=0), "unknown")


def held_note(shop, order="5003"):
    shop["admin"].halt("Notes are garbled", tool="add_note")
    op = shop["agent"].call("add_note", {"order_id": order, "text": "Called the customer."})
    assert op.state == "held"
    return op
