"""Rewrite the generated parts of docs/lifecycle.md. Run it after changing a state or a reason."""

import re
from pathlib import Path

from sayso.kernel.lifecycle import MEANINGS, MOVES, UNSENT, State
from sayso.values.reasons import ADVICE

PAGE = Path(__file__).parents[1] / "docs" / "lifecycle.md"


def diagram() -> list[str]:
    # The unsent states move freely among themselves and share their exits, so they are one box.
    assert len({MOVES[state] | {state} for state in UNSENT}) == 1
    box = [f"        {state}" for state in State if state in UNSENT]
    arrows = dict.fromkeys(
        f"    {'unsent' if source in UNSENT else source} --> {to}"
        for source in State
        for to in State
        if to in MOVES[source] and not {source, to} <= UNSENT
    )
    title = '    subgraph unsent ["unsent: any of these can become another"]'
    return ["```mermaid", "flowchart LR", title, *box, "    end", *arrows, "```"]


def states() -> list[str]:
    rows = (f"| `{state}` | {MEANINGS[state]} |" for state in State)
    return ["| State | Meaning |", "|---|---|", *rows]


def reasons() -> list[str]:
    rows = (
        f"| `{code}` | {it.meaning} | {it.next_step.format(Who='*Responsible*')} |"
        + (" yes |" if it.retry else " |")
        for code, it in ADVICE.items()
    )
    return ["| Code | Meaning | Usual next step | Retry |", "|---|---|---|---|", *rows]


def updated(page: str) -> str:
    for part in (diagram, states, reasons):
        start, end = f"<!-- generated: {part.__name__} -->", "<!-- end -->"
        before, after = re.split(f"{start}.*?{end}", page, flags=re.DOTALL)
        page = before + "\n".join([start, "", *part(), "", end]) + after
    return page


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
