"""Text as people save it, and the slips that word processors and shells leave in it."""

import re
import unicodedata

_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"
_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'[^']*+'""")
_COMMA_IN_A_NUMBER = re.compile(r"[=:]\s*[0-9][0-9.]*+,[0-9]")
_LONGEST_LINE = 2_000  # that is searched for a slip


class NotText(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"{problem}. Save it as UTF-8 text.")
        self.line = line


def decode(data: bytes) -> str:
    """The same text, whichever byte-order mark and line endings it was saved with."""
    try:
        text = _tidy(data.decode(_encoding(data)))
    except UnicodeDecodeError as error:
        raise NotText(leniently(data[: error.start]).count("\n") + 1, "is not UTF-8") from None
    if "\0" in text:  # as UTF-16 without its mark does
        raise NotText(text.count("\n", 0, text.index("\0")) + 1, "contains NUL")
    return text


def leniently(data: bytes) -> str:
    """For a key or a token, which is checked as a whole: bytes that are no text become U+FFFD."""
    return _tidy(data.decode(_encoding(data), "replace"))


def _encoding(data: bytes) -> str:
    return "utf-16" if data[:2] in _UTF16_MARKS else "utf-8"


def _tidy(text: str) -> str:
    # A file that is converted twice has two marks, or two returns.
    return re.sub(r"\r\r?\n|\r", "\n", text.lstrip("\ufeff"))


def unseen(text: str) -> str:
    """A sentence to append to an error, on the first character that passes for a space or none."""
    for each in text[:_LONGEST_LINE]:
        kind = unicodedata.category(each)
        if each != " " and kind in ("Zs", "Zl", "Zp", "Cf"):
            fix = "Delete it" if kind == "Cf" else "Delete it, or type a plain space"
            return f" There is a {unicodedata.name(each).lower()} (U+{ord(each):04X}) here. {fix}."
    return ""


def look_alike(code: str) -> str:
    """The same, for source code, where a curly quote is a slip too."""
    if any(each in code for each in _CURLY_QUOTES):
        return ' There is a curly quote here. Type a straight one: ".'
    return unseen(code)


def slip(line: str) -> str:
    """The same, for a line of TOML or JSON that does not parse. It never quotes the line."""
    line = line[:_LONGEST_LINE]
    code = _STRING.sub('""', line).partition("#")[0]
    if hint := look_alike(code):
        return hint
    if _COMMA_IN_A_NUMBER.search(code):
        return " Write a number with a point and no commas, as in 1040.50."
    return ""


def line_at(text: str, number: int) -> str:
    return "".join(text.split("\n")[number - 1 : number])
