"""Refunds of Stripe charges, through the official SDK."""

import re
from collections.abc import Awaitable, Mapping
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

import httpx2
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sayso.adapters._extras import needs
from sayso.kernel.evidence import Effect
from sayso.tools.builds import Revision
from sayso.tools.context import Attempt, Declined, NotSent
from sayso.tools.fields import Trusted
from sayso.tools.options import length_seconds
from sayso.tools.records import Record
from sayso.tools.tool import Tool
from sayso.tools.toolset import Toolset
from sayso.values import amounts
from sayso.values.amounts import Amount
from sayso.values.errors import ConfigError

with needs("stripe"):
    import stripe

__all__ = ["StripeCharge", "refunds"]

_OPERATION_KEY = "sayso_operation_id"
_KEYS_LAST_SECONDS = 24 * 3600
_PAGE_SIZE = 100
_MOST_PAGES = 100
_MOST_BYTES = 4 * 1024 * 1024
_API_KEY = re.compile(r"[rs]k_[\w*]+", re.ASCII)

# Decimal places in Stripe's API, where they are not two. ISO 4217 differs for MGA, which it
# gives two, and for ISK, which it gives none.
_PLACES = {
    **dict.fromkeys(("BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA"), 0),
    **dict.fromkeys(("PYG", "RWF", "VND", "VUV", "XAF", "XOF", "XPF"), 0),
    **dict.fromkeys(("BHD", "JOD", "KWD", "OMR", "TND"), 3),
    "ISK": 2,
}

_STATUSES: Mapping[str | None, Literal["applied", "pending", "failed"]] = {
    "succeeded": "applied",
    "pending": "pending",
    "requires_action": "pending",
    "failed": "failed",
    "canceled": "failed",
}

_ChargeId = Annotated[str, Field(pattern=r"^(ch|py)_[A-Za-z0-9_]{1,250}$")]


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
    watch: str | None = "30d",
    timeout: str = "30s",
    manual: str = "Refund the payment in the Stripe Dashboard.",
) -> Tool:
    """Declare the tool `name(charge_id, amount)`, which refunds in the charge's own currency.

    account: a connected account to act for.
    tenant: whose charges these are. The gate's home tenant, by default.
    keyed_for: None for a server that ignores Idempotency-Key. Nothing is then sent twice.
    watch: how long to keep reading a refund that succeeded, since it can still fail.
    """
    _check_settings(name, api_key, base_url, keyed_for)
    stripe.enable_telemetry = False  # the SDK has no such switch for one client
    api = stripe.StripeClient(
        api_key,
        stripe_account=account,
        base_addresses={"api": base_url.rstrip("/")},
        max_network_retries=0,
        http_client=_Transport(api_key, length_seconds(name, "timeout", timeout) / 2),
    ).v1
    table = f"{name}_refunds"  # this tool's own: no other tool's refund carries its operation ids

    @Revision("stripe.record")
    async def stripe_charge(charge_id: str) -> StripeCharge | None:
        try:
            found = await _ask(api.charges.retrieve_async(charge_id), _Charge)
        except _Missing:
            return None
        if found.id != charge_id:
            raise UnexpectedReply
        return StripeCharge(
            tenant=tenant,
            amount=_from_units(found.amount, found.currency),
            refunded=_from_units(found.amount_refunded, found.currency),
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
        metadata = {_OPERATION_KEY: ctx.operation_id}
        request = api.refunds.create_async(
            {"charge": charge_id, "amount": _to_units(amount), "metadata": metadata},
            {"idempotency_key": ctx.operation_id},
        )
        made = await _ask(request, _Refund)
        if made.operation_id != ctx.operation_id:
            raise UnexpectedReply
        return {"refund_id": made.id, "status": made.status}

    @refund.readback(reads=[table], watch=watch)
    @Revision("stripe.readback")
    async def saved_refunds(ctx: Attempt, charge_id: str) -> list[Effect]:
        saved = await _all_refunds(api.refunds, charge_id)
        return [each.effect() for each in saved if each.operation_id == ctx.operation_id]

    return refund


def _check_settings(name: str, api_key: str, base_url: str, keyed_for: str | None) -> None:
    if not (isinstance(api_key, str) and _API_KEY.fullmatch(api_key)):
        raise ConfigError(f"{name}: api_key must be a Stripe key that starts with sk_ or rk_.")
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", base_url, re.ASCII):
        raise ConfigError(f"{name}: base_url must be like https://api.stripe.com.")
    if urlsplit(base_url).scheme == "http" and "_live_" in api_key:
        raise ConfigError(f"{name}: a live key is sent only over https.")
    if length_seconds(name, "keyed_for", keyed_for) > _KEYS_LAST_SECONDS:
        raise ConfigError(f"{name}: keyed_for is at most 24h, after which Stripe may forget a key.")


def _places(currency: str) -> int:
    try:
        code = amounts.currency_code(currency)
    except ValueError:
        raise NotSent("the charge's currency is not a current ISO 4217 currency") from None
    if code in _PLACES:
        return _PLACES[code]
    # Stripe documents UGX both as whole shillings and as hundredths. A wrong guess would refund
    # a hundred times the amount, and the readback would agree with it.
    if Amount.from_minor(1, code).as_tuple().exponent != -2:
        raise NotSent(f"Stripe's unit for {code} is not certain, so it is refunded by hand")
    return 2


def _to_units(amount: Amount) -> int:
    assert amount.currency
    units, rest = divmod(amounts.units(amount), 10 ** (amounts.PLACES - _places(amount.currency)))
    if rest:
        raise NotSent(f"Stripe takes only whole amounts of {amount.currency}")
    return int(units)


def _from_units(units: int, currency: str) -> Amount:
    return Amount(f"{units}e-{_places(currency)}")


class UnexpectedReply(Exception):
    """Too large, or not what Stripe sends. It proves nothing, one way or the other."""


class _Missing(Declined):
    """Stripe has no such object."""


class _Reply(BaseModel):
    model_config = ConfigDict(strict=True)

    error: None = None


class _Charge(_Reply):
    object: Literal["charge"]
    id: str
    amount: int
    amount_refunded: int
    currency: str
    status: str
    customer: str | None = None
    description: str | None = None


class _Refund(_Reply):
    object: Literal["refund"]
    id: str
    amount: int
    currency: str
    charge: str | None
    status: str | None
    metadata: dict[str, Any] | None

    @property
    def operation_id(self) -> Any:
        return (self.metadata or {}).get(_OPERATION_KEY)

    def effect(self) -> Effect:
        if self.status not in _STATUSES:
            raise UnexpectedReply
        amount = _from_units(self.amount, self.currency)
        values = {"charge_id": self.charge, "amount": amount, "currency": self.currency.upper()}
        return Effect(
            values, operation_id=self.operation_id, id=self.id, status=_STATUSES[self.status]
        )


class _Page(_Reply):
    object: Literal["list"]
    data: list[_Refund]
    has_more: bool


_Shape = TypeVar("_Shape", bound=_Reply)


async def _all_refunds(service: stripe.RefundService, charge_id: str) -> list[_Refund]:
    """Every page or an error: part of the list must not pass for all of it."""
    found: dict[str, _Refund] = {}
    query: Any = {"charge": charge_id, "limit": _PAGE_SIZE}
    for _ in range(_MOST_PAGES):
        page = await _ask(service.list_async(query), _Page)
        if any(each.id in found for each in page.data) or (page.has_more and not page.data):
            break
        found |= {each.id: each for each in page.data}
        if not page.has_more:
            return list(found.values())
        query = query | {"starting_after": page.data[-1].id}
    raise UnexpectedReply


async def _ask(request: Awaitable[stripe.StripeObject], shape: type[_Shape]) -> _Shape:
    try:
        response = (await request).last_response
        assert response
        return shape.model_validate_json(response.body)
    except stripe.StripeError as error:
        if refusal := _refusal(error):
            raise refusal from None
        raise
    except (ValidationError, AttributeError, TypeError):  # the SDK trips over odd JSON
        raise UnexpectedReply from None


def _refusal(error: stripe.StripeError) -> Declined | None:
    """Stripe's own final no. A 409, a 429 or a key in use says nothing of an earlier request."""
    body: Any = error.json_body
    detail = body.get("error") if isinstance(body, dict) else None
    if (
        error.http_status not in (400, 401, 402, 403, 404)
        or not (isinstance(detail, dict) and isinstance(detail.get("message"), str))
        or detail.get("type") in ("idempotency_error", "api_error")
        or isinstance(error, stripe.RateLimitError)
        or (error.headers or {}).get("stripe-should-retry") == "true"
    ):
        return None
    message = _API_KEY.sub("[key]", detail["message"])  # Stripe quotes the ends of a bad key
    return _Missing(message) if error.http_status == 404 else Declined(message)


class _Transport(stripe.HTTPClient):
    """The SDK's own clients read replies of any size, and some follow redirects or resend."""

    name = "httpx2"

    def __init__(self, api_key: str, connect_seconds: float) -> None:
        super().__init__()
        self._api_key = api_key.encode()
        self._tls = httpx2.create_ssl_context()
        # The gate's time-out bounds the rest, however slowly a reply drips.
        self._timeout = httpx2.Timeout(None, connect=connect_seconds)

    async def request_async(
        self, method: str, url: str, headers: Mapping[str, str], post_data: Any = None
    ) -> tuple[bytes, int, Mapping[str, str]]:
        headers, body = {**headers, "Accept-Encoding": "identity"}, bytearray()
        try:
            # A connection of its own: a kept one that has died would leave the outcome unknown.
            async with (
                httpx2.AsyncClient(verify=self._tls, timeout=self._timeout) as client,
                client.stream(method.upper(), url, headers=headers, content=post_data) as response,
            ):
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > _MOST_BYTES:
                        raise UnexpectedReply
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            raise NotSent("no connection to Stripe could be made") from None
        # The SDK logs what it is given.
        return bytes(body).replace(self._api_key, b"[key]"), response.status_code, response.headers
