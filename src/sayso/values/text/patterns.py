r"""A JSON Schema's `pattern`, respelt for the Rust engines that check arguments.

Patterns are written for JavaScript, which takes much that those engines refuse: `[\w-.]`, `[^]`,
`\0`, `\_`, a lone `{`. An engine for JavaScript's own dialect would need no respelling, but none
can be stopped, and an agent's text could keep it busy for hours.
"""

import re

_SHORTHANDS = {  # in JavaScript, only ASCII has digits and letters
    r"\d": "0-9",
    r"\D": r"\x00-/:-\x{10FFFF}",
    r"\w": "0-9A-Za-z_",
    r"\W": r"\x00-/:-@\[-\^`\x7B-\x{10FFFF}",
}
_ANYTHING, _NOTHING = r"[\s\S]", r"[^\s\S]"
# An empty lookahead. The engine then counts a repeat, where it would otherwise copy what is
# repeated that many times, and run out of room.
_COUNT, _MOST_COPIES = "(?=)", 100

_ESCAPE = (
    r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\[pPxu]\{[^}]+\}|\\u[0-9a-fA-F]{4}"
    r"|\\x[0-9a-fA-F]{2}|\\c[A-Za-z]|\\0[0-7]{0,2}|\\k<\w+>|\\."
)
_PARTS = re.compile(rf"{_ESCAPE}|\[\^?(?:\\.|[^]\\])*\]|\{{[0-9]+(?:,[0-9]*)?\}}|.", re.DOTALL)
_MEMBERS = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_SET = re.compile(r"\\[dDwWsSpP]")


def portable(pattern: str) -> str:
    """The same meaning. It may hold a lookahead, so give it to `fancy-regex`."""
    parts: list[str] = []
    for part in _PARTS.findall(pattern):
        is_count = part[0] == "{" and len(part) > 1
        if is_count and parts and max(map(int, re.findall("[0-9]+", part))) > _MOST_COPIES:
            parts[-1] = f"{_COUNT})" if parts[-1] == ")" else f"(?:{parts[-1]}{_COUNT})"
        parts.append(part if is_count else _outside_a_class(part))
    # The validator leaves the rest to the engine only once it has met a lookahead.
    refers_back = any(re.match(r"\\[k1-9]", each) for each in parts)
    return _COUNT * refers_back + "".join(parts)


def _outside_a_class(part: str) -> str:
    if part[0] == "[" and len(part) > 1:
        return _class(part[1:-1])
    if part in ("{", "}", "]"):
        return f"\\{part}"
    if part == r"\Z":  # Python's end of the text
        return r"\z"
    if part[0] != "\\" or re.match(r"\\([bBAz1-9]|k<)", part):
        return part
    return f"[{_member(part)}]"


def _class(inside: str) -> str:
    if inside in ("", "^"):
        return _ANYTHING if inside else _NOTHING
    members = []
    for first, last in _MEMBERS.findall(inside.removeprefix("^")):
        # Beside a set such as \w, a dash is only a dash.
        dash = r"\-" if _SET.match(first) or _SET.match(last) else "-"
        members.append(_member(first) + (dash + _member(last) if last else ""))
    return f"[{'^' * inside.startswith('^')}{''.join(members)}]"


def _member(text: str) -> str:
    if _SET.match(text) or re.match(r"\\([fnrtv]|[xu]\{)", text):
        return _SHORTHANDS.get(text, text)
    character = _character(text)
    if 0xD800 <= ord(character) <= 0xDFFF:
        # Text here is whole characters. A range of halves means those that are written with two.
        return r"\x{10000}" if character in "\ud800\udc00" else r"\x{10FFFF}"
    if character in "\\[]^-&~":
        return f"\\{character}"
    return character if character.isprintable() else f"\\x{{{ord(character):X}}}"


def _character(text: str) -> str:
    if text[0] != "\\" or len(text) == 1:
        return text
    kind, rest = text[1], text[2:]
    if kind == "u" and len(rest) > 4:
        return bytes.fromhex(text.replace("\\u", "")).decode("utf-16-be")
    if kind in "ux" and rest:
        return chr(int(rest, 16))
    if kind == "c" and rest:
        return chr(ord(rest) % 32)
    if kind == "0":
        return chr(int(text[1:], 8))
    return "\b" if kind == "b" else kind
