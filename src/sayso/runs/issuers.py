"""Check a signed grant token against its issuer's published keys.

Its claims are a grant's fields, with `exp` in place of `valid_for`. Unknown claims are ignored.
A key file is read for each token. Keys from a URL are kept for five minutes, and fetched sooner if
a signature fails. The token is a credential, so it is never stored or logged.
"""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError

from sayso.kernel.model.runs import Run
from sayso.node.runtime import Engine
from sayso.policy.granters import Issuer, fingerprint
from sayso.values import documents
from sayso.values.documents import key
from sayso.values.errors import Forbidden, InvalidInput, Unavailable
from sayso.values.text import saved
from sayso.wire import requests

_KEPT_SECONDS = 300
_RETRY_SECONDS = 10  # how often an unknown key may send the gate back to the issuer
_FETCH_SECONDS = 10
_CLOCK_SLACK_SECONDS = 60

Time = Annotated[float, Field(strict=False, allow_inf_nan=False)]


class Claims(requests.Bounds):
    model_config = ConfigDict(extra="ignore")

    aud: str | list[str]
    exp: Time
    nbf: Time = 0
    jti: requests.Short
    run: str | None = None
    sub: str | None = None


@dataclass(frozen=True, slots=True)
class Signed:
    issuer: Issuer
    claims: Claims

    @property
    def fingerprint(self) -> str:
        return key(self.issuer.issuer, self.claims.jti)

    def check_for(self, run: Run, now: float) -> None:
        claims = self.claims
        audiences = [claims.aud] if isinstance(claims.aud, str) else claims.aud
        if self.issuer.audience not in audiences:
            raise _refusal("is meant for another audience.", "wrong_audience")
        if not claims.nbf - _CLOCK_SLACK_SECONDS <= now < claims.exp:
            raise _refusal("has expired, or is not valid yet.", "token_expired")
        is_bound = claims.run == run.id if claims.run else claims.sub == run.initiator
        if not is_bound:
            raise _refusal("must name this run in `run`, or its initiator in `sub`.", "wrong_run")
        if run.tenant not in self.issuer.tenants:
            message = f"is from {self.issuer.name}, which may not grant anything in {run.tenant}."
            raise _refusal(message, "wrong_run")


def _refusal(message: str, code: str) -> Forbidden:
    return Forbidden(message, code=code, field="token")


async def verify(engine: Engine, token: str, now: float) -> Signed:
    from sayso.identity import jwts  # slow to import, and most gates have no issuer

    try:
        payload = jwts.unverified(token)
        named = payload["iss"]
    except Exception:
        message = f"is not a signed JWT, of {jwts.LONGEST} characters at most, with an `iss`."
        raise InvalidInput(message, code="malformed_token", field="token") from None
    issuer = next((each for each in engine.policy.issuers.values() if each.issuer == named), None)
    if issuer is None:
        raise _refusal("is from an issuer that this gate does not know.", "unknown_issuer")
    # The second time, the issuer may have a new key, even under an old name or none.
    for oldest_seconds in (_KEPT_SECONDS, _RETRY_SECONDS):
        keys = await _keys(engine, issuer, now, oldest_seconds)
        if keys and jwts.is_signed(token, keys):
            return Signed(issuer, _claims(payload))
    raise _refusal(f"is not signed with a key of {issuer.name}.", "bad_signature")


def _claims(payload: Any) -> Claims:
    try:
        return Claims.model_validate(payload)
    except ValidationError as error:
        problem = requests.invalid(error, "token")
        raise InvalidInput(problem.message, code="malformed_token", field=problem.field) from None


async def _keys(engine: Engine, issuer: Issuer, now: float, oldest_seconds: float) -> Any:
    from joserfc.jwk import KeySet

    fetched_at, keys = engine.key_sets.get(issuer.jwks, (0.0, None))
    if keys and abs(now - fetched_at) < oldest_seconds:
        return keys
    try:
        if isinstance(issuer.jwks, Path):
            text = saved.decode(await asyncio.to_thread(issuer.jwks.read_bytes))
            listed, accepted = json.loads(text)["keys"], issuer.accepted_keys
            counted = [it for it in listed if accepted is None or fingerprint(it) in accepted]
            return KeySet.import_key_set({"keys": counted}) if counted or not listed else None
        keys = KeySet.import_key_set(json.loads(await _fetch(issuer.jwks)))
    except Exception as error:
        message = f"The keys of {issuer.name} cannot be read ({type(error).__name__})."
        raise Unavailable(message, code="keys_unavailable") from None
    engine.key_sets[issuer.jwks] = now, keys
    return keys


async def _fetch(url: str) -> bytes:
    import httpx2

    body, plain = b"", {"Accept-Encoding": "identity"}
    async with (
        asyncio.timeout(_FETCH_SECONDS),
        httpx2.AsyncClient(trust_env=url.startswith("https")) as http,
        http.stream("GET", url, headers=plain) as reply,
    ):
        reply.raise_for_status()
        async for chunk in reply.aiter_raw():
            body += chunk
            if len(body) > documents.MAX_BYTES:
                raise ValueError("too large")
    return body
