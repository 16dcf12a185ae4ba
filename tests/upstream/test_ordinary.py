"""An ordinary server's tools with the plainest declarations, judged by what the server saved."""

import json
import sys
from pathlib import Path

import pytest

import sayso
from sayso.connectors.mcp import defaults
from sayso.connectors.mcp.arguments import SchemaArguments
from tests.docs.pages import sample
from tests.support.gates import served
from tests.support.inbox import words
from tests.support.pages import Visitor
from tests.upstream.wiki_server import Wiki

REACH = f"command = {json.dumps([sys.executable, str(Path(__file__).with_name('wiki_server.py'))])}"
TOOLS = sample("guides/connectors.md", "upstreams.wiki").replace(".wiki.", ".bank.")
TOOLS += "".join(f"[upstreams.bank.tools.{name}]\n" for name in ("reindex", "upload", "pay"))
UPDATE = "[upstreams.bank.tools.update_page]\n"
STATE = """
[upstreams.bank.tools.update_page.readback]
tool = "get_page"
arguments = { page_id = "{page_id}" }
state = true
confirms = ["page_id", "title", "archived"]
"""
SETS_BOTH = 'sets = { title = "{title}", archived = "{archived}" }\n'
PAGE = {"page_id": "1", "title": "Old", "archived": False}
RENAME = {"page_id": "1", "title": "New"}
LINE = {"sku": "a", "amount": 25, "due": "2031-02-03T10:00:00Z"}
PAY = {"order_id": "1001", "note": "Damaged item", "lines": [LINE]}


@pytest.fixture
def wiki(project):
    project.bank = Wiki(project.folder)
    project.bank.save("pages", PAGE)
    return project.bank


def unreviewed(project, more=UPDATE, condition="true"):
    rule = f'@id("alone") permit (principal, action, resource) when {{ {condition} }};'
    (project.folder / "review.cedar").write_text(rule)
    return project.declare(REACH, TOOLS + more)


def call(it, tool, arguments):
    return it.agent.call(tool, arguments, wait=50)


def test_a_default_is_shown_and_not_sent(project, wiki):
    rule = 'action == Action::"update_page" && context.args.most > 1000 && !context.args.archived'
    with unreviewed(project, condition=rule).running() as it, served(it.gate.app) as url:
        op = it.agent.call("update_page", RENAME)
        page = words(Visitor(it.gate, url, "sam").page(f"/operations/{op.id}"))
        assert (op.arguments["archived"], "Left to the server" in page) == (True, True)
        assert str(2**63 - 1) in page
        assert it.approve(op).state == "unverified"
        kept = {"page_id": "2", "archived": False}
        assert call(it, "update_page", kept).state == "unverified"
        assert it.read("get_page", page_id="1").state == "succeeded"
    assert wiki.calls("update_page") == [RENAME, kept]
    assert (wiki.page("1")["archived"], wiki.calls("get_page")) == (False, [{"page_id": "1"}])


@pytest.mark.parametrize("edit", [{"title": "Newer"}, {"archived": False}])
def test_an_edit_sends_no_default_either(project, wiki, edit):
    with project.declare(REACH, TOOLS + UPDATE).running() as it:
        op = it.agent.call("update_page", RENAME)
        edited = it.staff.edit(op.id, op.digest, edit)
        it.staff = it.gate.client(it.gate.enrol("kim", "person", roles=["staff", "support"]))
        it.staff.approve(edited.id, digest=edited.digest, wait=50)
    assert wiki.calls("update_page") == [RENAME | edit]


def test_a_proposal_stored_with_its_defaults_is_sent_as_approved(project, wiki, monkeypatch):
    def as_first_released(self, given, normalise=SchemaArguments.normalise):
        return {n: v for n, v in normalise(self, given).items() if n != defaults.NOTE}

    project.declare(REACH, TOOLS + UPDATE)
    with monkeypatch.context() as patch, project.running() as it:
        patch.setattr(SchemaArguments, "normalise", as_first_released)
        op = it.agent.call("update_page", RENAME | {"most": 5})
    with project.running() as it:
        assert it.agent.call("update_page", RENAME | {"most": 5}).id == op.id
        it.approve(op)
        assert it.agent.call("update_page", RENAME | {"most": 5}).id == op.id
    assert wiki.calls("update_page") == [RENAME | {"most": 5, "archived": True}]


def test_giving_a_default_is_no_retry_of_leaving_it_out(project, wiki):
    with unreviewed(project).running() as it:
        call(it, "update_page", RENAME)
        archiving = it.agent.call("update_page", RENAME | {"archived": True})
        assert wiki.page("1")["archived"] is False
        it.approve(archiving)
        assert call(it, "update_page", RENAME | {"archived": True}).id == archiving.id
    assert (wiki.page("1")["archived"], len(wiki.calls("update_page"))) == (True, 2)


def test_a_set_does_not_expect_a_default_that_was_not_sent(project, wiki):
    tools = TOOLS.replace("fields.title", 'fields.archived = "boolean"\nfields.title')
    project.declare(REACH, tools + UPDATE + 'target = "page"\n' + SETS_BOTH)
    with project.running() as it:
        assert it.approve(it.agent.call("update_page", RENAME)).state == "succeeded"
    assert wiki.page("1") == PAGE | RENAME


def test_a_set_is_made_again_after_a_change_of_case(project, wiki):
    with unreviewed(project).running() as it:
        call(it, "rename_page", RENAME)
        wiki.save("pages", PAGE | {"title": "NEW"})
        call(it, "rename_page", RENAME)
    assert wiki.page("1")["title"] == "New"


def test_a_state_counts_for_a_send_that_has_no_earlier_reading(project, wiki, monkeypatch):
    async def unread(engine, tool, content, reading):
        return reading

    monkeypatch.setattr("sayso.writes.readback._with_baseline", unread)  # as first released
    with unreviewed(project, UPDATE + STATE).running() as it:
        assert call(it, "update_page", RENAME).state == "succeeded"
    assert wiki.page("1")["title"] == "New"


def test_a_repeat_waits_only_where_it_can_be_meant(project, wiki):
    with unreviewed(project).running() as it:
        for tool, arguments, is_repeatable in [
            ("update_page", RENAME, False),
            ("reindex", {"page_id": "1"}, True),
            ("upload", {"file_path": "a.md"}, True),
        ]:
            first, again = call(it, tool, arguments), it.agent.call(tool, arguments)
            assert (again.id != first.id, again.state == "pending") == (is_repeatable,) * 2
            assert len(wiki.calls(tool)) == 1


@pytest.mark.parametrize("amounts", ["", 'amounts = { "lines.amount" = "major" }\n'])
def test_a_payment_is_made_once_however_it_is_spelt(project, wiki, amounts):
    with unreviewed(project, amounts).running() as it:
        first = call(it, "pay", PAY)
        for same in ({"amount": 25.0}, {"due": "2031-02-03T11:00:00.000+01:00"}, {"taxed": True}):
            assert call(it, "pay", PAY | {"lines": [LINE | same]}).id == first.id
        for near in ({"note": "Item arrived damaged"}, {"order_id": " 01001"}):
            assert it.agent.call("pay", PAY | near).reason.code == "possible_duplicate"
        assert call(it, "pay", PAY | {"order_id": "1002"}).state == "unverified"
    assert wiki.saved("pay") == [PAY, PAY | {"order_id": "1002"}]


def test_policy_sees_the_sum_of_amounts_inside_a_list(project, wiki):
    small = (
        'action == Action::"pay" && context has total && context.total.lessThan(decimal("99.0"))'
    )
    with unreviewed(project, 'amounts = { "lines.amount" = "minor" }\n', small).running() as it:
        large = it.agent.call("pay", {"order_id": "1", "lines": [{"amount": "60.00"}] * 2})
        assert large.state == "pending"
        call(it, "pay", {"order_id": "2", "lines": [{"amount": "60.1"}]})
        for bad in ({}, {"amount": None}, {"amount": "-1"}, {"amount": "0.001"}, {"amount": [1]}):
            with pytest.raises(sayso.InvalidInput, match=r"lines\.0\.amount"):
                it.agent.call("pay", {"order_id": "3", "lines": [bad]})
    assert wiki.saved("pay") == [{"order_id": "2", "lines": [{"amount": 6010}]}]


@pytest.mark.parametrize(("tool", "more"), [("rename_page", ""), ("update_page", UPDATE + STATE)])
def test_a_set_is_done_when_the_record_shows_it_and_made_again_once_undone(
    project, wiki, tool, more
):
    with unreviewed(project, more).running() as it:
        first = call(it, tool, RENAME)
        assert (first.state, call(it, tool, RENAME).id) == ("succeeded", first.id)
        wiki.save("pages", PAGE)
        assert call(it, tool, RENAME).state == "succeeded"
        assert (wiki.page("1")["title"], len(wiki.calls(tool))) == ("New", 2)
        wiki.save("pages", PAGE | {"page_id": "2"})
        already = call(it, tool, {"page_id": "2", "title": "Old"})
        assert (already.state, already.evidence[0]["basis"]) == ("succeeded", "unchanged")
        assert call(it, tool, {"page_id": "2", "title": " Trimmed "}).state == "succeeded"


def test_a_state_can_be_set_on_what_is_not_there_yet(project, wiki):
    with unreviewed(project, UPDATE + STATE).running() as it:
        assert call(it, "update_page", RENAME | {"page_id": "9"}).state == "succeeded"
    assert wiki.page("9")["title"] == "New"


def test_a_removal_is_done_when_the_record_is_gone(project, wiki):
    with unreviewed(project).running() as it:
        first = call(it, "delete_page", {"page_id": "1"})
        assert (first.state, wiki.page("1")) == ("succeeded", None)
        assert call(it, "delete_page", {"page_id": "1"}).id == first.id
        assert call(it, "delete_page", {"page_id": "9"}).state == "succeeded"
    assert wiki.calls("delete_page") == [{"page_id": "1"}]


def test_an_add_is_done_when_the_list_has_one_more(project, wiki):
    old, new = ({"page_id": "1", "text": text} for text in ("First", "Second"))
    wiki.save("add_comment", old)
    with unreviewed(project).running() as it:
        done = call(it, "add_comment", new)
        assert (done.state, call(it, "add_comment", new).id) == ("succeeded", done.id)
        assert it.agent.call("add_comment", old).reason.code == "possible_duplicate"
    assert wiki.saved("add_comment") == [old, new]


def test_old_items_that_lack_a_value_do_not_hold_an_add(project, wiki):
    wiki.save("add_comment", {"page_id": "1", "text": None, "author": "Ann"})
    wiki.save("add_comment", {"page_id": "1", "text": "First"})
    new = {"page_id": "1", "text": "Second", "author": "Bo"}
    with unreviewed(project).running() as it:
        assert call(it, "add_comment", new).state == "succeeded"
    assert wiki.saved("add_comment")[2:] == [new]


@pytest.mark.short_lag
def test_no_shape_takes_the_servers_word_for_it(project, wiki):
    calls = {
        "rename_page": RENAME,
        "delete_page": {"page_id": "2"},
        "add_comment": {"page_id": "3", "text": "Hello"},
    }
    wiki.save("pages", PAGE | {"page_id": "2"})
    wiki.behave(faults=dict.fromkeys(calls, "lie"))
    with unreviewed(project).running() as it:
        sent = [it.agent.call(*each, wait=0) for each in calls.items()]
        assert {it.agent.get(op.id, wait=50).state for op in sent} == {"mismatch"}
