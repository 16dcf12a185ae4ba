"""iCalendar and vCard, as the plain text of their properties.

`icalendar` reads and writes the lines. Its components are not used: they turn values into dates,
pass over an END that does not match, and drop lines such as a vCard's `TEL;HOME:1`.
"""

import re
from typing import Any

from icalendar.parser import Contentline, Contentlines, validate_token

from sayso.values.documents import MAX_DEPTH

MEDIA_TYPES = ("text/calendar", "text/vcard")


def lines(text: str) -> list[Contentline]:
    return [line for line in Contentlines.from_ical(text) if line]  # type: ignore[no-untyped-call]


def fold(text: str) -> str:
    return str(Contentlines(lines(text)).to_ical(), "utf-8")  # type: ignore[no-untyped-call]


def split(line: Contentline) -> tuple[str, str]:
    """A line's name, and its value as it is written."""
    if (colon := line.value_separator_index()) < 1:
        raise ValueError("each line must look like NAME:value")
    validate_token(name := line[:colon].partition(";")[0])
    return name.upper(), line[colon + 1 :]


def escape(value: str) -> str:
    # The library's own would turn the \N of C:\New into a line break.
    return re.sub(r"[\\;,]", r"\\\g<0>", value).replace("\n", r"\n")


def parse(text: str) -> dict[str, Any]:
    """The outermost component. Inner components are lists, as is a property that repeats."""
    top: dict[str, Any] = {}
    open_components = [("", top)]
    for name, value in map(split, lines(text)):
        inside, component = open_components[-1]
        if name == "BEGIN":
            siblings = component.setdefault(value.upper(), [])
            if not value or not isinstance(siblings, list) or len(open_components) > MAX_DEPTH:
                raise ValueError("a component is out of place")
            siblings.append({})
            open_components.append((value.upper(), siblings[-1]))
        elif not inside or (name == "END" and value.upper() != inside):
            raise ValueError("a line is outside its component")
        elif name == "END":
            open_components.pop()
        else:
            _add(component, name, re.sub(r"\\(.)", _unescaped, value))
    outermost = [component for siblings in top.values() for component in siblings]
    if len(open_components) != 1 or len(outermost) != 1:
        raise ValueError("it is not one whole component")
    return dict(outermost[0])


def _add(component: dict[str, Any], name: str, value: str) -> None:
    if name not in component:
        component[name] = value
    elif isinstance(component[name], list):
        component[name].append(value)
    else:
        component[name] = [component[name], value]


def _unescaped(match: re.Match[str]) -> str:
    """Also for escapes such as \\", which some programs write and the library leaves in."""
    return "\n" if match[1] in "nN" else match[1]
