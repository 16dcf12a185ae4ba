"""Text as people save it, and the slips that word processors and shells leave in it."""

import re
import unicodedata

import webencodings

_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"
_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'[^']*+'""")
_COMMA_IN_A_NUMBER = re.compile(r"[=:]\s*[0-9][0-9.]*+,[0-9]")
_LONGEST_LINE = 2_000  # that is searched for a slip


class NotText(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"{problem}. Save it as UTF-8 text.")
        self.line = line


def decode(data: bytes) -> str:
    """UTF-8, unless a byte-order mark says otherwise. Every kind of line ending becomes \\n."""
    try:
        text = _tidy(webencodings.decode(data, webencodings.UTF8, "strict")[0])
    except UnicodeDecodeError as error:
        before = _tidy(error.object[: error.start].decode(error.encoding))
        raise NotText(before.count("\n") + 1, "is not UTF-8") from None
    if "\0" in text:  # no database stores it, and UTF-16 without its mark is full of it
        raise NotText(text.count("\n", 0, text.index("\0")) + 1, "contains NUL")
    return text


def leniently(data: bytes) -> str:
    """For a key or a token, which is checked as a whole: bytes that are no text become U+FFFD."""
    return _tidy(webencodings.decode(data, webencodings.UTF8, "replace")[0])


def encode_like(data: bytes, addition: str) -> bytes:
    """What to append to a file that holds `data`, so that all of it has one encoding."""
    _, encoding = webencodings.decode(data, webencodings.UTF8)
    return bytes(webencodings.encode(addition, encoding))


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
