"""People accept a release before it is deployed, so that deploying it holds no write."""

import json
import shutil
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

import sayso
from sayso.cli.main import run
from sayso.drill import release as prepared
from sayso.drill.run import Drill
from sayso.project import loading
from tests.support import pages
from tests.support.gates import pass_time, served, sql
from tests.support.inbox import words

TOOLS = '''\
import json
from pathlib import Path

import sayso

billing = sayso.Toolset("billing", owner="billing", currency="USD")
LEDGER = Path(__file__).with_name("credits.jsonl")


@billing.write
def credit(ctx: sayso.Attempt, customer: str, amount: sayso.Amount) -> None:
    """Credit a customer's account."""
    entry = {"customer": customer, "amount": str(amount), "by": ctx.operation_id, "code": 1}
    with LEDGER.open("a") as file:
        print(json.dumps(entry), file=file)


@credit.readback
def credits() -> list[sayso.Effect]:
    saved = map(json.loads, LEDGER.read_text().splitlines() if LEDGER.exists() else [])
    return [
        sayso.Effect({"customer": it["customer"], "amount": it["amount"]}, operation_id=it["by"])
        for it in saved
    ]


@billing.read
def balance(customer: str) -> str:
    return "0.00"
'''
SETTINGS = """\
toolsets = ["tools.py"]

[tools.credit]
callers = ["support"]
reviewers = "finance"
review = { above = "100.00" }

[tools.balance]
callers = ["support"]

[safe_responses]
not_drilled = "We halt it, and read the ledger."
"""
SAMPLES = """\
from sayso.drill import Samples

credits = Samples("credit", {"customer": "drill", "amount": "5.00"})
"""
NEW_CODE = '"code": 1', '"code": 2', "tools.py"
RAISE = '"100.00"', '"500.00"'
PEOPLE = {
    "ada": ("person", "admin", "investigator"),
    "olga": ("person", "billing"),
    "bo": ("person", "billing", "admin"),
    "fay": ("person", "finance"),
    "ci": ("service", "deployer"),
    "agent": ("agent", "support", "deployer", "admin"),
}


class Team:
    """A checkout, and a production gate that runs what was last deployed from it."""

    def __init__(self, folder, database, capsys, monkeypatch):
        self.checkout, self.host = folder / "checkout", folder / "host"
        self._capsys, self._patch, self._stack = capsys, monkeypatch, ExitStack()
        self.checkout.mkdir()
        (self.checkout / "tools.py").write_text(TOOLS)
        (self.checkout / "sayso.toml").write_text(f'database = {{ env = "GATE_DB" }}\n{SETTINGS}')
        self._database, self.tokens, self._calls = database, {}, 0
        self.deploy()
        for name, (kind, *roles) in PEOPLE.items():
            self.tokens[name] = self.gate.enrol(name, kind, roles=roles)

    def __getitem__(self, name):
        return self.gate.client(self.tokens[name])

    def edit(self, old, new, name="sayso.toml"):
        text = (self.checkout / name).read_text()
        assert old in text
        (self.checkout / name).write_text(text.replace(old, new))

    def deploy(self, how="restart"):
        leave_out = shutil.ignore_patterns("*.jsonl", "sayso.db*")
        shutil.copytree(self.checkout, self.host, dirs_exist_ok=True, ignore=leave_out)
        with self._patch.context() as patch:
            patch.setenv("GATE_DB", self._database)
            if how == "reload":
                self.gate.reload()
                return
            self.stop()
            self.gate = self._stack.enter_context(sayso.Gate(self.host))
        self.url = self._stack.enter_context(served(self.gate.app))

    def stop(self):
        self._stack.close()

    def sayso(self, who, *words, **variables):
        with self._patch.context() as patch:
            for name, it in {"URL": self.url, "TOKEN": self.tokens[who], **variables}.items():
                patch.setenv(f"SAYSO_{name}", it)
            code = run([str(each) for each in words])
        return SimpleNamespace(code=code, out=" ".join("".join(self._capsys.readouterr()).split()))

    def release(self, *options, by="ci", environment="development"):
        words = ("release", "--config", self.checkout, *options)
        return self.sayso(by, *words, ENVIRONMENT=environment)

    def submit(self):
        assert (ran := self.release()).code == 10, ran.out
        return self.requests()[0]

    def requests(self, kind="release"):
        return self["ada"].operations(tool=f"sayso.accept_{kind}").items

    def approve(self, op, by):
        answer = self[by].approve(op.id, op.digest, wait=0)
        return answer if answer.state == "pending" else self[by].get(op.id, wait=60)

    def credit(self, amount):
        """The state in which the call comes to rest."""
        self._calls += 1
        op = self["agent"].call("credit", {"customer": f"c{self._calls}", "amount": amount})
        return (op if op.state == "pending" else self["agent"].get(op.id, wait=60)).state

    def ledger(self):
        path = self.host / "credits.jsonl"
        saved = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        return [(it["amount"], it["code"]) for it in saved]

    def events(self, name):
        return [it for it in self["ada"].audit(limit=200).items if it.event == name]


@pytest.fixture
def fresh(tmp_path, database, capsys, monkeypatch):
    team = Team(tmp_path, database, capsys, monkeypatch)
    yield team
    team.stop()


@pytest.fixture
def team(fresh):
    assert fresh.approve(fresh.submit(), "olga").state == "succeeded"
    return fresh


def submission(team, **changes):
    project = loading.load(team.checkout, is_offline=True)
    needed = team["ci"].outstanding(**prepared.candidate(project))
    return prepared.submission(project, dict.fromkeys(needed.tools), 0, None) | changes


def test_going_live_takes_one_decision_for_all_the_tools(fresh):
    assert fresh.credit("5.00") == "held"
    op = fresh.submit()
    assert fresh["olga"].review(op.id).open_seats == ["billing"]
    fresh.approve(op, "olga")
    assert fresh.credit("6.00") == "succeeded"
    assert {it.name: it.accepted_by for it in fresh["olga"].tools()} == dict.fromkeys(
        ("balance", "credit"), "olga"
    )
    assert [it.actor for it in fresh.events("release_submitted")] == ["ci"]
    ran = fresh.release()
    assert (ran.code, len(fresh.requests())) == (0, 1)


@pytest.mark.both_databases
def test_new_code_and_looser_rules_take_one_decision_and_hold_no_write(team):
    team.edit(*NEW_CODE)
    team.edit(*RAISE)
    op = team.submit()
    assert [it["name"] for it in op.arguments["tools"]] == ["credit"]
    assert team.approve(op, "bo").state == "succeeded"
    assert (team.credit("5.00"), team.credit("300.00")) == ("succeeded", "pending")

    team.deploy()
    assert team.credit("301.00") == "succeeded"
    assert team.ledger() == [("5.00", 1), ("301.00", 2)]
    (entry,) = team.events("rules_accepted")
    assert (entry.actor, entry.operation_id, team.requests("rules")) == ("bo", op.id, [])


def test_rules_alone_need_an_administrator_and_come_into_force_at_a_reload(team):
    team.edit(*RAISE)
    op = team.submit()
    for name in ("olga", "fay", "ci", "agent"):
        with pytest.raises((sayso.Forbidden, sayso.NotFound)):
            team.approve(op, name)
    team.approve(op, "ada")
    team.deploy("reload")
    assert (team.credit("300.00"), team.requests("rules")) == ("succeeded", [])


def test_an_owner_who_is_no_administrator_cannot_loosen_the_rules_alone(team):
    team.edit(*NEW_CODE)
    team.edit(*RAISE)
    op = team.submit()
    assert team.approve(op, "olga").state == "pending"
    assert team.release().code == 10
    assert team.approve(op, "ada").state == "succeeded"
    assert team.events("build_accepted")[0].actor == "olga"


def test_an_approver_who_has_lost_a_role_no_longer_answers_for_it(team):
    team.edit(*NEW_CODE)
    team.edit(*RAISE)
    team.edit("@billing.read", 'crm = sayso.Toolset("crm", owner="finance")\n@crm.read', "tools.py")
    team.edit('"0.00"', '"1.00"', "tools.py")
    op = team.submit()
    assert team.approve(op, "bo").state == "pending"
    team["ada"].remove_role("bo", "admin")
    assert team.approve(op, "fay").state == "pending"
    assert team.approve(op, "ada").state == "succeeded"


def test_the_submitter_cannot_choose_who_accepts_it(team):
    team.edit(*NEW_CODE)
    team.edit('owner="billing"', 'owner="finance"', "tools.py")
    op = team.submit()
    assert team.approve(op, "fay").state == "pending"
    honest = submission(team)
    with pytest.raises(sayso.InvalidInput, match="rulebook"):
        team["ci"].submit_release(honest | {"rules": op.arguments["old_rules"]})


@pytest.mark.parametrize("name", ["olga", "fay", "agent"])
def test_only_a_deployer_or_an_administrator_may_release(team, name):
    team.edit(*NEW_CODE)
    assert team.release(by=name).code == 3
    with pytest.raises(sayso.Forbidden):
        team[name].submit_release(submission(team))
    assert len(team.requests()) == 1


def test_a_lone_administrator_can_accept_what_they_submitted(team):
    for name in ("ada", "olga"):
        team["bo"].disable(name)
    team.edit(*NEW_CODE)
    team.edit(*RAISE)
    assert team.release(by="bo").code == 10
    (op,) = team["bo"].operations(state="pending").items
    assert team.approve(op, "bo").state == "succeeded"


def test_it_says_so_if_nobody_owns_a_tool(team):
    team.edit(*NEW_CODE)
    team.edit('owner="billing"', 'owner="treasury"', "tools.py")
    assert "Nobody has the role treasury yet" in team.release().out


def test_a_release_of_many_tools_is_listed_and_accepted(team):
    more = (f"@billing.read\ndef read_{n}() -> int:\n    return {n}\n" for n in range(150))
    team.edit("@billing.read", "\n".join([*more, "@billing.read"]), "tools.py")
    op, bo = team.submit(), pages.Visitor(team.gate, team.url, "bo")
    assert "Accept a new release" in words(bo.page())
    assert team.approve(op, "bo").state == "succeeded"
    assert "Accept a new release" in words(bo.page("/decided"))
    team.deploy()
    assert [it.accepted for it in team["bo"].tools()] == [True] * 152


def test_files_other_than_the_accepted_ones_are_not_let_in(team):
    team.edit(*RAISE)
    team.approve(team.submit(), "ada")
    team.edit('"500.00"', '"9000.00"')
    team.deploy()
    assert (team.credit("300.00"), team.ledger()) == ("pending", [])
    assert [it.state for it in team.requests("rules")] == ["pending"]


@pytest.mark.parametrize("since", ["a later release", "other rules", "a month"])
def test_accepted_rules_that_were_not_deployed_do_not_wait_for_ever(team, since):
    team.edit(*RAISE)
    team.approve(team.submit(), "ada")
    team.edit('"500.00"', '"50.00"' if since == "other rules" else '"100.00"')
    if since == "a later release":
        team.edit(*NEW_CODE)
        team.approve(team.submit(), "olga")
    elif since == "other rules":
        team.deploy()
        team.approve(team.requests("rules")[0], "ada")
        team.edit('"50.00"', '"100.00"')
    else:
        pass_time(team.gate, 31 * 86_400)
    team.edit(*RAISE)
    team.deploy("reload" if since == "a month" else "restart")
    assert (team.credit("300.00"), team.ledger()) == ("pending", [])


def test_rules_that_change_during_the_review_void_it(team):
    team.edit(*RAISE)
    op = team.submit()
    team.edit('"500.00"', '"50.00"')
    team.deploy()
    team.approve(team.requests("rules")[0], "ada")
    assert team["ci"].get(op.id, wait=60).state == "refused"


def test_a_release_that_counts_on_lapsed_rules_is_not_called_deployable(team):
    team.edit(*RAISE)
    team.approve(team.submit(), "ada")
    pass_time(team.gate, 29 * 86_400)
    team.edit(*NEW_CODE)
    first = team.submit()
    pass_time(team.gate, 2 * 86_400)
    second = team.submit()
    assert team["ci"].get(first.id).state == "refused"
    team.approve(second, "bo")
    team.deploy()
    assert team.credit("300.00") == "succeeded"


@pytest.mark.parametrize("how", ["revoked", "disabled", "no deployer"])
def test_a_release_falls_with_its_submitter(team, how):
    team.edit(*NEW_CODE)
    op = team.submit()
    if how == "revoked":
        team["ada"].revoke_token(team["ada"].tokens("ci")[0].id)
    elif how == "disabled":
        team["ada"].disable("ci")
    else:
        team["ada"].remove_role("ci", "deployer")
    with suppress(sayso.Conflict):  # it may have been refused already
        team.approve(op, "olga")
    assert team["ada"].get(op.id).state == "refused"
    team.deploy()
    assert (team.credit("5.00"), team.ledger()) == ("held", [])


def test_rules_that_were_accepted_meanwhile_are_not_accepted_again(team):
    team.edit(*NEW_CODE)
    team.edit(*RAISE)
    op = team.submit()
    team.deploy()
    team.approve(team.requests("rules")[0], "ada")
    assert team.approve(op, "bo").state == "succeeded"
    team.deploy()
    assert [it.actor for it in team.events("rules_accepted")] == ["ada"]


def test_a_new_release_setting_is_not_shown_as_already_deployed(team):
    team.edit("toolsets", 'release = "spring"\ntoolsets')
    shown = team.sayso("olga", "show", team.submit().id).out
    assert ("(new version)" in shown, "already deployed" in shown) == (True, False)
    assert 'It changes to "spring"' in shown


def test_a_release_that_was_deployed_early_still_takes_one_decision(team):
    team.edit(*NEW_CODE)
    team.edit(*RAISE)
    team.deploy()
    team.approve(team.submit(), "bo")
    assert team.credit("300.00") == "succeeded"
    assert team["ada"].get(team.requests("rules")[0].id, wait=60).state == "refused"


def test_the_same_release_asks_once_and_another_takes_its_place(team):
    team.edit(*RAISE)
    first = team.submit()
    assert team.submit().id == first.id
    team.edit('"500.00"', '"600.00"')
    second = team.submit()
    assert (second.state, team["ci"].get(first.id).reason.code) == ("pending", "superseded")
    team["ada"].reject(second.id, second.digest, comment="Too high.")
    team.deploy()
    assert team.credit("300.00") == "pending"


def test_a_wait_ends_with_the_decision(team, monkeypatch):
    real = sayso.Client.get

    def decided_meanwhile(client, name, **options):
        op = real(team["ada"], name)
        if op.state == "pending":
            getattr(team["ada"], verdict)(op.id, op.digest, comment="Ask finance first.")
        return real(client, name, **options)

    monkeypatch.setattr(sayso.Client, "get", decided_meanwhile)
    team.edit(*RAISE)
    verdict = "reject"
    assert (ran := team.release("--wait", 60)).code == 11
    assert "Do not deploy it. ada rejected it: Ask finance first." in ran.out
    verdict = "approve"
    assert team.release("--wait", 60).code == 0


def test_the_page_shows_the_whole_release_as_text(team):
    team["agent"].call("credit", {"customer": "ann", "amount": "300.00"})
    team.edit(*NEW_CODE)
    team.edit(*RAISE)
    team.edit("read the ledger.", "read the <b>ledger</b>.")
    team.release("--note", "<script>alert(1)</script> \x1b[2J")
    op = team.requests()[0]
    bo = pages.Visitor(team.gate, team.url, "bo")
    page, printed = bo.page(f"/operations/{op.id}"), team.sayso("bo", "show", op.id).out
    for shown in (words(page), printed):
        for said in (
            "Accept a new release",
            "Credit a customer's account.",
            "Not drilled",
            "read the <b>ledger</b>.",
            "1 request: Nobody approved it, and it would run alone.",
            '+ tools.credit.review.above = "500.00"',
        ):
            assert said in shown
    assert ("<script>alert" in page.text, "\x1b[2J" in printed) == (False, False)


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("sayso.toml", 'untested = "x"', 2),
        ("sayso.toml", 'no_gaurd = "Only the gate has the login."', 2),
        ("drills.py", SAMPLES.replace('"credit"', '"credits"'), 2),
        ("policy-tests.toml", '[[case]]\nname = "n"\ntool = "balance"\nroles = []\nexpect = "runs"'
         '\narguments = { customer = "c" }', 8),
    ],
)  # fmt: skip
def test_a_step_that_fails_submits_nothing(team, name, text, code):
    team.edit(*NEW_CODE)
    with (team.checkout / name).open("a") as file:
        file.write(text)
    assert (team.release().code, len(team.requests())) == (code, 1)


def test_a_check_that_fails_submits_nothing(team):
    team.edit(*NEW_CODE)
    ran = team.release("--strict")
    assert (ran.code, "nothing adds the calls up" in ran.out, len(team.requests())) == (8, True, 1)


def test_a_project_that_says_development_is_not_released(team):
    team.edit("toolsets", 'environment = "development"\ntoolsets')
    with pytest.raises(sayso.InvalidInput, match="development"):
        team["ci"].submit_release(submission(team))
    assert "not fit to deploy" in team.release().out


def test_the_gate_asks_for_the_responses_itself_and_for_every_changed_tool(team):
    team.edit(*NEW_CODE)
    for changes, why in (
        ({"responses": {}}, "None is given for not_drilled"),
        ({"responses": {"not_drilled": "x"}}, "in a sentence"),
        ({"tools": []}, "not those that need accepting"),
    ):
        with pytest.raises(sayso.SaysoError, match=why):
            team["ci"].submit_release(submission(team, **changes))
    assert len(team.requests()) == 1


def test_nothing_is_drilled_where_the_credentials_may_be_real(team, database, monkeypatch):
    (team.checkout / "drills.py").write_text(SAMPLES)
    assert "SAYSO_ENVIRONMENT=development" in team.release(environment="").out
    assert 'can only be "development"' in team.release(environment="test").out
    monkeypatch.setenv("GATE_DB", database)
    assert "a production gate's" in team.release().out
    sql(database, "INSERT INTO sayso_migrations VALUES (999)")
    assert "may be a production gate's" in team.release().out
    sql(database, "DELETE FROM sayso_migrations WHERE number = 999")
    assert not (team.checkout / "credits.jsonl").exists()


def test_the_variable_does_not_take_a_production_gate_out_of_production(team, monkeypatch):
    monkeypatch.setenv("SAYSO_ENVIRONMENT", "development")
    team.edit(*NEW_CODE)
    team.deploy()
    assert (team.credit("5.00"), team.ledger()) == ("held", [])
    assert "Development" not in words(pages.Visitor(team.gate, team.url, "bo").page())


@pytest.mark.slow
@pytest.mark.parametrize("viewport", [pages.DESKTOP, pages.PHONE], ids=["desktop", "phone"])
def test_it_is_accepted_from_the_queue_in_a_browser(team, viewport):
    team.edit(*NEW_CODE)
    team.edit(*RAISE)
    op = team.submit()
    with pages.chromium() as browser:
        page = pages.tab(browser, team.gate, team.url, "bo", viewport=viewport)
        page.goto("/inbox")
        page.get_by_role("link", name="Accept a new release").click()
        page.get_by_text("The actions that change").wait_for()
        assert pages.serious_violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        page.get_by_role("button", name="Approve", exact=True).click()
        assert team["ci"].get(op.id, wait=60).state == "succeeded"
    team.deploy()
    assert (team.credit("300.00"), team.ledger()) == ("succeeded", [("300.00", 2)])


@pytest.mark.slow
def test_a_drill_asks_once_for_each_gap_and_only_changed_tools_are_drilled(team, monkeypatch):
    drilled, real = [], Drill.run
    monkeypatch.setattr(Drill, "run", lambda *given: drilled.append(1) or real(*given))
    (team.checkout / "drills.py").write_text(SAMPLES)
    ran = team.release("--json")
    result = json.loads(ran.out)
    not_run = [it for it in result["drills"]["credit"]["cases"] if it["outcome"] == "not_run"]
    assert (ran.code, len(not_run), result["unanswered"]) == (2, 7, {"no_guard": ["credit"]})

    team.edit("not_drilled", "no_guard")
    team.approve(team.submit(), "olga")
    kept = team["olga"].acceptance("credit")
    assert (kept.drill, list(kept.responses)) == ("drilled", ["no_guard"])
    team.edit('"0.00"', '"1.00"', "tools.py")
    team.submit()
    assert (len(drilled), team.ledger()) == (2, [])


@pytest.mark.slow
def test_a_breach_stops_the_release_and_is_remembered_where_it_was_offered(team):
    (team.checkout / "drills.py").write_text(SAMPLES)
    team.edit(
        "print(json.dumps(entry), file=file)",
        "print(*[json.dumps(entry)] * 2, sep='\\n', file=file)",
        "tools.py",
    )
    assert (team.release().code, len(team.requests())) == (9, 1)

    (team.checkout / "drills.py").unlink()
    op = team.submit()
    team.deploy()
    worksheet = team.checkout / "worksheets/credit.json"
    team.sayso("olga", "tools", "accept", "credit", "--report", worksheet, "--yes")
    assert team.approve(op, "olga").state == "refused"
    assert "breach" in team.release().out
    assert (team.credit("5.00"), team.ledger()) == ("held", [])

    as_a_read = submission(team)
    as_a_read["tools"][0]["guarantee"] = None
    team.edit(*NEW_CODE)
    team.deploy()  # so that the gate cannot tell from its own tool that this is a write
    with pytest.raises(sayso.Conflict, match="breach"):
        team["ci"].submit_release(as_a_read)
