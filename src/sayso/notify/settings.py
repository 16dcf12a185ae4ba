"""The [notify] section of sayso.toml."""

import os
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from sayso.connectors.network.settings import OAuthSettings
from sayso.kernel.model.principals import name_of, principal_name
from sayso.node.runtime import Timing
from sayso.policy.settings import Name, Seconds, Section, Text
from sayso.values.errors import SettingError
from sayso.values.hosts import LOOPBACK
from sayso.values.reasons import CALLER, INITIATOR

_ATOM = r"[A-Za-z0-9_+'=&#$*~-]+"
_MAILBOX = rf"{_ATOM}(\.{_ATOM})*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*"


class Secret(Section):
    env: str

    def read(self, *setting: str | int) -> str:
        if not (value := os.environ.get(self.env, "")).strip():
            problem = f"the environment variable {self.env} is not set."
            raise SettingError(("notify", *setting), problem)
        return value


def _secret(value: Any) -> Secret:
    if not (isinstance(value, dict) and list(value) == ["env"] and isinstance(value["env"], str)):
        raise ValueError('must come from the environment, as { env = "NAME" }')
    return Secret(env=value["env"])


def safe_url(value: Any) -> str:
    try:
        parts = urlsplit(value) if re.fullmatch(r"[!-~]+", value) else None
        is_usable = parts and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except (TypeError, ValueError):
        parts = is_usable = None
    if parts and is_usable:
        is_local = parts.hostname in LOOPBACK
        if parts.scheme == "https" or (parts.scheme == "http" and is_local):
            return str(value)
    raise ValueError("must be an https:// URL without a login; http:// is for loopback only")


def _like(pattern: str, what: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {what}")
        return text

    return check


def _role(value: Any) -> str:
    if value in (CALLER, INITIATOR):
        raise ValueError(f"must be a role, and the {value} is one person")
    return name_of(value)


def _person(value: str) -> str:
    tenant, slash, name = value.rpartition("/")
    return f"{name_of(tenant) if slash else ''}{slash}{principal_name(name)}"


FromEnvironment = Annotated[Secret, PlainValidator(_secret)]
Role = Annotated[str, BeforeValidator(_role)]
Mailbox = Annotated[str, AfterValidator(_like(_MAILBOX, "one bare address, as in a@example.com"))]
UserId = Annotated[str, AfterValidator(_like("[UW][A-Z0-9]+", "a member ID, as in U012AB3CD"))]
TeamId = Annotated[str, AfterValidator(_like("T[A-Z0-9]+", "a workspace ID, as in T012AB3CD"))]
OrgId = Annotated[str, AfterValidator(_like("E[A-Z0-9]+", "an organisation ID, as in E012AB3CD"))]
RoomId = Annotated[str, AfterValidator(_like("[CG][A-Z0-9]+", "a channel ID, as in C012AB3CD"))]


class PersonSettings(Section):
    mail: Mailbox | None = None
    """Their mail address."""
    slack: UserId | None = None
    """Their Slack member ID."""


class MailSettings(Section):
    host: Text
    """The SMTP server."""
    sender: Mailbox
    """The bare address that mail comes from."""
    port: Annotated[int, Field(ge=1, le=65_535)] | None = None
    """Its port. By default, 465, 587 or 25. That follows `security`."""
    security: Literal["tls", "starttls", "plain"] = "tls"
    """Or `"starttls"`, or `"plain"` for a relay on the same host.

    With "starttls", the server must offer it.
    """
    user: Text | None = None
    """The login's name."""
    password: FromEnvironment | None = None
    """The login's password."""
    oauth: OAuthSettings | None = None
    """A token in place of `password`, for Microsoft 365 or Gmail."""
    ca_file: Text | None = None
    """A PEM file of the certificates to trust. By default, the system's."""


class WebhookSettings(Section):
    url: Annotated[
        str | Secret, PlainValidator(lambda v: _secret(v) if isinstance(v, dict) else safe_url(v))
    ]
    """An HTTPS address, or HTTP on loopback."""
    secret: FromEnvironment
    """The signing key: `whsec_` and at least 24 random bytes in base64.

    To rotate it, give two with a space between.
    """
    tenant: Name | None = None
    """Whose notifications it gets. By default, the home tenant."""
    role: Role | None = None
    """It gets only what goes to this role.

    Without one, it gets all that the tenant's administrators may see.
    """


class SlackChannelSettings(Section):
    id: RoomId
    """The channel's ID."""
    role: Role
    """It gets what goes to this role.

    It shows what that role may see, so keep its members to that role.
    """
    tenant: Name | None = None
    """Whose notifications it gets. By default, the home tenant."""


class SlackSettings(Section):
    workspace: TeamId
    """The workspace's ID."""
    enterprise: OrgId | None = None
    """The Enterprise Grid organisation's ID."""
    siblings: list[TeamId] = Field(default_factory=list)
    """That organisation's other workspaces."""
    token: FromEnvironment
    """The bot token."""
    signing_secret: FromEnvironment | None = None
    """Slack's signing secret; without it, messages have no buttons."""
    api_url: Annotated[str, PlainValidator(safe_url)] = "https://slack.com/api/"
    """The address of Slack's API."""
    channels: list[SlackChannelSettings] = Field(default_factory=list)
    """A shared channel."""


class NotifySettings(Section):
    grace: Seconds = 30
    """How long an unknown outcome or unreadable source may clear before anyone hears."""
    remind_after: Seconds = 4 * 3_600
    """When the one reminder goes. At the latest, it goes halfway to expiry."""
    escalate_before: Seconds = 2 * 3_600
    """How long before expiry the escalation goes.

    At the earliest, it goes in the last quarter of the wait.
    """
    escalate_to: Role | None = None
    """The role that the escalation tells, without giving it a say.

    By default, the tool's owner. If that role cannot be reached or may not see the operation, the
    tool's owner hears, and then `admin`.
    """
    people: dict[Annotated[str, AfterValidator(_person)], PersonSettings] = Field(
        default_factory=dict
    )
    """Where to reach one person, named `"TENANT/NAME"` outside the home tenant."""
    mail: MailSettings | None = None
    """Notifications by mail."""
    webhooks: dict[Name, WebhookSettings] = Field(default_factory=dict)
    """Notifications as signed HTTP requests."""
    slack: SlackSettings | None = None
    """Notifications in Slack."""

    @property
    def timing(self) -> Timing | None:
        if not (self.mail or self.webhooks or self.slack):
            return None
        return Timing(self.grace, self.remind_after, self.escalate_before, self.escalate_to)
