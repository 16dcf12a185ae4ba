"""How a record has changed, in words."""

import json
import re
from typing import Any

from sayso.kernel.model.proposals import Snapshot

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_LONGEST = 80


def fields(before: Snapshot, after: Snapshot) -> str:
    """Such as " (refunded)". It gives no values, because the caller may not see the record."""
    names = ", ".join(map(_spaced, _changed(before, after)))
    return f" ({names})" if names else ""


def values(before: Snapshot, after: Snapshot) -> str:
    """For staff, such as ": refunded went from 0.00 to 40.00"."""
    moves = [
        _move(_spaced(name), _shown(before.fields.get(name)), _shown(after.fields.get(name)))
        for name in _changed(before, after)
    ]
    return f": {'; '.join(moves)}" if moves else ""


def _changed(before: Snapshot, after: Snapshot) -> list[str]:
    return [name for name in after.changes_since(before) if name != "version"]


def _move(name: str, old: str, new: str) -> str:
    # All of a value or none: two that differ at the end would otherwise look the same.
    is_long = max(len(old), len(new)) > _LONGEST
    return f"{name} is different" if is_long else f"{name} went from {old} to {new}"


def _shown(it: Any) -> str:
    if it is None or isinstance(it, bool):
        return {None: "not set", True: "yes", False: "no"}[it]
    is_number = isinstance(it, str) and _NUMBER.fullmatch(it)
    return it if is_number else json.dumps(it, ensure_ascii=False)


def _spaced(name: str) -> str:
    return name.replace("_", " ")
