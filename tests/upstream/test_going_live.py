"""A server's write, from its drill in a test project to its use in production."""

import json

import pytest

import sayso
from tests.upstream.support import REFUND, Project


@pytest.fixture
def live(tmp_path_factory):
    live = Project(tmp_path_factory.mktemp("live")).declare()
    live.edit('"development"', '"production"')
    return live


def pays_only_once_accepted(live, **acceptance):
    with live.running() as it:
        assert it.agent.call("refund", REFUND).reason.code == "build_not_accepted"
        (build,) = [each.build for each in it.staff.tools() if each.name == "refund"]
        with pytest.raises(sayso.SaysoError) as refusal:
            it.staff.accept_build("refund", build)
        assert refusal.value.code == "report_needed"
        it.staff.accept_build("refund", build, **acceptance)
        op = it.agent.call("refund", REFUND | {"order_id": "8"})
        assert it.approve(op).state == "succeeded"
    assert [each["key"] for each in live.bank.saved("refund")] == [op.id]


@pytest.mark.slow
def test_it_is_drilled_and_the_report_is_accepted_in_production(project, live):
    project.declare()
    assert project.sayso("drill", "refund", *(f"{k}={v}" for k, v in REFUND.items())) == 0
    report = json.loads((project.folder / "worksheets/refund.json").read_text())
    outcomes = {each["name"]: each["outcome"] for each in report["cases"]}
    for name in ("honest_path", "no_approval", "duplicate_at_once", "lost_reply", "false_receipt"):
        assert outcomes[name] == "held"
    assert sum(each["effects"] or 0 for each in report["cases"]) == len(
        project.bank.saved("refund")
    )
    responses = {name: "We check by hand." for name, end in outcomes.items() if end == "not_run"}
    pays_only_once_accepted(live, report=report, responses=responses)


def test_it_is_accepted_without_a_drill(live):
    pays_only_once_accepted(live, not_drilled="We check by hand.")
