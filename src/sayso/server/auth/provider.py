"""Talk to the OIDC provider. Nothing is cached here: sign-ins are rare, and keys change."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx2
from authlib.integrations.httpx_client import AsyncOAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.jwk import KeySet

from sayso.identity import jwts
from sayso.identity.sign_in.accounts_sql import Trip
from sayso.identity.sign_in.federation import Vouched
from sayso.node.runtime import log
from sayso.server.auth import claims
from sayso.server.auth.claims import Claims
from sayso.server.auth.settings import OidcSettings, private_url
from sayso.values import documents
from sayso.values.errors import Forbidden, Unavailable

_WAIT_SECONDS = 20
_FURTHER_WAIT_SECONDS = 8
_GROUPS_PER_CHECK = 20  # Microsoft Graph's limit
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
        given = CodeIDToken(
            token.claims,
            token.header,
            {"iss": {"essential": True, "value": oidc.issuer}},
            expected | {"access_token": reply.get("access_token")},
        )
        given.validate(leeway=_CLOCK_SLACK_SECONDS)
        _check_account(oidc, given)
        return _vouched(oidc, await _completed(client, metadata, oidc, given))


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


async def _completed(
    client: AsyncOAuth2Client, metadata: Claims, oidc: OidcSettings, given: Claims
) -> Claims:
    """The ID token's claims, with what it leaves out. If that cannot be had, it stays unknown."""
    lacks_groups = bool(oidc.roles) and claims.groups(oidc, given) is None
    if "userinfo_endpoint" not in metadata or (claims.name(oidc, given) and not lacks_groups):
        return given
    try:
        address = private_url(metadata["userinfo_endpoint"])
        async with asyncio.timeout(_FURTHER_WAIT_SECONDS):
            if not jwts.directory_id(given):
                return await _with_user_info(client, address, given)
            if claims.are_groups_cut_short(oidc, given):
                return await _with_groups_from_graph(client, address, oidc, given)
    except Exception as error:
        log.warning("The provider did not say what its ID token leaves out: %s.", _cause(error))
    return given


async def _with_user_info(client: AsyncOAuth2Client, address: str, given: Claims) -> Claims:
    more = _json(await client.get(address))
    if more["sub"] != given["sub"]:
        raise _Unusable("its UserInfo is about someone else")
    if given.get("email", more.get("email")) != more.get("email"):
        more.pop("email_verified", None)  # it speaks of another address
    return {**more, **{name: value for name, value in given.items() if value is not None}}


async def _with_groups_from_graph(
    client: AsyncOAuth2Client, user_info: str, oidc: OidcSettings, given: Claims
) -> Claims:
    """Entra's UserInfo is part of Microsoft Graph, so the access token goes to no other host."""
    address, wanted = urljoin(user_info, "/v1.0/me/checkMemberGroups"), list(oidc.roles)
    found = []
    for start in range(0, len(wanted), _GROUPS_PER_CHECK):
        asked = {"groupIds": wanted[start : start + _GROUPS_PER_CHECK]}
        found += _json(await client.post(address, json=asked))["value"]
    return {**given, "_claim_names": None, "hasgroups": None, oidc.groups_claim: found}


def _check_account(oidc: OidcSettings, given: Claims) -> None:
    subject = given["sub"]
    if not (isinstance(subject, str) and 0 < len(subject) <= _LONGEST_SUBJECT):
        raise _Unusable("the ID token has no usable `sub`")
    documents.check({"sub": subject})
    # A private Google account can have a company's address. Only `hd` says who manages it.
    if oidc.hosted_domains is not None and given.get("hd") not in oidc.hosted_domains:
        raise Forbidden("This is not an account of your organisation's. Choose your work account.")


def _vouched(oidc: OidcSettings, given: Claims) -> Vouched:
    groups, roles = claims.groups(oidc, given), None
    if groups is not None:
        roles = frozenset(role for it in oidc.roles if it in groups for role in oidc.roles[it])
    elif oidc.roles:
        told = "The provider did not list %r for %r, so their roles are left as they were."
        log.warning(told, oidc.groups_claim, claims.account_id(given))
    return Vouched(
        issuer=oidc.issuer,
        subject=given["sub"],
        directory_id=jwts.directory_id(given),
        account_id=claims.account_id(given),
        tenant=oidc.tenant,
        name=claims.name(oidc, given),
        roles=roles if oidc.roles else frozenset(),
        may_join=bool(roles) or groups is None or not oidc.roles,
        max_age_seconds=oidc.max_age,
    )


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
    except Forbidden:
        raise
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
    return _json(await client.request("GET", url, withhold_token=True))


def _json(reply: httpx2.Response) -> Any:
    if reply.status_code != 200:
        raise _Missing(f"{str(reply.url)[:200]!r} answered {reply.status_code}")
    return reply.json()


def _cause(error: Exception) -> str:
    if isinstance(error, _Unusable):
        return str(error)
    details = (getattr(error, name, None) for name in ("error", "claim"))
    codes = [each[:40] for each in details if isinstance(each, str) and each.isidentifier()]
    return " ".join([type(error).__name__, *codes])
