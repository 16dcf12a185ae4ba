"""What the gate must know of one kind of change."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sayso.db.base import Tx
from sayso.kernel.administration.authority import Deciders
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Principal

if TYPE_CHECKING:
    from sayso.node.runtime import Engine


@dataclass(frozen=True)
class ChangeKind:
    name: str  # begins with "sayso."
    says: str  # a sentence, with places for its arguments
    # Who must approve it now. None if there is nobody to ask.
    deciders: Callable[[Tx, Engine, Operation], Deciders | None]
    # Why it can no longer be made as it was shown, if that is so.
    obstacle: Callable[[Tx, Engine, Operation], str | None]
    # Makes it, and records the difference in the audit log. It is given the approvers.
    apply: Callable[[Tx, Engine, Operation, list[Principal]], None]
    request_seconds: int = 7 * 86_400
