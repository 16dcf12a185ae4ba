"""What several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sayso.values.errors import InvalidInput


def argument(metavar: str, about: str, **settings: Any) -> Any:
    """`about` says what it is if it is left out, so no default is shown."""
    return Argument(metavar=metavar, help=about, show_default=False, **settings)


def option(metavar: str, about: str, *names: str, **settings: Any) -> Any:
    """An option with a value. It is named after its parameter, unless `names` say otherwise."""
    return Option(*names, metavar=metavar, help=about, **settings)


def choice(about: str) -> Any:
    """An option whose type lists its values."""
    return Option(help=about)


def flag(name: str, about: str) -> Any:
    return Option(name, help=about)


def _not_a_plan(name: str) -> str:
    if name.startswith("plan_"):
        raise InvalidInput(f"That is a plan. Name one of its steps, from: sayso show {name}")
    return name


Name = Annotated[str, argument("NAME", "Its name, as the gate lists it.")]
Who = Annotated[str, argument("NAME", "The name of a person, an agent or a service.")]
ToolName = Annotated[str, argument("TOOL", "Its name, from `sayso tools list`.")]
StepId = Annotated[str, argument("ID", "The operation's id.", callback=_not_a_plan)]
AnyId = Annotated[str, argument("ID", "The id of an operation or a plan.")]
Wait = Annotated[
    float | None, option("SECONDS", "Wait this long while it is pending, ready or running.")
]
Comment = Annotated[str | None, option("TEXT", "Why. The caller can read it.")]
Tenant = Annotated[str | None, option("NAME", "A tenant other than your own.")]
Limit = Annotated[int, option("N", "How many on a page, up to 200.")]
Cursor = Annotated[str | None, option("TEXT", "Go on where the last page ended.")]
Config = Annotated[Path, option("FILE", "The project's sayso.toml, or its folder.")]
Yes = Annotated[bool, flag("--yes", "Print it and go ahead, without asking.")]
Strict = Annotated[bool, flag("--strict", "Fail on a warning too.")]
NoBrowser = Annotated[bool, flag("--no-browser", "Open no browser.")]

DEFAULT_CONFIG = Path("sayso.toml")
