"""Declaring tools, and each shape of function that a declaration may have."""

import functools
import textwrap

import pytest

import sayso
from tests.support.desk import agent_of


class Order(sayso.Record):
    currency: sayso.Trusted[str]
    account: sayso.Trusted[str] | None = None
    notes: str = ""


def order(order_id: str) -> Order | None:
    return Order(currency=order_id.upper(), version=3) if order_id != "gone" else None


@pytest.fixture
def tools():
    return sayso.Toolset("shop", owner="payments")


def readbacks(ledger):
    def plain():
        return ledger

    async def awaited(ctx: sayso.Attempt, text):
        return [each for each in ledger if each.values["text"] == text == ctx.arguments["text"]]

    def generated(**arguments):
        yield from ledger

    async def streamed(ctx):
        for each in ledger:
            yield each

    @functools.wraps(awaited)
    def decorated(*arguments, **keywords):
        return awaited(*arguments, **keywords)

    return locals()


@pytest.mark.parametrize("shape", ["plain", "awaited", "generated", "streamed", "decorated"])
@pytest.mark.short_lag
def test_any_shape_of_readback_confirms_a_write_and_notices_a_lie(tools, tmp_path, shape):
    ledger = []

    @tools.write
    async def note(ctx: sayso.Attempt, text: str) -> dict:
        if text != "lost":
            ledger.append(sayso.Effect({"text": text}, operation_id=ctx.operation_id))
        return {"ok": True}

    note.readback(readbacks(ledger)[shape])
    with agent_of(tools, tmp_path) as agent:
        kept, lost = (agent.call("note", {"text": text}, wait=60) for text in ("kept", "lost"))
    assert (kept.state, kept.result, lost.state) == ("succeeded", {"ok": True}, "mismatch")


@pytest.mark.parametrize(
    ("declared", "currency", "shown", "minor"),
    [
        ("usd", "USD", "7.00", 700),
        ("arguments.money", "KWD", "7.000", 7000),
        ("record.currency", "JPY", "7", 7),
    ],
)
def test_the_currency_sets_the_precision(tools, tmp_path, declared, currency, shown, minor):
    sent = []

    @tools.write(target=order, currency=declared, blind=True)
    def refund(ctx: sayso.Attempt, order_id: str, amount: sayso.Amount, money: str) -> None:
        sent.append((amount.minor, amount.currency, ctx.expected_version))

    arguments = {"order_id": "jpy", "money": "kwd"}
    with agent_of(tools, tmp_path) as agent:
        with pytest.raises(sayso.InvalidInput, match=f"arguments.amount: .* of {currency}"):
            agent.call("refund", arguments | {"amount": "7.0001"})
        done = agent.call("refund", arguments | {"amount": "7.0"}, wait=60)
    assert (done.arguments["amount"], done.currency, done.target) == (shown, currency, "order:jpy")
    assert sent == [(minor, currency, 3)]


def test_a_read_runs_only_on_a_record_that_exists(tools, tmp_path):
    @tools.read(target=order, name="look-up")
    def look(ctx: sayso.Context, order_id: str) -> Order:
        """Show an order."""
        return Order(currency="USD", notes=ctx.caller)

    with agent_of(tools, tmp_path) as agent:
        assert agent.call("look-up", {"order_id": "usd"}, wait=60).result["notes"] == "agent"
        assert agent.call("look-up", {"order_id": "gone"}).reason.code == "not_permitted"
        (listed,) = agent.tools()
    assert (listed.description, listed.arguments["required"]) == ("Show an order.", ["order_id"])


def test_an_optional_field_can_be_trusted_and_one_name_is_not_a_list_of_letters(tools):
    @tools.write(target=order, effect="order_id", writes="order.notes")
    def note(order_id: str) -> None: ...

    declared = note._declaration
    assert declared.loader.trusted == ("currency", "account")
    assert (declared.effect, declared.writes) == (("order_id",), ("order.notes",))


PREAMBLE = """\
import os, pydantic, sayso, socket, typing
shop = sayso.Toolset("shop", owner="payments")
class Order(sayso.Record): ...
def order(order_id: str) -> Order: ...
"""
WRITE = "@shop.write\ndef f(x: int): ...\n"


@pytest.mark.parametrize(
    ("source", "line", "says"),
    [
        ("@shop.write\ndef f(x): ...", 1, "give x a type"),
        ("@shop.write\ndef f(*x: int): ...", 1, "has a name"),
        ("@shop.write\ndef f(**x: int): ...", 1, "remove the **"),
        ("@shop.write\ndef f(x: 'Nowhere'): ...", 1, "Nowhere"),
        ("@shop.write\ndef f(x: 'sayso.Amout'): ...", 1, "Amout"),
        ("@shop.write\ndef f(x: socket.socket): ...", 1, "cannot be checked as JSON"),
        ("@shop.write\ndef f(x: typing.Callable): ...", 1, "cannot be checked as JSON"),
        ("@shop.write\ndef f(x: str = pydantic.Field(pattern='(')): ...", 1, "regex"),
        ("@shop.write\ndef f(x: pydantic.SecretStr): ...", 1, "cannot be a secret"),
        ("@shop.write\ndef f(x: str = None): ...", 1, "the default of x"),
        ("@shop.write\ndef f(x: sayso.Amount): ...", 1, "needs currency="),
        ("@shop.write(currency='USD')\ndef f(x: sayso.Amount = 'ten'): ...", 1, "default of x"),
        ("@shop.write(currency='USD')\ndef f(x: dict[sayso.Amount, str]): ...", 1, "the key"),
        ("@shop.write(currency='record.c')\ndef f(x: sayso.Amount): ...", 1, "no field 'c'"),
        ("@shop.write(target=order)\ndef f(orderid: str): ...", 1, "Did you mean 'orderid'"),
        ("@shop.write(target='order')\ndef f(): ...", 1, "expected a function"),
        ("@shop.write('refund')\ndef f(): ...", 1, "by keyword"),
        ("@shop.write(windw='1h')\ndef f(): ...", 1, "windw"),
        ("@shop.write(window=60)\ndef f(): ...", 1, "window must be a length of time"),
        ("@shop.write(effect=['y'])\ndef f(x: int): ...", 1, "effect names 'y'"),
        ("@shop.write(enforces_version=True)\ndef f(): ...", 1, "needs a target"),
        ("@shop.write(guarded_by=True)\ndef f(): ...", 1, "must name a service"),
        ("@shop.write(guarded_by='shop')\ndef f(): ...", 1, "a readback and a fence"),
        ("@shop.write(code=[{'rate': 1}])\ndef f(): ...", 1, "code is a list of"),
        ("import functools as t\n@shop.write(code=[t.partial(int)])\ndef f(): ...", 2, "code is a"),
        ("@shop.write(name='a b')\ndef f(): ...", 1, "a tool's name"),
        (WRITE + WRITE, 3, "already has a tool"),
        (WRITE + "@f.readback\ndef g(y): ...", 3, "readback names 'y'"),
        (WRITE + "@f.is_set\ndef g(record): ...", 3, "with a target"),
        ("@shop.record\ndef r() -> dict: ...", 1, "sayso.Record"),
        ("@shop.record\ndef r(ctx: sayso.Attempt) -> Order: ...", 1, "sayso.Context"),
        ("class R(sayso.Record):\n x: typing.Callable\n@shop.record\ndef r() -> R: ...", 3, "JSON"),
        ("sayso.Toolset('x', owner='Pay Team')", 1, "must be a role"),
        ("\ndef f(:", 2, "syntax"),
        ("\n# \0", 2, "NUL"),
        ("import nowhere_at_all", 1, "nowhere_at_all"),
        ("os.environ['SAYSO_TEST_UNSET']", 1, "'SAYSO_TEST_UNSET' is not set"),
        ("int('hunter2')", 1, "it raised ValueError. Run"),
        ("raise SystemExit(0)", 1, "SystemExit"),
    ],
)
def test_a_broken_declaration_names_its_file_and_line(tmp_path, source, line, says):
    (tmp_path / "tools.py").write_text(PREAMBLE + textwrap.dedent(source))
    (tmp_path / "sayso.toml").write_text('toolsets = ["tools.py"]')
    with pytest.raises(sayso.ConfigError) as broken:
        sayso.Gate(tmp_path)
    assert str(broken.value).startswith(f"tools.py:{line + 4}: ")
    assert says in str(broken.value)
