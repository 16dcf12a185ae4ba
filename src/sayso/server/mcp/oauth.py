"""Check an OAuth access token: a JWT that the configured issuer signed for this gate."""

import asyncio
import time
from typing import Annotated, Any

from joserfc.jwk import KeySet
from pydantic import BaseModel, Field

from sayso.identity import jwts
from sayso.identity.delegation import Delegated
from sayso.runs.issuers import Time
from sayso.server.auth import provider
from sayso.server.mcp.settings import ANY_CLIENT, OAuthSettings
from sayso.values.errors import Forbidden, Unauthenticated, Unavailable

_KEPT_SECONDS = 300
_RETRY_SECONDS = 10  # how often a bad token, or a provider that is down, costs a request to it
_CLOCK_SLACK_SECONDS = 60

Id = Annotated[str, Field(min_length=1, max_length=255)]


class Claims(BaseModel):
    iss: str
    aud: str | list[str]
    exp: Time
    nbf: Time = 0
    sub: Id | None = None
    # RFC 9068 says `client_id` and `scope`. Providers also use these others.
    client_id: Id | None = None
    azp: Id | None = None
    cid: Id | None = None
    appid: Id | None = None
    scope: str | list[str] = ""
    scp: str | list[str] = ""
    cnf: Any = None

    @property
    def client(self) -> str | None:
        return self.client_id or self.azp or self.cid or self.appid

    @property
    def scopes(self) -> set[str]:
        given = self.scope or self.scp
        return set(given.split() if isinstance(given, str) else given)


class Verifier:
    def __init__(self, settings: OAuthSettings) -> None:
        self._settings = settings
        self._fetching: asyncio.Task[None] | None = None
        self._keys: KeySet | None = None
        self._fetched_at = self._asked_at = float("-inf")

    async def verify(self, token: str) -> Delegated:
        settings, claims = self._settings, self._read(token)
        if claims.iss != settings.issuer:
            raise Unauthenticated("This token is from another issuer.")
        await self._check_signature(token)
        if settings.audience not in ([claims.aud] if isinstance(claims.aud, str) else claims.aud):
            raise Unauthenticated(f"This token is not for {settings.audience}.")
        if time.time() < claims.nbf - _CLOCK_SLACK_SECONDS:
            raise Unauthenticated("This token is not valid yet.")
        if claims.cnf is not None:
            raise Unauthenticated("This token is bound to a key, which the gate cannot check.")
        if lacking := [each for each in settings.scopes if each not in claims.scopes]:
            raise Forbidden(f"This token lacks the scope {lacking[0]}.", code="insufficient_scope")
        return self._delegated(claims)

    def _read(self, token: str) -> Claims:
        # The libraries answer odd input with all kinds of exceptions, whose messages may quote it.
        try:
            return Claims.model_validate(jwts.unverified(token))
        except Exception:
            message = "This is neither a token of the gate's nor a JWT with `iss`, `aud` and `exp`."
            raise Unauthenticated(message) from None

    async def _check_signature(self, token: str) -> None:
        for oldest_seconds in (_KEPT_SECONDS, _RETRY_SECONDS):  # the issuer may have a new key
            if jwts.is_signed(token, await self._current_keys(oldest_seconds)):
                return
        raise Unauthenticated("This token is not signed with a key of the issuer's.")

    async def _current_keys(self, oldest_seconds: float) -> KeySet:
        now = time.monotonic()
        if now - self._fetched_at >= oldest_seconds:
            if now - self._asked_at >= _RETRY_SECONDS:
                self._asked_at, self._fetching = now, asyncio.create_task(self._fetch())
            if self._fetching and not self._fetching.done():
                await asyncio.shield(self._fetching)  # one request serves all who wait
        if self._keys is None or now - self._fetched_at >= _KEPT_SECONDS:
            raise Unavailable("The issuer's keys cannot be read.", code="keys_unavailable")
        return self._keys

    async def _fetch(self) -> None:
        if keys := await provider.published_keys(self._settings.issuer):
            self._keys, self._fetched_at = keys, time.monotonic()

    def _delegated(self, claims: Claims) -> Delegated:
        settings, client = self._settings, claims.client
        listed = settings.agents.get(client) if client and client != ANY_CLIENT else None
        agent = listed or settings.agents.get(ANY_CLIENT)
        if agent is None:
            message = f"mcp.oauth.agents names no agent for the client {client!r}."
            raise Forbidden(message, code="unknown_client")
        subject, acts_for = claims.sub, settings.subjects.get(claims.sub or "")
        if subject in (None, client):  # the client's own token: nobody signed in
            # Where anyone can register a client, one could be named like a person's subject.
            if not listed:
                message = (
                    f"The client {client!r} acts for nobody, so mcp.oauth.agents must list it."
                )
                raise Forbidden(message, code="unknown_client")
            acts_for = settings.subjects.get(client or "", agent)
        return Delegated(claims.iss, subject, claims.exp, agent, acts_for, settings.tenant)
