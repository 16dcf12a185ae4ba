"""Talk to the OIDC provider. Nothing is cached here: sign-ins are rare, and keys change."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.integrations.httpx_client import AsyncOAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.jwk import KeySet

from sayso.identity import jwts
from sayso.identity.sign_in.accounts_sql import Trip
from sayso.identity.sign_in.federation import Vouched
from sayso.node.runtime import log
from sayso.server.auth.settings import OidcSettings, private_url
from sayso.values import documents
from sayso.values.errors import Unavailable

_WAIT_SECONDS = 20
_CLOCK_SLACK_SECONDS = 60
_LONGEST_SUBJECT = 255

_tls = cache(httpx2.create_ssl_context)  # loading certificates is slow


class _Unusable(Exception):
    """Its message is ours, and so is safe to log."""


class _Missing(_Unusable):
    pass


async def authorization_url(oidc: OidcSettings, callback: str, state: str, trip: Trip) -> str:
    async with _talking(oidc, callback) as (client, metadata):
        return client.create_authorization_url(
            metadata["authorization_endpoint"], state, trip.verifier, nonce=trip.nonce
        )[0]


async def redeem(oidc: OidcSettings, callback: str, code: str, trip: Trip) -> Vouched:
    async with _talking(oidc, callback) as (client, metadata):
        reply = await client.fetch_token(
            metadata["token_endpoint"],
            grant_type="authorization_code",
            code=code,
            code_verifier=trip.verifier,
        )
        keys = KeySet.import_key_set(await _get(client, metadata["jwks_uri"]))
        token = jwt.decode(reply["id_token"], keys, registry=jwts.REGISTRY)
        expected = {"nonce": trip.nonce, "client_id": oidc.client_id}
        claims = CodeIDToken(
            token.claims,
            token.header,
            {"iss": {"essential": True, "value": oidc.issuer}},
            expected | {"access_token": reply.get("access_token")},
        )
        claims.validate(leeway=_CLOCK_SLACK_SECONDS)
        return _vouched(oidc, claims)


async def published_keys(issuer: str) -> KeySet | None:
    """For access tokens."""
    try:
        return await fetch_keys(issuer)
    except Exception as error:
        log.error("The keys of mcp.oauth.issuer cannot be read: %s.", _cause(error))
        return None


async def fetch_keys(issuer: str) -> KeySet:
    """An issuer may describe itself as OIDC does, or as RFC 8414 does."""
    parts = urlsplit(issuer)
    path = f"/.well-known/oauth-authorization-server{parts.path.rstrip('/')}"
    tls, is_remote = await asyncio.to_thread(_tls), parts.scheme == "https"
    client = AsyncOAuth2Client(verify=tls, trust_env=is_remote)
    async with asyncio.timeout(_WAIT_SECONDS), client:
        try:
            metadata = await _described(client, issuer, _oidc_metadata(issuer), "jwks_uri")
        except _Missing:
            address = parts._replace(path=path).geturl()
            metadata = await _described(client, issuer, address, "jwks_uri")
        return KeySet.import_key_set(await _get(client, metadata["jwks_uri"]))


def _vouched(oidc: OidcSettings, claims: Mapping[str, Any]) -> Vouched:
    subject, name = claims["sub"], claims.get(oidc.name_claim)
    if not (isinstance(subject, str) and 0 < len(subject) <= _LONGEST_SUBJECT):
        raise _Unusable("the ID token has no usable `sub`")
    documents.check(subject)
    if oidc.name_claim == "email" and claims.get("email_verified") in (False, "false"):
        name = None
    if oidc.groups_claim not in claims:
        log.warning("An ID token has no claim %r, so it gives no roles.", oidc.groups_claim)
    groups = claims.get(oidc.groups_claim)
    groups = groups if isinstance(groups, list) else [groups]
    roles = frozenset(role for g, given in oidc.roles.items() if g in groups for role in given)
    name = name if isinstance(name, str) else ""
    return Vouched(oidc.issuer, subject, oidc.tenant, name, roles, oidc.max_age)


@asynccontextmanager
async def _talking(
    oidc: OidcSettings, callback: str
) -> AsyncIterator[tuple[AsyncOAuth2Client, Mapping[str, Any]]]:
    try:
        if not (secret := oidc.client_secret.read()):
            raise _Unusable(f"the environment variable {oidc.client_secret.env} is not set")
        client = AsyncOAuth2Client(
            oidc.client_id,
            secret,
            scope=" ".join(dict.fromkeys(["openid", *oidc.scopes])),
            redirect_uri=callback,
            code_challenge_method="S256",
            timeout=_WAIT_SECONDS,
            verify=await asyncio.to_thread(_tls),
            trust_env=oidc.issuer.startswith("https"),
        )
        async with asyncio.timeout(_WAIT_SECONDS), client:
            needed = ("authorization_endpoint", "token_endpoint", "jwks_uri")
            metadata = await _described(client, oidc.issuer, _oidc_metadata(oidc.issuer), *needed)
            if "client_secret_basic" not in metadata.get(
                "token_endpoint_auth_methods_supported", ["client_secret_basic"]
            ):
                client.token_endpoint_auth_method = "client_secret_post"
            yield client, metadata
    except Exception as error:  # the libraries raise all kinds, whose messages may quote a token
        log.error("Single sign-on failed: %s.", _cause(error))
        raise Unavailable(
            "Single sign-on did not work. Try again, or tell your administrator:"
            " the gate's log says why."
        ) from None


def _oidc_metadata(issuer: str) -> str:
    return f"{issuer.rstrip('/')}/.well-known/openid-configuration"


async def _described(
    client: AsyncOAuth2Client, issuer: str, url: str, *needed: str
) -> Mapping[str, Any]:
    metadata = await _get(client, url)
    if metadata["issuer"] != issuer:
        raise _Unusable(f"the provider calls itself {str(metadata['issuer'])[:200]!r}")
    for name in needed:
        try:
            private_url(metadata.get(name, ""))
        except ValueError as error:
            raise _Unusable(f"the provider's {name} {error}") from None
    return dict(metadata)


async def _get(client: AsyncOAuth2Client, url: str) -> Any:
    reply = await client.request("GET", url, withhold_token=True)
    if reply.status_code != 200:
        raise _Missing(f"{url[:200]!r} answered {reply.status_code}")
    return reply.json()


def _cause(error: Exception) -> str:
    if isinstance(error, _Unusable):
        return str(error)
    details = (getattr(error, name, None) for name in ("error", "claim"))
    codes = [each[:40] for each in details if isinstance(each, str) and each.isidentifier()]
    return " ".join([type(error).__name__, *codes])
