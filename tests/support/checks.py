"""A back office with many kinds of field and argument, for `sayso check` to look at."""

from typing import Literal

from pydantic import BaseModel, computed_field

import sayso
from sayso.policy import rules
from sayso.policy.compiled import compile_policy
from sayso.policy.settings import PolicySettings
from sayso.tools.toolset import declarations


class Customer(BaseModel):
    tier: sayso.Trusted[str]
    bio: str


class Address(BaseModel):
    country: str


class Order(sayso.Record):
    account: sayso.Trusted[str]
    paid: sayso.Trusted[sayso.Amount]
    status: sayso.Trusted[str]
    rma_code: sayso.Trusted[str]
    customer: sayso.Trusted[Customer]
    address: sayso.Trusted[Address]
    notes: str

    @computed_field
    def is_flagged(self) -> bool:
        return "!" in self.notes


class Ticket(sayso.Record):
    status: str


def office():
    """A new toolset, to which a test may add. Also returns the function that reads an order."""
    tools = sayso.Toolset("office", owner="payments", currency="USD")

    @tools.record
    def order(order_id: str) -> Order: ...

    @tools.record
    def ticket(ticket_id: str) -> Ticket: ...

    @tools.read(target=order)
    def lookup(order_id: str, query: str = "") -> Order: ...

    @tools.write(target=order, writes=["refunds"], authority={"destination": "account"})
    def refund(
        order_id: str,
        amount: sayso.Amount,
        destination: str,
        method: Literal["card", "credit"],
        quantity: int,
        max_tokens: int,
        country_code: Literal["DE", "FR"],
        branch: str,
        email: str,
        memo: str,
        code: str,
        tags: list[str],
        urgent: bool,
        dry_run: bool,
        coupon: str | None,
    ) -> None: ...

    @tools.write(target=order, writes=["order.notes"])
    def add_note(order_id: str, text: str) -> None: ...

    @tools.write(target=ticket, writes=[], effect=["ticket_id"])
    def close(ticket_id: str, cause: Literal["solved", "spam"], reference: str) -> None: ...

    return tools, order


_USUAL = office()[0]
EVERYONE = 'permit (principal in Role::"support", action, resource);'
LIMIT = {"name": "daily", "tools": ["refund"], "window": "1d", "amount": "500"}


def findings(review="", access=EVERYONE, tools=_USUAL, **settings):
    return compile_policy(
        declarations([tools]),
        rules.parse(access, "access.cedar", "access"),
        rules.parse(review, "review.cedar", "review"),
        PolicySettings.model_validate({"limits": [LIMIT]} | settings),
    ).findings


def rule(condition, effect="permit", tool="refund", notes='@id("it")'):
    scope = f'action == Action::"{tool}"' if tool else "action"
    clause = condition if condition.startswith("unless") else f"when {{ {condition} }}"
    return f"{notes} {effect} (principal, {scope}, resource) {clause};"


def paths(found):
    return [" -> ".join(each.path) for each in found if each.blocks]
