"""The configured channels, and who is reached through each. Only those in use are imported."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sayso.notify.letters import Channel
from sayso.notify.settings import NotifySettings, SlackSettings
from sayso.outbox.recipients import Recipient
from sayso.values.errors import SettingError

if TYPE_CHECKING:
    from starlette.routing import Route

    from sayso.notify.slack.actions import Run
    from sayso.notify.slack.channel import Slack


@dataclass(frozen=True)
class Channels:
    by_name: Mapping[str, Channel]
    recipients: Sequence[Recipient]
    public_url: str
    slack: "Slack | None"
    url_hashes: Mapping[str, str]  # of the webhooks, by channel

    def routes(self, run: "Run") -> "list[Route]":
        if not (self.slack and self.slack.verifier):
            return []
        from sayso.notify.slack import actions

        people = [to for to in self.recipients if to.channel == "slack" and to.is_person]
        return [actions.route(self.slack, people, run)]


def check(settings: NotifySettings, home: str, public_url: str | None) -> None:
    """All that can be checked without the secrets."""
    list(_people(settings, home))
    list(_slack_channels(settings.slack, home) if settings.slack else ())
    if settings.timing and public_url is None:
        raise SettingError(("notify",), "needs server.public_url, for the links in its messages.")


def configure(
    settings: NotifySettings, home: str, public_url: str | None, folder: Path
) -> Channels | None:
    """For settings that have passed `check`. It reads the secrets, and connects to nothing."""
    if settings.timing is None or public_url is None:
        return None
    recipients = list(_people(settings, home))
    by_name: dict[str, Channel] = {}
    slack, url_hashes = None, {}
    if settings.mail:
        from sayso.notify.mail import Mail

        by_name["mail"] = Mail(settings.mail, folder)
    if settings.slack:
        from sayso.notify.slack.channel import Slack

        by_name["slack"] = slack = Slack(settings.slack)
        recipients += _slack_channels(settings.slack, home)
    for name, hook in settings.webhooks.items():
        from sayso.notify.webhooks import Webhook

        channel, webhook = f"webhook {name}", Webhook(name, hook)
        by_name[channel], url_hashes[channel] = webhook, webhook.url_hash
        recipients.append(Recipient(channel, hook.tenant or home, name, "", False, hook.role))
    return Channels(by_name, recipients, public_url.rstrip("/"), slack, url_hashes)


def _people(settings: NotifySettings, home: str) -> Iterator[Recipient]:
    names: set[tuple[str, str]] = set()
    members: dict[tuple[str, str], str] = {}
    for key, person in settings.people.items():
        tenant, _, name = key.rpartition("/")
        tenant, place = tenant or home, ("notify", "people", key)
        if (tenant, name) in names:
            raise SettingError(place, "this person is listed twice.")
        names.add((tenant, name))
        if person.slack and (other := members.setdefault((tenant, person.slack), name)) != name:
            raise SettingError(
                (*place, "slack"), f"is {other}'s already. One account is one person."
            )
        for channel, address in (("mail", person.mail), ("slack", person.slack)):
            if address and not getattr(settings, channel):
                raise SettingError((*place, channel), f"needs a [notify.{channel}] section.")
            if address:
                yield Recipient(channel, tenant, name, address, is_person=True)


def _slack_channels(settings: SlackSettings, home: str) -> Iterator[Recipient]:
    seen = set()
    for number, room in enumerate(settings.channels):
        if room.id in seen:
            problem = "is listed twice. A channel serves one role of one tenant."
            raise SettingError(("notify", "slack", "channels", number, "id"), problem)
        seen.add(room.id)
        # In capitals, its id is no person's name.
        yield Recipient("slack", room.tenant or home, room.id, room.id, False, room.role)
