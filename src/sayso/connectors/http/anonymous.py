"""A service with `optional_credentials`, which is called without those that are not set."""

import os

from pydantic import BaseModel

from sayso.connectors.declarative.settings import Text
from sayso.connectors.http import settings


def unset(service: settings.Service) -> list[str]:
    """The environment variables that it does without."""
    parts = [*service.headers.values(), service.basic_auth, service.oauth]
    return [name for each in parts for name in _unset(each)] if service.optional_credentials else []


def usable(service: settings.Service) -> settings.Service:
    if not unset(service):
        return service
    headers = {name: each for name, each in service.headers.items() if not _unset(each)}
    lacking = dict.fromkeys(it for it in ("basic_auth", "oauth") if _unset(getattr(service, it)))
    return service.model_copy(update={"headers": headers, **lacking})


def _unset(setting: object) -> list[str]:
    if isinstance(setting, Text):
        return [setting.env] if setting.env and not os.environ.get(setting.env) else []
    inner = dict(setting).values() if isinstance(setting, BaseModel) else ()
    return [name for each in inner for name in _unset(each)]
