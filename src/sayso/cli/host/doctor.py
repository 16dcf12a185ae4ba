"""sayso doctor"""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from rich.text import Text

from sayso.cli.exits import Code
from sayso.cli.screen import Screen, print_json, text
from sayso.project.doctor.run import examine

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def run(config: Path, strict: bool, as_json: bool) -> Code:
    with redirect_stdout(sys.stderr):  # the project's code may print
        findings = examine(config)
    problems, warnings = (
        sum(each.status == status for each in findings) for status in ("problem", "warning")
    )
    is_healthy = not (problems or (strict and warnings))
    if as_json:
        print_json({"healthy": is_healthy, "findings": [each._asdict() for each in findings]})
    else:
        screen, width = Screen(), max(len(each.check) for each in findings) + 2
        # The worst last, where the eye is when the command ends.
        for each in sorted(findings, key=lambda each: list(_STYLES).index(each.status)):
            lead = Text.assemble(
                (f"{each.status:9}", _STYLES[each.status]), each.check.ljust(width)
            )
            screen.hang(lead, text(each.message))
            if each.fix:
                screen.hang(Text(" " * lead.cell_len), text(text("Fix: ", style="dim"), each.fix))
        screen.say()
        screen.say(f"Problems: {problems}. Warnings: {warnings}.")
    return Code.OK if is_healthy else Code.UNSOUND
