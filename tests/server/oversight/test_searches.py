import csv
import io
import re
from datetime import timedelta

import httpx2
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sayso.audit import audit_sql
from sayso.queries import searching, walks
from sayso.server.oversight import searches, spreadsheet
from tests.support import gates
from tests.support.oversight import (
    HOSTILE,
    OTHER,
    forbidden_refund,
    linked,
    older,
    table,
    visit,
    words,
)


def record(shop, count, event="noted"):
    """Entries of two tenants, in turn."""

    def body(tx):
        for number in range(count):
            for tenant in ("shop", OTHER):
                audit_sql.record(tx, tenant, "ann", event, number=f"n{number}n")

    shop.gate._block(lambda engine: engine.store.write(body))


@pytest.mark.both_databases
def test_refused_requests_are_searched_and_exported_as_text(shop):
    early = forbidden_refund(shop, "ACCT-100%_\u00c9CLAIR")
    shop.pass_time(2 * 86_400)
    hostile, rejected = forbidden_refund(shop, HOSTILE), shop.release()
    shop["reviewer"].reject(rejected.id, rejected.digest, comment="Not ours;=1+1\n@SUM(A1)")
    read = shop["verifier"].call("lookup_order", {"order_id": "5001"})
    shop["other-agent"].call("lookup_order", {"order_id": "5001"})
    shop.refund("1.00", wait=60)
    day, investigator = early.changed_at.date(), visit(shop, "investigator")

    for asked, expected in [
        ({}, [read, rejected, hostile, early]),
        ({"words": "\u00e9clair issue_refund"}, [early]),
        ({"words": "%"}, [early]),
        ({"words": '("x")'}, [hostile]),
        ({"words": "' OR 1=1 --"}, []),
        ({"who": "Verifier"}, [read]),
        ({"who": "clerk", "kind": "policy_denied"}, [hostile, early]),
        ({"from": day, "to": day}, [early]),
        ({"from": day + timedelta(1)}, [read, rejected, hostile]),
    ]:
        ids = [op.id for op in expected]
        assert linked(investigator.page("/refused", **asked)) == ids, asked
        exported = table(investigator.page("/refused.csv", **asked))
        assert [row["operation"] for row in exported] == ids, asked

    page = investigator.page("/refused", words=HOSTILE[:-1]).text
    assert not re.search("<script>alert|\u202e", page)
    (row,) = table(investigator.page("/refused.csv", kind="rejected"))
    assert row["message"] == "reviewer rejected it: Not ours;'=1+1\\n@SUM(A1)"
    bad = investigator.page("/refused", words="kept", to="soon").text
    assert all(it in bad for it in ('value="kept"', "To: must be a date"))


@pytest.mark.both_databases
def test_the_audit_log_is_searched_page_by_page_with_nothing_lost(shop, monkeypatch):
    monkeypatch.setattr(searching, "_IDS_PER_READ", 7)
    monkeypatch.setattr(walks, "MOST_UNITS", 20)
    monkeypatch.setattr(searches, "_PAGE_ROWS", 10)
    monkeypatch.setattr(searches, "_EXPORT_ROWS", 8)
    record(shop, 25)
    record(shop, 30, "other")
    investigator = visit(shop, "investigator")
    pages = [investigator.page("/audit", kind="noted")]
    assert "Look further back" in pages[0].text
    while link := older(pages[-1]):
        pages.append(investigator.get(link))
    assert re.findall(r" n(\d+)n", "".join(page.text for page in pages)) == [
        str(number) for number in reversed(range(25))
    ]
    stored = gates.sql(shop.database, "SELECT id FROM audit WHERE tenant = 'shop' ORDER BY id DESC")
    assert [(int(row["id"]),) for row in table(investigator.page("/audit.csv"))] == stored
    found = table(investigator.page("/audit.csv", words="N7N", who="ann"))
    assert [row["event"] for row in found] == ["other", "noted"]
    assert table(investigator.page("/audit.csv", to="2001-01-01")) == []


def test_an_export_is_read_in_parts_and_breaks_off_when_the_role_is_taken_away(shop, monkeypatch):
    monkeypatch.setattr(searches, "_EXPORT_ROWS", 5)
    record(shop, 30)
    sizes, lines = [], spreadsheet.lines

    def watched(rows):
        sizes.append(len(rows := list(rows)))
        if len(sizes) == 3:
            shop["admin"].remove_role("investigator", "investigator")
        return lines(rows)

    monkeypatch.setattr(spreadsheet, "lines", watched)
    with pytest.raises(httpx2.TransportError):
        visit(shop, "investigator").page("/audit.csv")
    assert sizes == [1, 5, 5]


@given(st.lists(st.text('=+-@\uff1d\t\r\n\x00\u200b\u00a0 ",;a1'), min_size=1, max_size=3))
@example(["=1+1", " @a", "\t-1"])
@example(["a", 'a;"=1', "a;+1"])
def test_no_cell_starts_a_formula_whichever_separator_is_assumed(values):
    text = spreadsheet.lines([values])
    for separator in ",;\t":
        (row,) = csv.reader(io.StringIO(text), delimiter=separator)
        assert not any(cell.lstrip().startswith(tuple("=+-@\uff1d")) for cell in row)


def test_ordinary_cells_are_left_alone_and_endless_ones_are_cut():
    text = spreadsheet.lines([[None, 7, 'Zo\u00eb, "a-b" = c', "a" * 40_000 + "=1"]])
    ((*ordinary, endless),) = csv.reader(io.StringIO(text))
    assert ordinary == ["", "7", 'Zo\u00eb, "a-b" = c']
    assert (len(endless) < 32_767, endless.endswith("(cut short)")) == (True, True)


def test_a_rejection_is_shown_and_found_as_one_in_the_audit_log(shop):
    op = shop.refund("150.00")
    shop["reviewer"].reject(op.id, op.digest, comment="It was delivered.")
    for kind in ("Rejected", "Refused"):
        page = visit(shop, "investigator").page("/audit", kind=kind)
        assert "Rejected by reviewer" in words(page)


def test_a_refusal_names_in_words_the_action_that_a_value_came_from(shop):
    rule = "unless { context.args.destination == resource.account }"
    asks = 'when { context.origin has destination && context.origin.destination != "request" }'
    shop.rewrite("access.cedar", rule, f"{asks} {rule}")
    shop.restart()
    shop.tokens["in-run"] = shop["clerk"].open_run("agent", request="Refund order 5001.").token
    shop["in-run"].call("lookup_order", {"order_id": "5002"})
    arguments = {"order_id": "5001", "amount": "5.00", "destination": "ACCT-5002"}
    op = shop["in-run"].call("issue_refund", arguments)
    plan = shop["in-run"].propose_plan("Refund", [{"tool": op.tool, "arguments": arguments}])
    investigator = visit(shop, "investigator")
    for path in (f"/operations/{op.id}", "/refused", f"/plans/{plan.id}"):
        page = words(investigator.page(path))
        assert "the account of “Lookup order”" in page, path
        assert "lookup_order" not in page, path
