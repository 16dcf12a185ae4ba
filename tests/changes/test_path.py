"""The path that every kind of change takes, shown with a kind that only logs a note."""

import pytest

import sayso
from sayso.audit import audit_sql
from sayso.changes import catalog, path
from sayso.changes.kinds import ChangeKind
from sayso.kernel.administration.authority import Deciders
from tests.support import gates
from tests.support.accounts import house_of


class Noting:
    """A kind of change that adds an entry to the audit log."""

    def __init__(self):
        self.asks, self.stale = Deciders({"admin": 1}, "It is a note."), None
        self.kind = ChangeKind(
            "sayso.note", "Note {text}", lambda *_: self.asks, lambda *_: self.stale, self.apply
        )

    def apply(self, tx, engine, op, approvers):
        audit_sql.record(tx, op.tenant, None, "noted", op.id, by=[it.name for it in approvers])

    def propose(self, house):
        def body(engine):
            return engine.store.write(
                lambda tx: path.propose(tx, engine, self.kind, "default", {"text": "hi"}, None),
                alone=True,
            )

        return house.admin.get(house.gate._block(body).id)


@pytest.fixture
def noting(monkeypatch):
    it = Noting()
    monkeypatch.setattr(catalog, "KINDS", [it.kind])
    return it


@pytest.fixture
def house(noting, database):
    with house_of(database) as house:
        yield house


def notes(house):
    return [it.detail for it in house.admin.audit().items if it.event == "noted"]


@pytest.mark.both_databases
def test_a_change_waits_is_decided_like_any_write_and_is_made_once(house, noting):
    op = noting.propose(house)
    assert (op.state, noting.propose(house).id, notes(house)) == ("pending", op.id, [])
    assert [it.id for it in house.admin.operations(decidable=True).items] == [op.id]
    assert "Note" in house.visitor("root").page(f"/operations/{op.id}").text
    house.admin.halt("Everything stops")

    assert house.admin.approve(op.id, op.digest, wait=5).state == "succeeded"
    with pytest.raises(sayso.Conflict):
        house.admin.approve(op.id, op.digest)
    assert notes(house) == [{"by": ["root"]}]
    assert house.admin.review(op.id).attempts[0].authority["approvers"] == ["root"]
    assert house.admin.receipt(op.id).operation == op.id


def test_a_change_is_checked_again_at_its_claim(house, noting):
    op = noting.propose(house)
    noting.stale = "The note is out of date."
    ended = house.admin.approve(op.id, op.digest, wait=5)
    assert (ended.state, ended.reason.code, notes(house)) == ("refused", "record_changed", [])


def test_a_change_that_waits_is_not_made_once_nobody_is_left_to_ask(house, noting):
    op = noting.propose(house)
    noting.asks = None
    house.gate._block(lambda engine: path.advance(engine, op.id))
    assert (house.admin.get(op.id).state, notes(house)) == ("pending", [])
    gates.pass_time(house.gate, 8 * 86_400)
    assert gates.reaches(house.admin, op, "refused").reason.code == "request_expired"


def test_a_change_is_no_tool_and_cannot_become_something_else(house, noting):
    op, admin = noting.propose(house), house.admin
    assert admin.tools() == []
    with pytest.raises(sayso.InvalidInput):
        admin.call("sayso.note", {"text": "hi"})
    with pytest.raises(sayso.InvalidInput):
        admin.propose_plan("A plan", [{"tool": "sayso.note", "arguments": {"text": "hi"}}])
    with pytest.raises(sayso.Conflict, match="cannot be edited"):
        admin.edit(op.id, op.digest, {"text": "other"})
    with pytest.raises(sayso.Conflict, match="cannot be made by hand"):
        admin.take_over(op.id)
    admin.approve(op.id, op.digest, wait=5)
    with pytest.raises(sayso.Conflict, match="cannot undo"):
        admin.undo(op.id)
