"""All output. Every `str` is taken for untrusted text; only a `Text` built here has a style."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

from rich.console import Console
from rich.text import Text

from sayso.presentation import display

if TYPE_CHECKING:
    from sayso.presentation.wording import Span

Part = str | Text
_T = TypeVar("_T")

_SPELT = "reverse"
_LABEL_WIDTH = 7  # with it, a digest fits in 80 columns
_NARROWEST = 24
_MOST_LINES = 200


def text(*parts: Part, style: str = "") -> Text:
    joined = Text()
    for part in parts:
        joined.append_text(part if isinstance(part, Text) else _styled(display.reveal(part)))
    if style:
        joined.stylize_before(style)
    return joined


def value(it: Any, *, in_lines: bool = False) -> Text:
    """A JSON value, whole. Strings are quoted, so "7" and 7 differ and an edge can be seen."""
    if isinstance(it, str):
        return _styled(display.reveal(it, quoted=True), in_lines)
    if isinstance(it, list):
        return text("[", Text(", ").join(value(each, in_lines=in_lines) for each in it), "]")
    if isinstance(it, dict):
        pairs = (text(value(key), ": ", value(each, in_lines=in_lines)) for key, each in it.items())
        return text("{", Text(", ").join(pairs), "}")
    return Text(json.dumps(it))


def spans(worded: Iterable["Span"]) -> Text:
    return text(*(text(_styled(each.pieces), style="cyan" * each.is_value) for each in worded))


def block(it: Any) -> Text:
    """The same with its line breaks kept, unless they would scroll everything else away."""
    return value(it, in_lines=json.dumps(it).count("\\n") <= _MOST_LINES)


def pairs(values: dict[str, Any]) -> Text:
    return Text(" ").join(text(name, "=", value(each)) for name, each in values.items())


def when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _styled(pieces: Sequence[display.Piece], in_lines: bool = False) -> Text:
    styled = Text()
    for piece in pieces:
        styled.append(piece.text, _SPELT if piece.stands_for else None)
        if in_lines and piece.stands_for == "\n":
            styled.append("\n")
    return styled


def print_json(it: Any) -> None:
    """In ASCII, so that it is as safe on a terminal as the rest."""
    print(json.dumps(it, indent=2, default=lambda reply: reply.model_dump(mode="json")), flush=True)


def progress(items: Iterable[_T], total: int, label: str) -> Iterable[_T]:
    """With a bar on standard error, if that is a terminal."""
    from rich.progress import track

    console = Console(stderr=True)
    return track(
        items, label, total, console=console, transient=True, disable=not console.is_terminal
    )


class Screen:
    """Wraps lines for a terminal. In a pipe or a file they stay whole, for grep."""

    def __init__(self, *, stderr: bool = False) -> None:
        self._console = Console(stderr=stderr, soft_wrap=True)

    def say(self, *parts: Part, style: str = "") -> None:
        self.hang("", text(*parts, style=style))

    def command(self, line: str) -> None:
        """Never wrapped, so that it can be pasted."""
        self._console.print(text("  ", line))

    def heading(self, title: str) -> None:
        self.say()
        self.say(title, style="bold")

    def field(self, label: str, *parts: Part) -> None:
        self.hang(_padded(text(label, style="dim"), _LABEL_WIDTH), text(*parts))

    def item(self, *parts: Part, style: str = "") -> None:
        self.hang("  ", text(*parts, style=style))

    def values(self, values: dict[str, Any]) -> None:
        """Names and JSON values in full, each followed by what in it is not plain ASCII."""
        width = max((text(name).cell_len for name in values), default=0)
        for name, each in values.items():
            lead = text("  ", _padded(text(name, style="cyan"), width))
            self.hang(lead, block(each))
            if found := display.unusual(json.dumps(each, ensure_ascii=False)):
                self.hang(Text("    ! "), text("Not ASCII: ", "; ".join(found), style="yellow"))

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Part]]) -> None:
        """Only the last column wraps, so that ids and names can be copied."""
        lines = [[text(each, style="dim") for each in headers]]
        lines += [[text(cell) for cell in row] for row in rows]
        widths = [max(cell.cell_len for cell in column) for column in zip(*lines, strict=True)]
        for *cells, last in lines:
            self.hang(text(*map(_padded, cells, widths)), last)

    def hang(self, lead: Part, body: Text) -> None:
        """Further lines of `body` are indented, so that it cannot pose as a line of ours."""
        console, lead = self._console, text(lead)
        lines = list(body.split(allow_blank=True))
        if console.is_terminal:
            width = console.width - lead.cell_len
            if width < min(_NARROWEST, body.cell_len) and lead.plain.strip():
                console.print(lead)
                lead, width = Text(" " * 4), console.width - 4
            lines = list(body.wrap(console, max(width, 2), overflow="fold"))
        if not body:
            lead.rstrip()
        console.print(lead + Text("\n" + " " * lead.cell_len).join(lines))


def _padded(cell: Text, width: int) -> Text:
    return cell + " " * (max(width - cell.cell_len, 0) + 2)
