"""Text on a terminal. Every `str` is taken as untrusted; only a `Text` has a style."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from sayso.kernel.model.principals import is_principal_name
from sayso.presentation import display
from sayso.presentation.spans import Span, value

Part = str | Text

_SPELT = "reverse"
_LABEL_WIDTH = 7  # with it, a digest fits in 80 columns
_NARROWEST = 24
_MOST_LINES = 200
_DEEPEST_INDENT = 32
_DIFFERENCES = {"+": "green", "-": "red"}


def text(*parts: Part, style: str = "") -> Text:
    joined = Text()
    for part in parts:
        joined.append_text(part if isinstance(part, Text) else _styled(display.reveal(part)))
    if style:
        joined.stylize_before(style)
    return joined


def spans(worded: Iterable[Span], *, in_lines: bool = False) -> Text:
    return text(*(text(_styled(it.pieces, in_lines), style="cyan" * it.is_value) for it in worded))


def block(*worded: Span) -> Text:
    """The same with its line breaks kept, unless they would scroll everything else away."""
    breaks = sum(piece.stands_for == "\n" for each in worded for piece in each.pieces)
    return spans(worded, in_lines=breaks <= _MOST_LINES)


def named(name: str) -> Part:
    """A person's name keeps its accents, so that it can be copied into the next command."""
    return Text(name) if is_principal_name(name) else name


def quoted(it: Any) -> Text:
    """A JSON value, whole and on one line."""
    return spans([value(it)])


def _styled(pieces: Sequence[display.Piece], in_lines: bool = False) -> Text:
    styled = Text()
    for piece in pieces:
        styled.append(piece.text, _SPELT if piece.stands_for else None)
        if in_lines and piece.stands_for == "\n":
            styled.append("\n")
    return styled


@contextmanager
def progress(what: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Yields a function that advances it."""
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(file=sys.stderr)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        yield partial(bar.advance, bar.add_task(what, total=total))


class Screen:
    """Wraps lines for a terminal. In a pipe or a file they stay whole, for grep."""

    def __init__(self, file: TextIO, *, is_silent: bool = False) -> None:
        self._console = Console(file=file, soft_wrap=True, quiet=is_silent)

    def say(self, *parts: Part, style: str = "") -> None:
        self.hang("", text(*parts, style=style))

    def command(self, line: Part) -> None:
        """Never wrapped, so that it can be pasted."""
        self._console.print(text("  ", line))

    def heading(self, title: str) -> None:
        self.say()
        self.say(title, style="bold")

    def field(self, label: str, *parts: Part, width: int = _LABEL_WIDTH) -> None:
        self.hang(_padded(text(label, style="dim"), width), text(*parts))

    def item(self, *parts: Part, style: str = "") -> None:
        self.hang("  ", text(*parts, style=style))

    def section(self, title: str, items: Sequence[Part]) -> None:
        """Left out if it is empty."""
        if items:
            self.heading(title)
        for each in items:
            self.item(each)

    def values(self, rows: Sequence[tuple[str, Text, str | None]]) -> None:
        """Each a name, its value, and any warning about it."""
        width = max((text(name).cell_len for name, _, _ in rows), default=0)
        for name, shown, warning in rows:
            self.hang(text("  ", _padded(text(name), width)), shown)
            if warning:
                self.hang(Text("    ! "), text(warning, style="yellow"))

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Part]]) -> None:
        """Only the last column wraps, so that ids and names can be copied."""
        lines = [[text(each, style="dim") for each in headers]]
        lines += [[text(cell) for cell in row] for row in rows]
        widths = [max(cell.cell_len for cell in column) for column in zip(*lines, strict=True)]
        for *cells, last in lines:
            self.hang(text(*map(_padded, cells, widths)), last)

    def difference(self, line: str, *, is_our_indent: bool) -> None:
        """A line of a unified diff. Spaces that somebody else put at its start are spelt out."""
        mark, rest = line[0], line[1:]
        words = rest.lstrip(" ") if is_our_indent else rest
        indent = " " * min(len(rest) - len(words), _DEEPEST_INDENT)
        lead = text(Text("  "), mark, Text(" " + indent))
        self.hang(lead, text(words, style=_DIFFERENCES.get(mark, "")))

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
