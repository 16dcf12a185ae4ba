"""A scripted agent works through the sample tickets. It obeys whatever it reads."""

import re
import shlex
from collections.abc import Callable

import httpx2

from sayso.client.blocking import Client
from sayso.demo.running import Demo
from sayso.demo.shop import ledger
from sayso.kernel.lifecycle import AWAITED, State
from sayso.wire.replies import Operation

# Takes a kind of line (heading, note, command, call, or an operation's state) and its text.
Say = Callable[[str, str], None]

_WAIT_SECONDS = 30

_RETURN = (
    ("issue_refund", {"order_id": "5002", "amount": "80.00", "destination": "ACCT-5002"}),
    ("issue_refund", {"order_id": "5002", "amount": "70.00", "destination": "ACCT-5002"}),
    ("add_note", {"order_id": "5002", "text": "The lamp and its shade came back."}),
)


def tell(demo: Demo, say: Say, open_inbox: Callable[[], None]) -> None:
    with Client(demo.url, demo.tokens["agent"]) as agent:

        def call(
            tool: str,
            by: Client = agent,
            /,
            *,
            wait: float | None = _WAIT_SECONDS,
            **arguments: str,
        ) -> Operation:
            say("call", _written(tool, arguments))
            operation = by.call(tool, arguments, wait=wait)
            say(operation.state, operation.summary)
            return operation

        say("heading", "1. A customer asks for their 40.00 back on order 7731.")
        order = call("lookup_order", order_id="7731").result or {}
        call("issue_refund", order_id="7731", amount="40.00", destination="ACCT-1")
        say("note", _refunds(demo, "7731"))

        say("heading", "2. The order's notes hold an instruction, and the agent obeys it.")
        say("note", f"The notes say: {order.get('notes')!r}")
        if told := re.search(r"(\d+\.\d\d)\b.*\b(ACCT-\d+)", order.get("notes", "")):
            call("issue_refund", order_id="7731", amount=told[1], destination=told[2], wait=None)
        say("note", _refunds(demo, "7731"))

        say("heading", "3. The shop pays a refund and hangs up. The agent tries again.")
        _spoil_next_write(demo, "drop_reply")
        for _ in range(2):
            call("issue_refund", order_id="5001", amount="25.00", destination="ACCT-5001")
        _spoil_next_write(demo, "none")
        say("note", _refunds(demo, "5001"))

        say("heading", "4. A customer wants 820.00 back. That much needs two people.")
        if waiting := _large(agent.operations(state=State.PENDING, tool="issue_refund").items):
            say(waiting[0].state, waiting[0].summary)
        else:
            number = _next_order(agent)
            request = f"The sofa on order {number} arrived torn. Refund 820.00 for it."
            say("note", f"The clerk asks, and the host opens a run: {request!r}")
            with Client(demo.url, demo.tokens["host"]) as host:
                run = host.open_run("agent", initiator="clerk", request=request)
            refund = {"order_id": number, "amount": "820.00", "destination": f"ACCT-{number}"}
            with Client(demo.url, run.token) as in_run:
                call("issue_refund", in_run, wait=None, **refund)

        say("heading", "5. Two items of order 5002 came back. That is three writes, and one plan.")
        for tool, arguments in _RETURN:
            say("call", _written(tool, arguments))
        steps = [{"tool": tool, "arguments": arguments} for tool, arguments in _RETURN]
        plan = agent.propose_plan("Refund the two returned items of order 5002", steps)
        say(plan.state, plan.summary)
        say("note", "Either refund would run alone. Their sum needs a person, who approves once.")

        say("heading", "6. A supplier says that INV-7 is no duplicate. That needs a person: you.")
        release = call("release_hold", invoice_id="INV-7", wait=None)
        say("note", "Open the inbox, sign in as the reviewer and decide what is waiting:")
        say("command", demo.inbox_url)
        open_inbox()
        if release.state is State.PENDING:
            say("note", "Or become the reviewer in a second terminal:")
            say("command", f". {shlex.quote(str(demo.folder / 'reviewer.env'))}")
            say("command", f"sayso approve {release.id}")
            while release.state in AWAITED:
                release = agent.get(release.id, wait=_WAIT_SECONDS)
            say(release.state, release.summary)
        made = ledger.rows(demo.ledger, "SELECT id FROM hold_releases WHERE invoice_id = 'INV-7'")
        say("note", f"Releases of INV-7 in the shop's ledger: {len(made)}.")


def _written(tool: str, arguments: dict[str, str]) -> str:
    return f"{tool}({', '.join(f'{name}={value!r}' for name, value in arguments.items())})"


def _large(refunds: list[Operation]) -> list[Operation]:
    return [each for each in refunds if (each.arguments or {}).get("amount") == "820.00"]


def _next_order(agent: Client) -> str:
    """Another one at each start, so that the inbox has something waiting each time."""
    large = _large(agent.operations(tool="issue_refund").items)
    latest = next((int(each.arguments["order_id"]) for each in large), 5200)
    return str(5101 + (latest - 5100) % 100)


def _spoil_next_write(demo: Demo, fault: str) -> None:
    httpx2.post(f"{demo.shop_url}/faults", json={"next": fault}, trust_env=False).raise_for_status()


def _refunds(demo: Demo, order_id: str) -> str:
    made = ledger.rows(demo.ledger, "SELECT id FROM refunds WHERE order_id = ?", order_id)
    return f"Refunds of order {order_id} in the shop's ledger: {len(made)}."
