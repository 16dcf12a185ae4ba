"""CSV in which no cell, whoever wrote it, is a formula."""

import csv
import io
import re
from collections.abc import Iterable

from sayso.kernel.model.principals import is_principal_name
from sayso.presentation import display

MARK = "\ufeff"  # without it, Excel does not read the file as UTF-8

# Excel holds 32,767 characters in a cell, and may start another cell with the rest.
_LONGEST = 32_000
# Where the list separator is a semicolon, a cell also starts after each of those.
_FORMULA = re.compile(r'(^|;)(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


class Name(str):
    """A person's or an agent's. It was checked when it was added, so it keeps its accents."""


def cell(value: object) -> str:
    """Tabs and line breaks are spelt out with the other hidden characters."""
    if isinstance(value, Name) and is_principal_name(value):
        return value
    text = "" if value is None else str(value)
    safe = _FORMULA.sub(r"\1'", display.visible(text[: _LONGEST + 1]))
    return safe if len(safe) <= _LONGEST else f"{safe[:_LONGEST]} (cut short)"


def lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(cell, row) for row in rows)
    return text.getvalue()
