"""Webhooks, signed as Standard Webhooks lays down."""

import base64
import json
import ssl
from contextlib import closing
from datetime import UTC, datetime

import httpx2
import standardwebhooks

from sayso.connectors.retry_after import seconds_asked
from sayso.notify.letters import SEND_SECONDS, Bulletin, Gone, Letter, Refused, Undelivered
from sayso.notify.settings import Secret, WebhookSettings, safe_url
from sayso.values.documents import key
from sayso.values.errors import SettingError

_MOST_CHARACTERS = 20_000
_FEWEST_SECRET_BYTES = 24
_TRY_LATER = (408, 425, 429)


class Webhook:
    extra_seconds = 0.0

    def __init__(self, name: str, settings: WebhookSettings) -> None:
        url, place = settings.url, ("webhooks", name)
        try:
            self._url = safe_url(
                url.read(*place, "url").strip() if isinstance(url, Secret) else url
            )
        except ValueError as error:
            raise SettingError(("notify", *place, "url"), f"{error}.") from None
        self.url_hash = key(self._url)  # the URL itself may be a secret
        # While a secret is rotated there are two, and a receiver needs either.
        secrets = [_decoded(text) for text in settings.secret.read(*place, "secret").split()]
        if min(map(len, secrets)) < _FEWEST_SECRET_BYTES:
            problem = f"must be whsec_ and at least {_FEWEST_SECRET_BYTES} random bytes in base64."
            raise SettingError(("notify", *place, "secret"), problem)
        self._signers = [standardwebhooks.Webhook(secret) for secret in secrets]
        self._tls = ssl.create_default_context()

    def send(self, letter: Letter | Bulletin) -> None:
        body, now = _body(letter), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": letter.message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(
                signer.sign(letter.message.id, now, body) for signer in self._signers
            ),
        }
        limits = {"timeout": httpx2.Timeout(SEND_SECONDS).as_dict()}
        request = httpx2.Request(
            "POST", self._url, headers=headers, content=body, extensions=limits
        )
        try:
            # A bare transport follows no redirect, reads no body, and keeps the URL out of logs.
            with (
                httpx2.HTTPTransport(verify=self._tls) as transport,
                closing(transport.handle_request(request)) as reply,
            ):
                status, wait = reply.status_code, seconds_asked(reply.headers) or 0
        except httpx2.HTTPError as error:
            raise Undelivered(f"the endpoint gave no answer ({type(error).__name__})") from None
        if status == 410:
            raise Gone("the endpoint answered 410, so nothing more is sent to that address")
        if not 200 <= status < 300:
            failure = Undelivered if status >= 500 or status in _TRY_LATER else Refused
            raise failure(f"the endpoint answered {status}", wait)


def _decoded(secret: str) -> bytes:
    text = secret.removeprefix("whsec_")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""


def _body(letter: Letter | Bulletin) -> str:
    message = letter.message
    kind, about = message.state, {}
    if isinstance(letter, Letter):
        kind, about = f"operation.{kind}", {"operation": letter.sheet.op.model_dump(mode="json")}
    elif letter.plan:
        plan = letter.plan.model_dump(mode="json", exclude={"steps", "undos"})
        kind, about = letter.news.event, {"plan": plan}
    event = {
        "type": kind,
        "timestamp": datetime.fromtimestamp(message.created_at, UTC).isoformat(),
        "data": {
            "stage": message.stage,
            "url": letter.link,
            "text": letter.text(_MOST_CHARACTERS),
            **about,
        },
    }
    return json.dumps(event)
