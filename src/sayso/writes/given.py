"""For a readback that compares only what a call gives: what it must show, and when it cannot tell.

Where the source looks the same whether or not it applied a write, its baseline is "alike" and the
basis of a match is "respelt". Such a write is settled as if it had no readback.
"""

from collections.abc import Sequence
from typing import Any

from sayso.kernel.evidence import Comparison, Effect, Expected
from sayso.kernel.model.operations import Baseline
from sayso.kernel.model.proposals import Content
from sayso.tools.declaration import Declaration
from sayso.tools.readbacks import MARKED
from sayso.values import spelling
from sayso.values.documents import Document


def expected(tool: Declaration, content: Content) -> Expected:
    assert tool.readback
    seen, _ = _split(tool, content)
    values = {name: seen[name] for name in tool.readback.confirms if name in seen}
    return Expected({**values, **tool.readback.shows}, content.currency, tool.readback.is_state)


def _split(tool: Declaration, content: Content) -> tuple[Document, bool]:
    """The given arguments that the source shows, and whether any had to be left out."""
    assert tool.readback
    pairs = tool.comparable(content).items()
    given = seen = {n: it for n, it in pairs if it is not None or n in tool.arguments.nullable}
    for steps in tool.readback.unseen:
        seen = _without(seen, steps)
    return seen, seen != given


def _without(value: Any, steps: Sequence[str]) -> Any:
    if isinstance(value, list):
        return type(value)(_without(each, steps) for each in value)
    if not (isinstance(value, dict) and steps[0] in value):
        return value
    rest = {name: each for name, each in value.items() if name != steps[0]}
    inner = steps[1:] and _without(value[steps[0]], steps[1:])
    is_emptied = not steps[1:] or (inner == {} and value[steps[0]] != {})
    return rest if is_emptied else rest | {steps[0]: inner}


def doubted(
    before: Baseline, shown: Sequence[Effect], tool: Declaration, content: Content
) -> Baseline:
    """A record that has the call's values already may still lack the password that it gives."""
    assert tool.readback
    if tool.readback.shape == "removes":
        # It may have been archived for another cause, so only a further mark shows this write.
        return {name: "alike" if name.startswith(MARKED) else it for name, it in before.items()}
    wanted = expected(tool, content).values
    is_open = _split(tool, content)[1] or not wanted
    is_open |= any(_is_reordered(dict(wanted), each.values) for each in shown)
    return {name: "alike" if it == "set" and is_open else it for name, it in before.items()}


def _is_reordered(wanted: Any, seen: Any) -> bool:
    """For values that count as the same: a source may sort a list, or have ignored a new order."""
    if isinstance(wanted, dict) and isinstance(seen, dict):
        return any(_is_reordered(each, seen.get(name)) for name, each in wanted.items())
    if type(wanted) is not list or not isinstance(seen, list):
        return False
    pairs = zip(wanted, seen, strict=False)
    return any(not spelling.same(*pair) or _is_reordered(*pair) for pair in pairs)


def cannot_tell(tool: Declaration, shown: Comparison) -> bool:
    return bool(tool.readback and tool.readback.only_given) and shown.basis == "respelt"
