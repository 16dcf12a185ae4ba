"""Say how to install a framework that is missing."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from urllib.parse import urlsplit
from urllib.request import url2pathname


@contextmanager
def needs(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        command = f"pip install {shlex.quote(_requirement(extra))}"
        lack = f"This part of Sayso needs the extra {extra} ({error})."
        message = f"{lack} Install it with: {command}"
        raise ImportError(message, name=error.name) from error


def _requirement(extra: str) -> str:
    """Where this copy was installed from. Sayso is on no index, so its bare name would not do."""
    with suppress(metadata.PackageNotFoundError, ValueError, KeyError):
        record = json.loads(metadata.distribution("sayso").read_text("direct_url.json") or "")
        if vcs := record.get("vcs_info"):
            return f"sayso[{extra}] @ {vcs['vcs']}+{record['url']}@{vcs['commit_id']}"
        if (origin := urlsplit(record["url"])).scheme == "file":
            return f"{url2pathname(origin.path)}[{extra}]"
    return f"/path/to/the/sayso/checkout[{extra}]"
