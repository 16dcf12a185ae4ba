"""The shape of sayso.toml."""

from typing import Annotated, Literal

from pydantic import Field

from sayso.connectors.http.settings import Service
from sayso.notify.settings import NotifySettings
from sayso.policy.settings import Name, PolicySettings, Section
from sayso.server.auth.settings import SignInSettings


class FromEnvironment(Section):
    env: str


class ServerSettings(Section):
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = 8700
    public_url: Annotated[str, Field(pattern=r"^https?://[^/?#@\s]+(/[^?#\s]*)?$")] | None = None


class Settings(PolicySettings):
    environment: Literal["development", "production"] = "production"
    release: Annotated[str, Field(min_length=1, max_length=100)] = "1"
    database: Annotated[str, Field(min_length=1)] | FromEnvironment = "sayso.db"
    toolsets: list[str] = Field(default_factory=list)
    server: ServerSettings = ServerSettings()
    http: dict[Name, Service] = Field(default_factory=dict)
    sign_in: SignInSettings = SignInSettings()
    notify: NotifySettings = NotifySettings()
