import html
import re

import pytest

from sayso.queries.oversight import halt_page
from tests.support.oversight import HOSTILE, OTHER, held_note, linked, older, outsider, visit, words
from tests.support.shop import Shop


def test_a_halt_is_thrown_at_every_scope_and_lifted(shop):
    admin = visit(shop, "admin")
    build = next(tool.build for tool in shop["admin"].tools() if tool.name == "add_note")
    choices = re.findall(r'<option value="([^"]*)"', admin.page("/tools").text)
    for fields, scope, heading in [
        ({"what": "all"}, {}, "every action"),
        (
            {"what": "all", "tenant": OTHER},
            {"tenant": OTHER},
            f"every action, in the organisation “{OTHER}”",
        ),
        ({"what": "tool:add_note"}, {"tool": "add_note"}, "Add note"),
        (
            {"what": f"build:add_note:{build}"},
            {"tool": "add_note", "build": build},
            "one version of Add note",
        ),
        (
            {"what": "all", "agent": "agent"},
            {"agent": "agent", "tenant": "shop"},
            "every action, asked by or for agent, in the organisation “shop”",
        ),
    ]:
        assert set(fields.values()) <= set(choices)
        page = admin.submit("/tools/halt", reason=HOSTILE, **fields)
        (halt,) = shop["admin"].halts()
        names = {"tenant", "tool", "build", "agent"}
        assert halt.model_dump(include=names, exclude_none=True) == scope
        assert f"Halted: {heading} Why" in words(page)
        assert not re.search("<script>alert|\u202e", page.text)
        assert "Nothing is halted" in admin.submit("/tools/lift", halt=halt.id).text
    assert "No such halt" in admin.submit("/tools/lift", halt=halt.id).text

    for fields, complaint in [
        ({}, "What to stop: choose"),
        ({"what": "tool:"}, "What to stop: choose"),
        ({"what": "all", "agent": "agnet"}, "Agent: there is nobody named agnet"),
        ({"what": "build:add_note:sha256:old"}, "is not the current build"),
    ]:
        page = admin.submit("/tools/halt", reason='Say "why"', **fields)
        assert (page.status_code, shop["admin"].halts()) == (422, [])
        assert complaint in words(page)
        assert 'value="Say "why""' in html.unescape(page.text)


def test_a_halt_shows_what_is_in_flight_to_those_who_may_see_it(shop):
    olga, clerk = outsider(shop, "admin"), visit(shop, "clerk")
    with shop.paused("after") as pause:
        sent = shop.refund("10.00", wait=0)
        pause.reached()
        page = visit(shop, "admin").submit("/tools/halt", what="all", reason="Stop.")
        assert "1 already sent, and may still land" in words(page)
        assert (linked(page), "Lift this halt" in page.text) == ([sent.id], True)
        assert "Nothing is on its way" in olga.page("/tools").text
        shop.enrol("kim", "person")
        shop.enrol("kims-agent", "agent", owner="kim")
        unrelated = visit(shop, "kim").page("/tools")
        assert (linked(unrelated), "1 not shown here" in unrelated.text) == ([], True)
    assert "Lift this halt" not in olga.page("/tools").text + clerk.page("/tools").text
    assert clerk.submit("/tools/halt", what="all", reason="Mine.").status_code == 403
    own = clerk.submit("/tools/halt", what="all", agent="agent", reason="Mine.")
    assert own.text.count("Lift this halt") == 1


def test_an_owner_accepts_only_the_build_that_was_on_screen(tmp_path):
    def offered(visitor):
        form = r'name="tool" value="add_note"><input type="hidden" name="build" value="([^"]*)"'
        return re.findall(form, visitor.page("/tools").text)

    with Shop(tmp_path / "demo") as shop:
        shop.rewrite("sayso.toml", '"development"', '"production"')
        shop.restart()
        (seen,) = offered(visit(shop, "admin"))
        assert offered(visit(shop, "clerk")) == offered(outsider(shop, "admin")) == []
        shop.rewrite("tools.py", 'return send(ctx, "notes")', 'return send(ctx, "notes") or None')
        shop.restart()
        owner = visit(shop, "admin")
        note = shop["agent"].call("add_note", {"order_id": "5001", "text": "Hello."})

        stale = owner.submit("/tools/accept", tool="add_note", build=seen)
        assert (stale.status_code, "nothing was accepted" in stale.text) == (409, True)
        assert (shop["agent"].get(note.id).state, shop.notes()) == ("held", [])
        (current,) = offered(owner)
        page = owner.submit("/tools/accept", tool="add_note", build=current, not_drilled="Halt it.")
        assert ("By admin" in page.text, "Not drilled" in page.text) == (True, True)
        shop.reaches(note, "succeeded")
        assert shop.notes() == ["Hello."]


@pytest.mark.both_databases
def test_a_halts_page_counts_adds_up_and_lists_what_it_holds(shop, monkeypatch):
    monkeypatch.setattr(halt_page, "_PAGE", 2)
    halt, admin = shop["admin"].halt("Stop", tool="issue_refund"), visit(shop, "admin")
    held_note(shop, "5009")
    *held, cancelled = (shop.refund("10.50", f"500{n}") for n in range(1, 5))
    shop["agent"].cancel(cancelled.id)
    assert (
        f'href="/inbox/halts/{halt.id}">3 requests</a>, for 31.50 USD' in admin.page("/tools").text
    )
    first = visit(shop, "reviewer").page(f"/halts/{halt.id}")
    assert "3 requests , for 31.50 USD" in words(first)
    assert linked(first) + linked(admin.get(older(first))) == [op.id for op in held]

    shop.enrol("nobody", "person")
    for stranger in (visit(shop, "nobody"), outsider(shop, "admin")):
        page = stranger.page(f"/halts/{halt.id}")
        assert (linked(page), "31.50" in page.text) == ([], False)
    ours = shop["admin"].halt("Only here", tenant="shop")
    assert stranger.page(f"/halts/{ours.id}").status_code == 404
    shop["admin"].resume(halt.id)
    assert "It holds nothing now" in words(admin.page(f"/halts/{halt.id}"))


def test_what_is_on_its_way_is_named_as_people_write_it(shop):
    shop.ledger("UPDATE orders SET id = '#W1' WHERE id = '5001'")
    arguments = {"order_id": "#W1", "amount": "5.00", "destination": "ACCT-5001"}
    with shop.paused("after") as pause:
        shop["agent"].call("issue_refund", arguments, wait=0)
        pause.reached()
        page = words(visit(shop, "admin").submit("/tools/halt", what="all", reason="Stop."))
    assert ("#W1" in page, "%23" in page) == (True, False)
