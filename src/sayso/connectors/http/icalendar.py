"""Internal. The content lines that iCalendar and vCard share (RFC 5545, section 3.1)."""

import re
from typing import Any

from sayso.values.documents import MAX_DEPTH

MEDIA_TYPES = ("text/calendar", "text/vcard")

_NAME_AND_PARAMETERS = re.compile(r'([A-Za-z0-9.-]+)(?:;(?:"[^"]*+"|[^":])*+)?:')
_LONGEST_LINE_BYTES = 75


def lines(text: str) -> list[str]:
    return [line for line in re.split(r"\r?\n", re.sub(r"\r?\n[ \t]", "", text)) if line]


def split(line: str) -> tuple[str, int]:
    """A line's name, and where its value begins."""
    if not (match := _NAME_AND_PARAMETERS.match(line)):
        raise ValueError("each line must look like NAME:value")
    return match[1].upper(), match.end()


def escape(value: str) -> str:
    return re.sub(r"[\\;,]", r"\\\g<0>", value).replace("\n", r"\n")


def fold(text: str) -> str:
    folded = []
    for line in text.split("\n"):
        room = _LONGEST_LINE_BYTES
        for character in line:
            size = len(character.encode())
            if size > room:
                folded.append("\r\n ")
                room = _LONGEST_LINE_BYTES - 1
            folded.append(character)
            room -= size
        folded.append("\r\n")
    return "".join(folded)


def parse(text: str) -> dict[str, Any]:
    """The outermost component. Inner components are lists, as is a property that repeats."""
    top: dict[str, Any] = {}
    open_components = [("", top)]
    for line in lines(text):
        name, start = split(line)
        value, (inside, component) = line[start:], open_components[-1]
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
    return "\n" if match[1] in "nN" else match[1]
