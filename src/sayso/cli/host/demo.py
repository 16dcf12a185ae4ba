"""sayso demo"""

import logging
import os
import signal
import sys
import threading
import webbrowser
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Annotated

from sayso.cli.options import NoBrowser, flag, option
from sayso.cli.screen import Screen, text
from sayso.values.errors import SaysoError

_COLOURS = {"succeeded": "green", "refused": "red", "failed": "red"}


def demo(
    folder: Annotated[
        Path, option("FOLDER", "Where the project and its data are kept.", "--dir")
    ] = Path("sayso-demo"),
    port: Annotated[
        int, option("N", "The gate's port; 0 picks a free one.", min=0, max=65_535)
    ] = 8700,
    no_browser: NoBrowser = False,
    idle: Annotated[bool, flag("--idle", "Leave out the scripted agent.")] = False,
) -> None:
    """Run a gate in front of a sample shop, and watch an agent use it."""
    from sayso.demo import running, story
    from sayso.lab.web import Lab
    from sayso.server import listening

    say = partial(_say, Screen(sys.stdout))
    # The story says what the engine's warnings would.
    logging.getLogger("sayso").setLevel(logging.WARNING if idle else logging.ERROR)
    interrupt_on_signals()
    with (
        suppress(KeyboardInterrupt),
        Lab(has_inbox=True) as lab,
        running.running(folder, port, lab.routes()) as started,
    ):
        listening.tune_interpreter()
        say("heading", f"The gate is at {started.url}, and the sample shop at {started.shop_url}.")
        say("note", f"The project is in {folder}. Edit its tools or policy, and start again.")
        if started.gate._project.settings.environment == "development":
            say("note", "This is a development gate: new builds are accepted automatically.")

        @cache  # once
        def open_inbox() -> None:
            if not no_browser:
                browse(started.inbox_url)

        try:
            if not idle:
                story.tell(started, say, open_inbox)
        except SaysoError as error:
            say("note", f"The scripted agent cannot go on: {error}")
        open_inbox()
        say("heading", "The gate and the shop keep running. Ctrl-C stops them.")
        say("note", f"The inbox is at {started.inbox_url}.")
        if started.lab_url:
            say("note", f"The policy lab is at {started.lab_url}.")
        say("note", f"To act as someone in another terminal, source their .env file in {folder}.")
        while not threading.Event().wait(1):
            pass


def interrupt_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # a background job starts with SIGINT ignored
        signal.signal(number, signal.default_int_handler)


def browse(url: str) -> None:
    # Without a screen, Python would start a text browser in this very terminal.
    has_screen = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if has_screen or sys.platform in ("darwin", "win32"):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _say(screen: Screen, kind: str, line: str) -> None:
    """`kind` is one of those below, or the state of an operation."""
    match kind:
        case "heading":
            screen.heading(line)
        case "command":
            screen.command(text(" " * 3, line, style="bold cyan"))
        case "note":
            screen.hang("   ", text(line, style="dim"))
        case "call":
            screen.hang(text("   ", text("agent  ", style="cyan")), text(line))
        case _:
            screen.hang(
                text(f"   {kind}  ", style=f"bold {_COLOURS.get(kind, 'yellow')}"), text(line)
            )
