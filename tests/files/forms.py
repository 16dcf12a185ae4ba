"""The ordinary ways in which one text is saved."""


def _crlf(text):
    return text.replace("\n", "\r\n")


FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "two-boms": lambda text: f"\ufeff{text}".encode("utf-8-sig"),
    "crlf": lambda text: _crlf(text).encode(),
    "crlf-twice": lambda text: _crlf(_crlf(text)).encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "powershell": lambda text: f"\ufeff{_crlf(text)}".encode("utf-16-le"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "trailing-spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "no-last-newline": lambda text: text.rstrip("\n").encode(),
}
