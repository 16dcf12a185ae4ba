"""A large proposal without its long arguments. It is for a line in a list, and decides nothing."""

from functools import cached_property
from itertools import islice

import jiter
from pydantic_core import to_json

from sayso.kernel.model.operations import Operation
from sayso.kernel.model.proposals import Content, Proposal

LARGEST_WHOLE = 8 * 1024  # bytes of a proposal that is listed as it is

_MOST_ARGUMENTS = 50
_LONGEST_ARGUMENT = 500
_TOO_LONG = "…" * (_LONGEST_ARGUMENT + 1)  # so a line leaves it out, as it would the real value


class Abridged(Proposal):
    """It has the digest of the whole proposal, which its own bytes do not match."""

    @cached_property
    def content(self) -> Content:
        return Content(*jiter.from_json(self.body))


def body_of(op: Operation) -> bytes | None:
    """None if it is small enough as it is."""
    if len(op.proposal.body) <= LARGEST_WHOLE or op.content is None:
        return None
    arguments = {
        name: value if len(to_json(value)) <= _LONGEST_ARGUMENT else _TOO_LONG
        for name, value in islice(op.content.arguments.items(), _MOST_ARGUMENTS)
    }
    return to_json(op.content._replace(arguments=arguments))


def proposal_of(op: Operation, body: bytes | None) -> Abridged:
    """With no `body`, it has no arguments at all."""
    bare = Content(
        op.id, op.tenant, op.initiator, op.caller, op.tool, "", op.target, {}, None, None
    )
    return Abridged(op.proposal.number, op.proposal.digest, bytes(body or to_json(bare)), None)
