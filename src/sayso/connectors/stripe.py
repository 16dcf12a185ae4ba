"""Refunds of Stripe charges, through the official SDK.

The requests are in `_stripe_refunds`. That module's whole text is part of the tool's build, so an
edit there makes every owner accept the tool again. This module holds what must not have that
effect: when the gate asks again, which changes nothing about what is sent.
"""

import functools
from dataclasses import replace
from typing import Any

from sayso.adapters._extras import needs
from sayso.connectors import _stripe_refunds
from sayso.connectors._stripe_refunds import StripeCharge
from sayso.connectors.retry_after import seconds_asked
from sayso.tools.context import RateLimited
from sayso.tools.functions import Function
from sayso.tools.readbacks import Readback
from sayso.tools.tool import Tool
from sayso.tools.toolset import Toolset
from sayso.values import durations

with needs("stripe"):
    import stripe

__all__ = ["StripeCharge", "refunds"]


class _Unstated(str):
    """A default, which can be told from the same value given by the caller."""


# A bank can return a refund for 30 days after it has posted it. Stripe may then wait 45 days for
# the customer's new details before the refund fails.
_USUAL_WATCH = _Unstated("90d")
_WATCH_IN_THE_BUILD = "30d"


class _UsualReadback(Readback):
    """The owner did not choose the default watch, so its length does not move their build."""

    @property
    def declared(self) -> dict[str, Any]:
        return super().declared | {"watch_seconds": durations.seconds(_WATCH_IN_THE_BUILD)}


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
    timeout: str = "30s",
    manual: str = "Refund the payment in the Stripe Dashboard.",
) -> Tool:
    """Declare the tool `name(charge_id, amount)`, which refunds in the charge's own currency.

    account: a connected account to act for.
    tenant: whose charges these are. The gate's home tenant, by default.
    keyed_for: None for a server that ignores Idempotency-Key. Nothing is then sent twice.
    watch: how long to keep reading a refund that succeeded, since it can still fail.
    """
    tool = _stripe_refunds.refunds(
        toolset,
        api_key=api_key,
        name=name,
        account=account,
        tenant=tenant,
        base_url=base_url,
        keyed_for=keyed_for,
        watch=_WATCH_IN_THE_BUILD if watch is _USUAL_WATCH else watch,
        timeout=timeout,
        manual=manual,
    )
    declared = tool._declaration
    declared.function = _heeding_limits(declared.function)
    if watch is _USUAL_WATCH and declared.readback:
        longer = replace(declared.readback, watch_seconds=durations.seconds(watch))
        declared.readback = _UsualReadback(**vars(longer))
    return tool


def _heeding_limits(refund: Function) -> Function:
    """Stripe's rate limiters run before anything else, so a request that they stop never ran."""

    @functools.wraps(refund.call)
    async def call(**values: Any) -> Any:
        try:
            return await refund.call(**values)
        except stripe.StripeError as error:
            if error.http_status != 429 and not isinstance(error, stripe.RateLimitError):
                raise
            asked = seconds_asked(error.headers or {})
            raise RateLimited("Stripe is limiting requests", asked) from None

    return replace(refund, call=call)
