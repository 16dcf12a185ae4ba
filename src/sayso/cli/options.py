"""What several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import sayso
from sayso.values.errors import Unauthenticated

if TYPE_CHECKING:
    from sayso.client.blocking import Client

Json = Annotated[bool, Option("--json", help="Print one JSON value, also for an error.")]
OperationId = Annotated[str, Argument(metavar="ID", help="The operation's id.")]
Wait = Annotated[
    float | None,
    Option(metavar="SECONDS", help="Wait this long while it is pending, ready or running."),
]
Comment = Annotated[str | None, Option(metavar="TEXT", help="Why. The caller can read it.")]
Tenant = Annotated[str | None, Option(metavar="NAME", help="A tenant other than your own.")]
Limit = Annotated[int, Option(metavar="N", help="How many on a page, up to 200.")]
Cursor = Annotated[str | None, Option(metavar="TEXT", help="Go on where the last page ended.")]
Config = Annotated[Path, Option(metavar="FILE", help="The project's sayso.toml, or its folder.")]
Yes = Annotated[bool, Option("--yes", help="Print it and go ahead, without asking.")]

DEFAULT_CONFIG = Path("sayso.toml")


def connect() -> "Client":
    try:
        return sayso.Client()
    except Unauthenticated as error:
        raise Unauthenticated(error.message.replace("Pass one, or set", "Set")) from None
