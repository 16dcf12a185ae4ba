"""The plainest declarations that load: no `effect`, `lag`, `confirms`, `is_set` or fence."""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

import sayso
from bench.faults.ordinary.shop import Item, Refusal, Service, Shop

# The tools are declared once, and reach whichever shop the running simulation has.
SHOP: ContextVar[Shop] = ContextVar("shop")


class Adder(NamedTuple):
    """A tool that pays. Its arguments are `order_id`, `note`, and `amount` or `lines` and `due`."""

    service: Service
    target: bool = False
    versioned: bool = False
    labelled: bool = True  # the source has a place for the operation's id
    lines: Literal["Decimal", "Amount"] | None = None
    ready_made: bool = False  # it uses `adds`, and tells the gate of a 202 or a 429

    @property
    def is_priced(self) -> bool:
        """Policy sees its money."""
        return self.lines != "Decimal"


ADDERS = {
    "refund": Adder(Service("orders", lags=True)),
    "refund_order": Adder(Service("sales", caps=True, queues=True), target=True),
    "refund_versioned": Adder(Service("bills", lags=True, pages=True), target=True, versioned=True),
    "refund_queued": Adder(Service("tickets", queues=True), target=True, versioned=True),
    "credit": Adder(Service("wallets", lags=True, caps=True), labelled=False),
    "pay_lines": Adder(Service("invoices", settles=True), lines="Decimal"),
    "add_refund": Adder(
        Service("carts", lags=True, caps=True, queues=True),
        target=True,
        labelled=False,
        ready_made=True,
    ),
    "add_payment": Adder(
        Service("loans", lags=True, settles=True), lines="Amount", ready_made=True
    ),
}


class Setting(NamedTuple):
    """A record's value, and the calls that change it. They take `record_id`."""

    service: Service
    calls: dict[object, tuple[str, dict[str, str]]]  # by value: the tool and its other arguments
    by_hand: bool = True  # staff change it too


CARDS, CUSTOMERS = Service("cards"), Service("customers", lags=True)
MEMBERS, DOORS = Service("members", lags=True), Service("doors", lags=True)
PARCELS, SEATS = Service("parcels", queues=True), Service("seats", lags=True)
_STREETS = ("1 High Street", "22 Mill Lane", "3 Quay Road")
SETTINGS = (
    Setting(CARDS, {"active": ("unfreeze", {}), "frozen": ("freeze", {})}),
    Setting(CUSTOMERS, {each: ("set_address", {"address": each}) for each in _STREETS}),
    # These tools read only a log of their own requests, so no gate could see a change by hand.
    Setting(MEMBERS, {"in": ("add_member", {}), "out": ("remove_member", {})}, by_hand=False),
    Setting(DOORS, {"open": ("unlock", {}), "locked": ("lock", {})}),
    Setting(PARCELS, {each: ("redirect", {"address": each}) for each in _STREETS}),
    Setting(SEATS, {"taken": ("give_seat", {}), "gone": ("remove_seat", {})}),
)
SETTERS = list(dict.fromkeys(tool for each in SETTINGS for tool, _ in each.calls.values()))
NAMES = [*ADDERS, *SETTERS]


class Order(sayso.Record):
    pass


class Customer(sayso.Record):
    address: str


class Line(BaseModel):
    sku: str
    amount: Decimal


class PricedLine(BaseModel):
    sku: str
    amount: sayso.Amount


class Door(sayso.Record):
    status: str


class Seat(sayso.Record):
    taken: bool = True


def toolset(build: int) -> sayso.Toolset:
    tools = sayso.Toolset("shop", owner="payments", currency="USD")

    def write(name: str, **options: Any) -> Callable[..., sayso.Tool]:
        declare: Callable[..., sayso.Tool] = tools.write(name=name, code=[str(build)], **options)
        return declare

    for name, adder in ADDERS.items():
        _adder(write, name, adder)
    _card(write("freeze"), "frozen")
    _card(write("unfreeze"), "active")
    _member(write("add_member"), "in")
    _member(write("remove_member"), "out")
    _address(write("set_address", target=customer))
    _put(write("lock", target=door), DOORS, "locked").sets({"status": "locked"})
    _put(write("unlock", target=door), DOORS, "open").sets({"status": "open"})
    _put(write("give_seat"), SEATS, "taken").sets({"taken": True}, read=seat)
    _put(write("remove_seat", target=seat), SEATS, "gone").removes()
    write("redirect")(redirect).sets("address", read=parcel)
    return tools


async def _send(request: Awaitable[int]) -> int:
    """As `raise_for_status` has it, a 202 is a yes, and a 429 is an error like any other."""
    try:
        return await request
    except Refusal as refusal:
        if refusal.status == 412:
            raise sayso.RecordChanged("it moved") from None
        if refusal.status == 422:
            raise sayso.Declined("not allowed") from None
        raise


async def _send_and_tell(request: Awaitable[int]) -> None:
    """As the connectors do it."""
    try:
        if await _send(request) == 202:
            raise sayso.Accepted
    except Refusal as refusal:
        if refusal.status == 429:
            raise sayso.RateLimited(retry_after=refusal.retry_after) from None
        raise


def _own(service: Service, spelt: str) -> str:
    return service.record(spelt).partition("/")[2]


def _adder(write: Callable[..., Callable[..., sayso.Tool]], name: str, adder: Adder) -> None:
    service = adder.service

    async def order(order_id: str) -> Order:
        version = await SHOP.get().version(service, order_id)
        return Order(version=version if adder.versioned else None)

    async def add(ctx: sayso.Attempt, order_id: str, **values: Any) -> None:
        values["order_id"] = _own(service, order_id)
        version = ctx.expected_version
        send = _send_and_tell if adder.ready_made else _send
        await send(SHOP.get().add(service, ctx.operation_id, order_id, values, version))

    async def refund(ctx: sayso.Attempt, order_id: str, amount: sayso.Amount, note: str) -> None:
        await add(ctx, order_id, amount=f"{amount:.2f}", note=note)

    async def add_lines(
        ctx: sayso.Attempt, order_id: str, lines: Sequence[Any], due: datetime, note: str
    ) -> None:
        stored = [{"sku": each.sku, "amount": f"{each.amount:.2f}"} for each in lines]
        await add(ctx, order_id, lines=stored, due=due.astimezone(UTC).isoformat(), note=note)

    async def pay(
        ctx: sayso.Attempt, order_id: str, lines: list[Line], due: datetime, note: str
    ) -> None:
        await add_lines(ctx, order_id, lines, due, note)

    async def pay_priced(
        ctx: sayso.Attempt, order_id: str, lines: list[PricedLine], due: datetime, note: str
    ) -> None:
        await add_lines(ctx, order_id, lines, due, note)

    def listed(item: Item) -> Any:
        operation = item.operation if adder.labelled else None
        if service.settles:
            return sayso.Effect(item.values, operation_id=operation, id=item.id, status=item.status)
        if adder.ready_made:
            return {"id": item.id, **item.values}
        return sayso.Effect(item.values, operation_id=operation, id=item.id)

    async def items(order_id: str) -> list[Any]:
        return [listed(each) for each in await SHOP.get().items(service, order_id)]

    order.__name__ = service.name  # which names the kind of target
    declare = write(name, target=order if adder.target else None, enforces_version=adder.versioned)
    tool = declare({None: refund, "Decimal": pay, "Amount": pay_priced}[adder.lines])
    if adder.ready_made:
        tool.adds(items)
    else:
        tool.readback(baseline=not adder.labelled)(items)


def _card(declare: Callable[..., sayso.Tool], status: str) -> None:
    """A card shows its status, and the request that set it."""

    @declare
    async def tool(ctx: sayso.Attempt, record_id: str) -> None:
        await _send(SHOP.get().put(CARDS, ctx.operation_id, record_id, status))

    @tool.readback
    async def card(record_id: str) -> list[sayso.Effect]:
        *_, last = await SHOP.get().history(CARDS, record_id)
        effect = sayso.Effect({"record_id": _own(CARDS, record_id)}, operation_id=last.operation)
        return [effect] if last.value == status else []


def _member(declare: Callable[..., sayso.Tool], value: str) -> None:
    @declare
    async def tool(ctx: sayso.Attempt, record_id: str) -> None:
        await _send(SHOP.get().put(MEMBERS, ctx.operation_id, record_id, value))

    @tool.readback
    async def log(record_id: str) -> list[sayso.Effect]:
        return [
            sayso.Effect({"record_id": _own(MEMBERS, record_id)}, operation_id=each.operation)
            for each in await SHOP.get().history(MEMBERS, record_id)
            if each.operation
        ]


async def customer(record_id: str) -> Customer:
    history = await SHOP.get().history(CUSTOMERS, record_id)
    return Customer(address=str(history[-1].value), version=len(history))


def _address(declare: Callable[..., sayso.Tool]) -> None:
    """The source has no place for an operation's id, so the readback has a baseline."""

    @declare
    async def tool(ctx: sayso.Attempt, record_id: str, address: str) -> None:
        await _send(SHOP.get().put(CUSTOMERS, ctx.operation_id, record_id, address))

    @tool.readback(baseline=True)
    async def current(record_id: str) -> list[sayso.Effect]:
        record, own = await customer(record_id), _own(CUSTOMERS, record_id)
        values = {"record_id": own, "address": record.address}
        return [sayso.Effect(values, id=f"{own}/{record.version}")]


def _put(declare: Callable[..., sayso.Tool], service: Service, value: str) -> sayso.Tool:
    async def tool(ctx: sayso.Attempt, record_id: str) -> None:
        await _send_and_tell(SHOP.get().put(service, ctx.operation_id, record_id, value))

    return declare(tool)


async def redirect(ctx: sayso.Attempt, record_id: str, address: str) -> None:
    await _send_and_tell(SHOP.get().put(PARCELS, ctx.operation_id, record_id, address))


async def _value(service: Service, record_id: str) -> str:
    return str((await SHOP.get().history(service, record_id))[-1].value)


async def door(record_id: str) -> Door:
    return Door(status=await _value(DOORS, record_id))


async def parcel(record_id: str) -> dict[str, str]:
    return {"address": await _value(PARCELS, record_id)}


async def seat(record_id: str) -> Seat | None:
    return Seat() if await _value(SEATS, record_id) == "taken" else None
