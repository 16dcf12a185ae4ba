"""The [sign_in] section of sayso.toml."""

import os
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from sayso.policy.settings import Name, Seconds, Section, Text
from sayso.values.hosts import LOOPBACK


def private_url(url: str) -> str:
    """One on whose way nobody can read or change a request."""
    parts = urlsplit(url)
    is_local = parts.scheme == "http" and parts.hostname in LOOPBACK
    if not (is_local or (parts.scheme == "https" and parts.hostname)):
        raise ValueError("must be an https:// URL, or an http:// one on loopback")
    return url


class Secret(Section):
    env: Text

    def read(self) -> str:
        """When it is used, so that `sayso check` needs no secret."""
        return os.environ.get(self.env, "")


class OidcSettings(Section):
    issuer: Annotated[str, AfterValidator(private_url)]
    client_id: Text
    client_secret: Secret
    roles: Annotated[dict[Text, list[Name]], Field(min_length=1)]  # by group
    label: Text = "single sign-on"
    tenant: Name | None = None
    scopes: list[Text] = ["email", "profile"]  # noqa: RUF012 (pydantic copies it)
    name_claim: Text = "email"
    groups_claim: Text = "groups"
    max_age: Seconds = 24 * 3_600


class SignInSettings(Section):
    session: Seconds = 12 * 3_600
    oidc: OidcSettings | None = None
