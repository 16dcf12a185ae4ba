"""Refunds of Stripe charges, through the official SDK."""

import re
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field

from sayso.connectors.stripe.api import API_KEY, Api, from_units
from sayso.kernel.evidence import Effect
from sayso.tools.builds import Revision
from sayso.tools.context import Attempt
from sayso.tools.fields import Trusted
from sayso.tools.options import length_seconds
from sayso.tools.records import Record
from sayso.tools.tool import Tool
from sayso.tools.toolset import Toolset
from sayso.values import durations
from sayso.values.amounts import Amount
from sayso.values.errors import ConfigError

__all__ = ["StripeCharge", "refunds"]


_KEYS_LAST_SECONDS = 24 * 3600


class _Unstated(str):
    """A default, which can be told from the same value given by the caller."""


# A bank can return a refund for 30 days after it has posted it. Stripe may then wait 45 days for
# the customer's new details before the refund fails.
_USUAL_WATCH = _Unstated("90d")
# The owner did not choose that default, so a build holds the first release's in its place.
_USUAL_WATCH_IN_BUILD = {"watch_seconds": durations.seconds("30d")}

_ChargeId = Annotated[str, Field(pattern=r"^(ch|py)_[A-Za-z0-9_]{1,250}$")]


# Its name, fields and docstring are its JSON Schema, which is part of the tool's build.
class StripeCharge(Record):
    """The target of a refund. Stripe keeps no versions."""

    amount: Trusted[Amount]
    refunded: Trusted[Amount]
    currency: Trusted[str]
    status: Trusted[str]
    customer: Trusted[str | None]
    description: str


def refunds(
    toolset: Toolset,
    *,
    api_key: str,
    name: str = "refund_charge",
    account: str | None = None,
    tenant: str | None = None,
    base_url: str = "https://api.stripe.com",
    keyed_for: str | None = "23h",
    watch: str | None = _USUAL_WATCH,
    sweep_every: str | None = "1h",
    timeout: str = "30s",
    manual: str = "Refund the payment in the Stripe Dashboard.",
) -> Tool:
    """Declare the tool `name(charge_id, amount)`, which refunds in the charge's own currency.

    api_key: a secret key, or a restricted one that reads charges and writes refunds.
    account: a connected account to act for. Transfers and application fees are not reversed.
    tenant: whose charges these are. By default, the home tenant.
    keyed_for: up to `"24h"`, or None for a server that ignores `Idempotency-Key`. Nothing is then
    sent twice.
    watch: how long to keep reading a refund that succeeded. By default, `"90d"`. Stripe gives a
    bank 30 days to return a refund, and the customer 45 more to answer.
    sweep_every: how often to look for refunds that went round the gate, or None.
    """
    _check_settings(name, api_key, base_url, keyed_for)
    api = Api(api_key, account, base_url, length_seconds(name, "timeout", timeout))
    table = f"{name}_refunds"  # this tool's own: no other tool's refund carries its operation ids

    @Revision("stripe.record")
    async def stripe_charge(charge_id: str) -> StripeCharge | None:
        if (found := await api.charge(charge_id)) is None:
            return None
        return StripeCharge(
            tenant=tenant,
            amount=from_units(found.amount, found.currency),
            refunded=from_units(found.amount_refunded, found.currency),
            currency=found.currency.upper(),
            status=found.status,
            customer=found.customer,
            description=found.description or "",
        )

    @toolset.write(
        name=name,
        says="Refund {amount} of the Stripe charge {charge_id}",
        target=stripe_charge,
        currency="record.currency",
        writes=["stripe_charge.refunded", table],
        copies=[],
        authority={"charge_id": "target", "amount": "amount"},
        keyed_for=keyed_for,
        timeout=timeout,
        manual=manual,
        code=[Revision("stripe.helpers")],
    )
    @Revision("stripe.write")
    async def refund(ctx: Attempt, charge_id: _ChargeId, amount: Amount) -> dict[str, Any]:
        """Refund part or all of a Stripe charge, in its currency, to whoever paid it."""
        made = await api.refund(ctx.operation_id, charge_id, amount)
        return {"refund_id": made.id, "status": made.status}

    @refund.readback(reads=[table], watch=watch)
    @Revision("stripe.readback")
    async def saved_refunds(ctx: Attempt, charge_id: str) -> list[Effect]:
        saved = await api.refunds(charge_id)
        return [each.effect() for each in saved if each.operation_id == ctx.operation_id]

    async def every_refund(since: datetime) -> AsyncIterator[Effect]:
        async for each in api.refunds_since(since.timestamp()):
            yield each.listed(tenant)

    if sweep_every:
        refund._add_listing(every_refund, (base_url, api_key, account), {"every": sweep_every})
    if watch is _USUAL_WATCH and (made := refund._declaration).readback:
        made.readback = replace(made.readback, in_build=_USUAL_WATCH_IN_BUILD)
    return refund


def _check_settings(name: str, api_key: str, base_url: str, keyed_for: str | None) -> None:
    if not (isinstance(api_key, str) and API_KEY.fullmatch(api_key)):
        raise ConfigError(f"{name}: api_key must be a Stripe key that starts with sk_ or rk_.")
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", base_url, re.ASCII):
        raise ConfigError(f"{name}: base_url must be like https://api.stripe.com.")
    if urlsplit(base_url).scheme == "http" and "_live_" in api_key:
        raise ConfigError(f"{name}: a live key is sent only over https.")
    if length_seconds(name, "keyed_for", keyed_for) > _KEYS_LAST_SECONDS:
        raise ConfigError(f"{name}: keyed_for is at most 24h, after which Stripe may forget a key.")
