import pytest

from sayso.writes.sql import operations_sql, schedule_sql
from tests.support.gates import sql
from tests.support.stores import opened


@pytest.mark.both_databases
def test_a_write_that_runs_alone_has_one_row_that_is_changed_once(rig):
    rig.start()
    op = rig.pay()
    assert (op.state, rig.bank.paid) == ("succeeded", [("a", "40.00")])
    assert sql(rig.database, "SELECT id, revision FROM operations") == [(op.id, 1)]
    for table in ("replaced_proposals", "approvals", "observations"):
        assert sql(rig.database, f"SELECT * FROM {table}") == []
    review = rig["investigator"].review(op.id)
    (attempt,), (waiver,) = review.attempts, review.approvals
    assert (waiver.kind, [waiver.approver]) == ("rule", attempt.authority["rules"])
    assert [each.verdict for each in review.observations] == ["present"]


@pytest.mark.both_databases
def test_the_revision_counts_every_change_but_those_to_the_schedule(rig):
    rig.start()
    name = rig.pay(500).id
    rig.stop()

    def steps(tx):
        op = operations_sql.get(tx, name)
        first, counts = op.revision, []
        for step in (
            lambda: schedule_sql.set_due(tx, name, 1.0),
            lambda: operations_sql.update(tx, op),
            lambda: operations_sql.update_sends(tx, op),
            lambda: operations_sql.set_intent(tx, op),
            lambda: operations_sql.replace_proposal(tx, op, op.content.seal(2, None)),
        ):
            step()
            assert operations_sql.get(tx, name).revision == op.revision
            counts.append(op.revision - first)
        assert operations_sql.get(tx, name) == op
        return counts

    with opened(rig.database) as node:
        assert node.write(steps) == [0, 1, 2, 3, 4]
