"""The agent's own write may land before the gate reads the record. No wrong answer is counted."""

from contextlib import ExitStack
from decimal import Decimal

import pytest

import sayso
from sayso.adapters import _reports
from tests.support.programs import eventually

SETTINGS = """
environment = "development"
[observe]
callers = ["agent"]
[[limits]]
name = "daily"
tools = ["pay_back"]
per = "tenant"
window = "1d"
amount = "400.00"
[tools]
pay_back = { callers = ["desk"], review = { above = "160.00" } }
unfreeze = { callers = ["desk"], review = "never" }
change_plan = { callers = ["desk"], review = "never" }
erase = { callers = ["desk"] }
purge = { callers = ["desk"] }
"""


def forbid(tool, field, condition):
    return (
        f'@allow("member.{field}") @because("A test.")'
        f' forbid (principal, action == Action::"{tool}", resource) when {{ {condition} }};\n'
    )


ACCESS = (
    forbid("pay_back", "deposit", "context.args.amount.greaterThan(resource.deposit)")
    + forbid("unfreeze", "frozen", "!resource.frozen")
    + forbid("change_plan", "plan", 'resource.plan == "staff"')
)


class Member(sayso.Record):
    deposit: sayso.Trusted[sayso.Amount] = sayso.Amount("200.00")
    returned: sayso.Trusted[sayso.Amount] = sayso.Amount("0.00")
    frozen: sayso.Trusted[bool] = True
    plan: sayso.Trusted[str] = "basic"


class Gym:
    """`listing` is how payments are read back: in a whole list, or only by operation id."""

    def __init__(self, listing, has_preview):
        self.members, self.paid = {f"m{n}": Member() for n in range(4)}, []
        self.tools = tools = sayso.Toolset("gym", owner="desk", currency="EUR")

        @tools.record
        def member(member_id: str) -> Member | None:
            return self.members.get(member_id)

        @tools.write(target=member, writes=["member.deposit", "member.returned"])
        def pay_back(member_id: str, amount: sayso.Amount) -> None: ...

        def payments() -> list[dict]:
            return self.paid

        def by_operation(ctx: sayso.Attempt) -> list[sayso.Effect]:
            return []

        def after(record: Member, amount: sayso.Amount) -> dict:
            return {"deposit": record.deposit - amount, "returned": record.returned + amount}

        pay_back.adds(payments) if listing == "whole" else pay_back.readback(by_operation)
        if has_preview:
            pay_back.preview(after)

        @tools.write(target=member, writes=["member.frozen"])
        def unfreeze(member_id: str) -> None: ...

        @tools.write(target=member, writes=["member.plan"])
        def change_plan(member_id: str, plan: str) -> None: ...

        @tools.write(target=member)
        def erase(member_id: str) -> None: ...

        @tools.write(target=member, blind=True)
        def purge(member_id: str) -> None: ...

        unfreeze.sets({"frozen": False})
        change_plan.sets("plan")
        erase.removes()

    def change(self, member_id, **fields):
        self.members[member_id] = self.members[member_id].model_copy(update=fields)

    def pay_back(self, member_id, amount):
        it, sum_ = self.members[member_id], Decimal(amount)
        self.change(member_id, deposit=it.deposit - sum_, returned=it.returned + sum_)
        self.paid.append({"member_id": member_id, "amount": amount})

    def would(self, tool, member_id, **more):
        try:
            return self.agent.observe(tool, {"member_id": member_id, **more}).would
        except sayso.Conflict as error:
            return error.code


@pytest.fixture
def open_gym(tmp_path):
    def opened(listing="whole", has_preview=True, roles=("desk",), access=ACCESS):
        (tmp_path / "sayso.toml").write_text(SETTINGS)
        (tmp_path / "access.cedar").write_text(access)
        gym = Gym(listing, has_preview)
        gate = gates.enter_context(sayso.Gate(tmp_path / "sayso.toml", toolsets=[gym.tools]))
        gym.gate = gate
        gym.token = gate.enrol("agent", "agent", roles=list(roles))
        gym.agent = gate.client(gym.token)
        return gym

    with ExitStack() as gates:
        yield opened


def test_a_payment_gets_one_answer_whether_or_not_it_has_landed(open_gym):
    for_each = {"m0": "150.00", "m1": "200.00", "m2": "250.00"}
    gym = open_gym()
    assert gym.would("pay_back", "m3", amount="201.00") == "refuse"  # not made yet
    for member, amount in for_each.items():
        gym.pay_back(member, amount)
    found = [gym.would("pay_back", member, amount=amount) for member, amount in for_each.items()]
    assert found == ["run", "wait", "refuse"]


def test_a_repeat_after_a_write_that_does_not_say_what_it_changes_would_wait(open_gym):
    gym = open_gym(access="")
    assert [gym.would("unfreeze", it) for it in ("m0", "m1")] == ["run", "run"]
    gym.would("purge", "m0")
    gym.would("change_plan", "m1", plan="gold")
    assert [gym.would("unfreeze", it) for it in ("m0", "m1")] == ["wait", "replay"]


def test_without_a_preview_only_what_holds_either_way_is_counted(open_gym):
    gym = open_gym(has_preview=False)
    gym.pay_back("m0", "20.00")
    gym.pay_back("m1", "150.00")
    assert gym.would("pay_back", "m0", amount="20.00") == "run"
    assert gym.would("pay_back", "m1", amount="150.00") == "record_unclear"
    it = gym.agent.observed()
    assert (it.not_judged, sum(it.would.values())) == (1, 1)
    assert "A rule reads deposit" in it.tools[0].causes[0].example


def test_a_search_by_operation_id_does_not_show_that_nothing_has_landed(open_gym):
    gym = open_gym(listing="by id")
    gym.pay_back("m0", "150.00")
    assert gym.would("pay_back", "m0", amount="150.00") == "record_unclear"
    # Nothing has been returned to this member, so the call is not in the record.
    assert gym.would("pay_back", "m1", amount="250.00") == "refuse"


def test_a_call_that_was_not_judged_still_counts_for_repeats_and_limits(open_gym):
    gym = open_gym(listing="by id")
    for member in ("m0", "m1"):
        gym.pay_back(member, "150.00")
        assert gym.would("pay_back", member, amount="150.00") == "record_unclear"
    assert gym.would("pay_back", "m0", amount="150.00") == "replay"
    assert gym.would("pay_back", "m2", amount="101.00") == "wait"


def test_a_value_that_is_set_already_hides_what_it_was(open_gym):
    gym = open_gym()
    gym.change("m1", frozen=False, plan="staff")
    assert gym.would("unfreeze", "m0") == gym.would("change_plan", "m0", plan="staff") == "run"
    assert gym.would("unfreeze", "m1") == "record_unclear"
    assert gym.would("change_plan", "m1", plan="staff") == "record_unclear"


def test_a_record_that_is_gone_is_taken_to_have_been_removed_by_the_call(open_gym):
    gym = open_gym()
    del gym.members["m0"]
    assert gym.would("erase", "m0") == gym.would("erase", "m1") == "wait"
    assert (gym.would("purge", "m0"), gym.would("purge", "m1")) == ("record_unclear", "wait")


def test_a_caller_without_the_role_is_refused_whatever_the_record_shows(open_gym):
    gym = open_gym(roles=())
    assert gym.would("purge", "m0") == gym.would("erase", "gone") == "refuse"


def test_an_answer_is_taken_back_if_a_later_call_changed_the_record_first(open_gym):
    gym = open_gym()
    gym.pay_back("m1", "10.00")
    assert gym.would("pay_back", "m1", amount="10.00") == "run"
    gym.pay_back("m0", "120.00")
    gym.pay_back("m0", "190.00")  # before the gate has heard of the first
    assert gym.would("pay_back", "m0", amount="120.00") == "refuse"
    assert gym.would("unfreeze", "m0") == "run"  # its rule reads nothing that a payment changes
    gym.agent.observe("pay_back", {"member_id": "m0", "amount": "190.00"}, age_seconds=600)
    it = gym.agent.observed()
    assert (it.not_judged, it.would["run"], it.would["refuse"]) == (1, 2, 1)


def test_a_call_is_not_counted_as_refused_because_a_later_one_removed_its_record(open_gym):
    gym = open_gym()
    del gym.members["m0"]
    assert gym.would("unfreeze", "m0") == "refuse"
    gym.agent.observe("erase", {"member_id": "m0"}, age_seconds=600)
    assert (gym.agent.observed().not_judged, gym.agent.observed().would["refuse"]) == (1, 0)


def test_calls_that_follow_each_others_reports_are_all_judged(open_gym):
    gym = open_gym()
    for amount in ("120.00", "50.00"):
        gym.pay_back("m0", amount)
        assert gym.would("pay_back", "m0", amount=amount) == "run"
    assert gym.agent.observed().would["run"] == 2


def test_calls_from_before_the_rules_were_mended_are_counted_apart(open_gym, tmp_path):
    gym = open_gym(access="forbid (principal, action, resource);")
    assert gym.would("unfreeze", "m0") == "refuse"
    (tmp_path / "access.cedar").write_text(ACCESS)
    gym.gate.reload()
    assert gym.would("unfreeze", "m0") == "run"
    now, all_of_them = gym.agent.observed(), gym.agent.observed(days=30)
    assert (now.would["run"], now.would["refuse"], now.earlier) == (1, 0, 1)
    assert (all_of_them.would["refuse"], all_of_them.earlier) == (1, 0)


def test_wrapped_functions_say_how_long_their_reports_have_waited(open_gym, monkeypatch):
    gym = open_gym()

    def pay_back(member_id, amount):
        gym.pay_back(member_id, amount)

    with monkeypatch.context() as held:  # no report leaves before both calls have landed
        held.setattr(_reports._Queue, "_start", lambda queue: None)
        (wrapped,) = sayso.observe([pay_back], gate=gym.gate, token=gym.token)
        wrapped("m0", "120.00"), wrapped("m0", "70.00")
    wrapped("m1", "1.00")
    eventually(lambda: sum((it := gym.agent.observed()).would.values()) + it.not_judged == 3)
    assert (gym.agent.observed().not_judged, gym.agent.observed().would["refuse"]) == (1, 0)
