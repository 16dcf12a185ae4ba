"""The project that the recorded databases belong to. Editing a tool would change its build."""

import base64

import sayso

HOOK_SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


class Account(sayso.Record):
    holder: sayso.Trusted[str]
    remark: str = ""


class Till:
    """`entries` are its saved records. `receive` stands for the way that a write takes to them."""

    def __init__(self, entries=()):
        self.entries = list(entries)
        self.receive = self.enter
        self.changes = {}  # to the fields of an account

    def enter(self, entry):
        self.entries.append(entry)

    def paid(self, account_id):
        return [each["amount"] for each in self.entries if each["account_id"] == account_id]


def gate_for(till, database, hook_url):
    tools = sayso.Toolset("till", owner="payments", currency="EUR")

    def account(account_id: str) -> Account:
        return Account(**{"holder": "Zoë Šťastná", **till.changes.get(account_id, {})})

    @tools.write(target=account, writes=["entries"], manual="Use the till.")
    def pay(ctx: sayso.Attempt, account_id: str, amount: sayso.Amount, memo: str = ""):
        till.receive({**ctx.arguments, "operation_id": ctx.operation_id})

    @pay.readback(confirms=["account_id", "amount"])
    def entries(account_id: str):
        mine = [each for each in till.entries if each["account_id"] == account_id]
        return [sayso.Effect(each, operation_id=each["operation_id"]) for each in mine]

    @tools.write(writes=["notes"])
    def note(account_id: str, text: str):
        till.receive({"account_id": account_id, "text": text, "id": f"n{len(till.entries)}"})

    @note.readback(baseline=True)
    def notes(account_id: str):
        mine = [each for each in till.entries if each["account_id"] == account_id]
        return [sayso.Effect(each, id=each["id"]) for each in mine]

    @tools.write(blind=True, writes=["safe"])
    def wire(ctx: sayso.Attempt, account_id: str, amount: sayso.Amount):
        till.receive({**ctx.arguments, "operation_id": ctx.operation_id})

    @tools.write(blind=True, writes=["bell"])
    def ring(times: int):
        return {"rung": times}

    @tools.read(target=account)
    def holder(account_id: str) -> Account:
        return account(account_id)

    callers = {"callers": ["support"]}
    limit = {"name": "daily", "tools": ["pay"], "per": "target", "window": "1d", "amount": "150.00"}
    hook = {"url": hook_url, "secret": {"env": "RELEASED_HOOK"}}
    settings = {
        "database": database,
        "server": {"public_url": "http://127.0.0.1"},
        "review": {"reviewers": "finance"},
        "tools": {
            "pay": {**callers, "review": {"above": "100.00"}},
            "note": {**callers, "review": "never"},
            "wire": {**callers, "review": "always", "quorum": 2},
            "ring": {**callers, "review": "never"},
            "holder": callers,
        },
        "limits": [limit],
        "hosts": {"host": {"grants": {"pay": {"at_most": "500.00"}}}},
        "notify": {"grace": "1s", "webhooks": {"all": hook}},
    }
    return sayso.Gate(settings, toolsets=[tools])
