"""An approver signs what is on screen: one operation, or the steps of a plan that they keep."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

from sayso.db.base import Tx, dump, load
from sayso.identity.sign_in import challenges
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity
from sayso.kernel.model.signatures import Leaf, ShownUndo, Signature, Statement
from sayso.node.runtime import Engine
from sayso.tools import undos
from sayso.tools.arguments import Arguments
from sayso.values import merkle, passkeys
from sayso.values.documents import Document, canonical, digest
from sayso.values.errors import Conflict, Forbidden, InvalidInput


class Subject(NamedTuple):
    id: str
    digest: str
    approved: Sequence[Operation]
    left_out: Sequence[Operation] = ()


def required(engine: Engine, page: str) -> Forbidden:
    """The refusal of an approval that has no signature. It can be signed on that inbox page."""
    instead = f"Open {engine.address}/inbox/{page} and approve it there."
    return Forbidden(
        "This approval must be signed with your passkey, so it was not counted. "
        + (instead if engine.address else challenges.unavailable(engine)),
        code="signature_required",
    )


def ask(tx: Tx, engine: Engine, identity: Identity, subject: Subject) -> Document:
    """Returns what the browser needs in order to have it signed."""
    challenges.address(engine)
    if not (keys := challenges.keys_of(tx, engine, identity.caller)):
        raise Forbidden(
            "You have no passkey that works yet. Add one on your account page, and have a second"
            " person confirm it.",
            code="no_passkey",
        )
    if not subject.approved:
        raise InvalidInput("You have left every step out. Reject the plan instead.")
    hashes = [_leaf(engine, op).hash for op in subject.approved]
    said = _statement(engine, identity, subject, hashes, secrets.token_urlsafe(24), tx.now)
    options = challenges.pose(
        tx, engine, "approve", identity.token_id, said.challenge, str(dump(said))
    )
    return options | {"allowCredentials": challenges.descriptors(keys)}


def take(
    tx: Tx, engine: Engine, identity: Identity, subject: Subject, text: str
) -> dict[str, Signature]:
    """Spend the challenge that this answers. Returns the signature of each operation, by its id."""
    answer, person = challenges.read(text), identity.caller
    said: Statement = load(challenges.spend(tx, "approve", identity.token_id, answer), Statement)
    key = challenges.answering_key(tx, engine, answer).key
    if (key.tenant, key.person) != (person.tenant, person.name):
        raise Forbidden("That passkey is somebody else's.", code="passkey_refused")
    leaves = [_leaf(engine, op) for op in subject.approved]
    hashes = [each.hash for each in leaves]
    if said != _statement(engine, identity, subject, hashes, said.nonce, said.issued_at):
        raise Conflict("It is not what you signed. Look at it again.", code="stale_digest")
    subtrees, signed = cache(partial(_subtree, hashes)), {}
    for index, leaf in enumerate(leaves):
        path = tuple(map(passkeys.encode, merkle.inclusion(subtrees, index, len(leaves))))
        signed[leaf.operation] = Signature(
            key.fingerprint, said, answer.assertion, leaf, index, path
        )
    return signed


def _subtree(hashes: list[bytes], height: int, number: int) -> bytes:
    return merkle.root_of(hashes[number << height : (number + 1) << height])


def _statement(
    engine: Engine,
    identity: Identity,
    subject: Subject,
    hashes: list[bytes],
    nonce: str,
    issued_at: float,
) -> Statement:
    return Statement(
        gate=challenges.address(engine),
        tenant=identity.caller.tenant,
        person=identity.caller.name,
        verdict="approve",
        subject=subject.id,
        digest=subject.digest,
        without=digest(canonical(sorted(op.id for op in subject.left_out))),
        root=passkeys.encode(merkle.root_of(hashes)),
        size=len(hashes),
        nonce=nonce,
        issued_at=issued_at,
    )


def _leaf(engine: Engine, op: Operation) -> Leaf:
    leaf = Leaf(op.id, op.tool, op.digest)
    try:
        return replace(leaf, undo=_shown_undo(engine, op))
    except InvalidInput:  # if the undo is ever needed, it then waits for a signature of its own
        return leaf


def _shown_undo(engine: Engine, op: Operation) -> ShownUndo | None:
    """With its arguments spelt as they will be in the undo's own proposal."""
    undo, content = op.step and op.step.undo, op.content
    if not (undo and content and {op.tool, undo.tool} <= engine.tools.keys()):
        return None
    tool, left_open = engine.tools[undo.tool], undos.known_only_afterwards(engine.tools[op.tool])
    known = {name: value for name, value in undo.arguments.items() if name not in left_open}
    arguments = _without(tool.arguments, tuple(left_open)).normalise(known)
    call = tool.bind(content._replace(tool=undo.tool, arguments=arguments), op.record)
    return ShownUndo.of(call, left_open)


_without = lru_cache(maxsize=64)(Arguments.without)  # every step of a plan asks
