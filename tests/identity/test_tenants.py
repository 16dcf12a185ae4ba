"""Which tenants a tool serves."""

import pytest

import sayso
from tests.support.bank import why

STRANGER = ("agent", "acme")


def listed(client):
    return [tool.name for tool in client.tools()]


def test_a_write_without_a_target_serves_only_the_home_tenant(rig, bank):
    rig.start(target=False)
    assert why(rig.pay(40, by=STRANGER)) == ("refused", "not_permitted")
    assert "`tenants`, under [tools.pay]" in rig.pay(150, by=STRANGER).reason.next_step
    assert (bank.requests, listed(rig[STRANGER])) == ([], ["holder"])
    assert (rig.pay(40).state, bank.paid) == ("succeeded", [("a", "40.00")])


def test_a_read_without_a_target_serves_only_the_home_tenant(rig):
    tools, asked = sayso.Toolset("books", owner="payments"), []

    @tools.read
    def balance(account_id: str) -> str:
        asked.append(account_id)
        return "12.00"

    rig.start(toolsets=[tools], config={"tools": {"balance": {"callers": ["support"]}}})
    op = rig[STRANGER].call("balance", {"account_id": "a"})
    assert (why(op), op.result, asked) == (("refused", "not_permitted"), None, [])
    assert rig["agent"].call("balance", {"account_id": "a"}).result == "12.00"


@pytest.mark.parametrize(
    ("tenants", "served"),
    [(["*"], ["a", "b", "c"]), (["default", "acme"], ["a", "b"]), (["acme"], ["b"])],
)
def test_its_settings_can_name_the_tenants(rig, bank, tenants, served):
    rig.start(target=False, policy={"tenants": tenants})
    for account, tenant in {"a": None, "b": "acme", "c": "other"}.items():
        rig.pay(40, account, by=("agent", tenant))
    assert [account for account, _ in bank.paid] == served


def test_a_tool_with_a_target_serves_the_records_tenant_unless_it_names_others(rig, bank):
    rig.start()
    assert rig.pay(40, "acme-1", by=STRANGER).state == "succeeded"
    rig.start(policy={"tenants": ["default"]})
    assert why(rig.pay(41, "acme-1", by=STRANGER)) == ("refused", "not_permitted")
    assert bank.paid == [("acme-1", "40.00")]


def test_a_write_that_waited_is_refused_once_its_tenant_is_not_served(rig, bank):
    rig.start(target=False, policy={"tenants": ["*"]})
    op = rig.pay(150, by=STRANGER)
    rig.start(target=False)
    assert why(rig.approve(op, by=("fay", "acme"), wait=60)) == ("refused", "access_revoked")
    assert bank.requests == []


@pytest.mark.parametrize("tenants", [[], ["Acme"], "*"])
def test_a_list_that_could_serve_nobody_does_not_load(rig, tenants):
    with pytest.raises(sayso.ConfigError, match=r"tools\.pay\.tenants"):
        rig.start(target=False, policy={"tenants": tenants})


@pytest.mark.parametrize(
    ("condition", "warns"),
    [
        ('when { principal.tenant == "acme" }', True),
        ('when { context.caller == "agent" && "acme" == resource.tenant }', True),
        ('when { ["default", "acme"].contains(principal.tenant) }', True),
        ('when { principal.tenant == "default" }', False),
        ('when { principal.tenant != "acme" }', False),
        ('unless { principal.tenant == "acme" }', False),
    ],
)
def test_a_permit_that_names_a_tenant_opens_nothing_and_its_author_is_told(
    rig, bank, tmp_path, monkeypatch, caplog, condition, warns
):
    monkeypatch.chdir(tmp_path)
    rule = f'permit (principal, action == Action::"pay", resource) {condition};'
    (tmp_path / "access.cedar").write_text(rule)
    rig.start(target=False)
    assert (why(rig.pay(by=STRANGER)), bank.requests) == (("refused", "not_permitted"), [])
    assert ("permits pay in acme, which the tool does not serve" in caplog.text) == warns
