"""Slack's Web API, through slack_sdk."""

import re
from collections.abc import Callable
from html import escape
from http.client import HTTPException
from typing import Any

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.signature import SignatureVerifier

from sayso.connectors.retry_after import seconds_asked
from sayso.notify.letters import SEND_SECONDS, Bulletin, Letter, Refused, Undelivered
from sayso.notify.settings import SlackSettings
from sayso.notify.slack import blocks
from sayso.values.documents import Document
from sayso.values.errors import SettingError

_AS_TEXT: dict[str, Any] = {"parse": "none", "link_names": False}
# These are about one message or its address. A bad token is not: it is mended, and all then go.
_REFUSALS = (
    *("channel_not_found", "is_archived", "not_in_channel", "cannot_dm_bot", "user_not_found"),
    *("user_disabled", "restricted_action"),
    *("invalid_blocks", "msg_too_long", "msg_blocks_too_long"),
)


class Slack:
    extra_seconds = 0.0

    def __init__(self, settings: SlackSettings) -> None:
        token, secret = settings.token.read("slack", "token").strip(), settings.signing_secret
        if not re.fullmatch(r"[!-~]+", token):
            raise SettingError(("notify", "slack", "token"), "is not a Slack token.")
        self.workspaces = [settings.workspace, *settings.siblings]
        self.enterprise = settings.enterprise
        self.verifier = (
            SignatureVerifier(secret.read("slack", "signing_secret").strip()) if secret else None
        )
        # The outbox does the retrying.
        self._client = WebClient(token, settings.api_url, int(SEND_SECONDS), retry_handlers=[])

    def send(self, letter: Letter | Bulletin) -> None:
        _call(
            self._client.chat_postMessage,
            channel=letter.to.address,
            text=escape(letter.title, quote=False),
            blocks=blocks.of_bulletin(letter)
            if isinstance(letter, Bulletin)
            else blocks.of_letter(letter, self.verifier is not None),
            metadata={"event_type": "sayso_message", "event_payload": {"id": letter.message.id}},
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
        )

    def whisper(self, channel: str, user: str, text: str) -> None:
        """`text` is our own."""
        _call(self._client.chat_postEphemeral, channel=channel, user=user, text=text)

    def close(self, channel: str, timestamp: str, proposal: list[Document], text: str) -> None:
        """Put our own `text` in place of a message's buttons."""
        shown = [*proposal, blocks.note(text)]
        _call(self._client.chat_update, channel=channel, ts=timestamp, text=text, blocks=shown)


def _call(method: Callable[..., object], **arguments: Any) -> None:
    try:
        method(**arguments, **_AS_TEXT)
    except SlackApiError as error:
        reply = error.response
        headers = {name.lower(): value for name, value in getattr(reply, "headers", {}).items()}
        data = getattr(reply, "data", None)
        code = str(data.get("error")) if isinstance(data, dict) else ""
        cause = code if re.fullmatch(r"[a-z_]{1,60}", code) else "oddly"
        failure = Refused if code in _REFUSALS else Undelivered
        raise failure(f"Slack answered {cause}", seconds_asked(headers) or 0) from None
    except (OSError, HTTPException, SlackClientError) as error:
        raise Undelivered(f"Slack gave no answer ({type(error).__name__})") from None
