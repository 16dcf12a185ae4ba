"""The concern about a write that rests on a token which has been revoked."""

import re
from dataclasses import replace

from sayso.kernel.operations import Concern, Operation

CODE = "token_revoked"

_ENDING = "has been revoked, and may have been in the wrong hands."
_SENTENCE = re.compile(rf"The token \w+, which [\w ]+, {re.escape(_ENDING)}")


def sentence(token_id: str, part: str) -> str:
    """`part` is what the token did, such as "proposed it"."""
    return f"The token {token_id}, which {part}, {_ENDING}"


def told(op: Operation) -> list[str]:
    """What its concern says about revoked tokens."""
    return _SENTENCE.findall(op.concern.message) if op.concern else []


def doubt(earlier: Concern | None, message: str, since: float) -> Concern:
    """As a concern, no rule or grant waives it, and no approval from before `since` counts."""
    if earlier is None:
        return Concern(CODE, message, since)
    since = max(since, earlier.raised_at)
    return replace(earlier, message=f"{message} {earlier.message}", raised_at=since)
