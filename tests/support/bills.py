"""The demo with one more tool, `pay_bill`, whose money is in a list of lines."""

import json

from tests.support.shop import Shop

TOOLS = """\
import json
from decimal import Decimal

from pydantic import BaseModel

import sayso

bills = sayso.Toolset("bills", owner="finance", currency="USD")


class Line(BaseModel):
    what: str
    amount: sayso.Amount


@bills.write(writes=[], blind=True, authority={}, says="Pay {total} to {payee}")
def pay_bill(payee: str, lines: list[Line], total: sayso.Amount | None = None) -> None:
    with open(__file__ + ".paid", "a") as ledger:
        print(json.dumps([payee, sum(line.amount.minor for line in lines)]), file=ledger)


@pay_bill.validate
def lines_agree(payee: str, lines: list[Line], total: sayso.Amount | None) -> None:
    if payee == "careful" and total != sum((line.amount for line in lines), Decimal(0)):
        raise ValueError("the total is not the sum of the lines")
"""


def bill(*amounts, payee="acme", **more):
    lines = [{"what": f"Part {index}", "amount": each} for index, each in enumerate(amounts)]
    return {"payee": payee, "lines": lines, **more}


class Bills(Shop):
    """Up to 1000.00 runs alone, unless `review` says otherwise. `more` is added to sayso.toml."""

    def __init__(self, folder, review='review = { above = "1000.00" }', more=""):
        super().__init__(folder)
        (folder / "bills.py").write_text(TOOLS)
        (folder / "bills.py.paid").write_text("")
        self.rewrite("sayso.toml", '["tools.py"', '["bills.py", "tools.py"')
        self.append("sayso.toml", f'[tools.pay_bill]\ncallers = ["payables"]\n{review}\n{more}')

    def append(self, name, text):
        with (self.folder / name).open("a") as file:
            file.write(f"\n{text}\n")

    def pay(self, *amounts, caller="agent", **more):
        op = self[caller].call("pay_bill", bill(*amounts, **more))
        return op if op.state == "pending" else self[caller].get(op.id, wait=60)

    def paid(self):
        """Each payee, with the cents that the tool paid."""
        rows = (self.folder / "bills.py.paid").read_text().splitlines()
        return [tuple(json.loads(row)) for row in rows]

    def open_run(self, **details):
        run = self["host"].open_run("agent", initiator="clerk", **details)
        self.tokens[run.id] = run.token
        return run
