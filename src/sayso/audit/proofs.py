"""Evidence from the sealed log: keys, checkpoints, lines and receipts."""

import json
from functools import cache, partial

from sayso.audit import exports, notes, payloads_sql, receipts, sealing, seals_sql
from sayso.audit.keyring import NotSealing
from sayso.audit.notes import Checkpoint, Note, Unproven
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine
from sayso.queries import listings
from sayso.values import merkle
from sayso.values.documents import Document, digest
from sayso.values.errors import Conflict, Forbidden, NotFound
from sayso.values.reasons import ADMIN, INVESTIGATOR
from sayso.wire import proofs, requests
from sayso.writes.sql import operations_sql

_DAMAGED = '{"index":%d,"missing":true}'


async def keys(engine: Engine, identity: Identity, request: requests.Request) -> proofs.AuditKeys:
    return await public_keys(engine)


async def checkpoint(
    engine: Engine, identity: Identity, request: proofs.CheckpointRequest
) -> proofs.AuditCheckpoint:
    return await checkpoint_of(engine, _own_tenant(identity), request)


async def lines(
    engine: Engine, identity: Identity, request: proofs.LinesRequest
) -> proofs.AuditLines:
    return await lines_of(engine, _own_tenant(identity), request)


async def receipt(engine: Engine, identity: Identity, request: requests.One) -> proofs.Receipt:
    op = await engine.store.read(lambda tx: listings.visible(tx, engine, identity, request.id))
    if not visibility.oversees(engine, identity.caller, op):
        raise Forbidden("A receipt shows the record and the readback, so it is for staff.")
    return await receipt_of(engine, op.id)


def _own_tenant(identity: Identity) -> str:
    if not (identity.caller.acts_as(INVESTIGATOR) or identity.caller.is_admin):
        raise Forbidden(f"Only the roles {INVESTIGATOR} and {ADMIN} may export the audit log.")
    return identity.caller.tenant


async def public_keys(engine: Engine) -> proofs.AuditKeys:
    try:
        known, warning = (await sealing.signer(engine)).known, None
    except NotSealing as error:
        progress = await engine.store.read(seals_sql.progress)
        known, warning = sealing.public_keys(progress), error.message
        if not known:
            raise
    return proofs.AuditKeys(keys=[str(key) for key in known], warning=warning)


async def checkpoint_of(
    engine: Engine, tenant: str, request: proofs.CheckpointRequest
) -> proofs.AuditCheckpoint:
    def read(tx: Tx) -> proofs.AuditCheckpoint:
        note, head = _head(tx, tenant)
        since = min(request.since, head.size)
        proof = merkle.consistency(partial(seals_sql.subtree, tx, tenant), since, head.size)
        return proofs.AuditCheckpoint(checkpoint=note, consistency=[*map(notes.encode, proof)])

    if request.seal:
        await sealing.catch_up(engine, tenant)
    return await engine.store.read(read)


def _head(tx: Tx, tenant: str) -> tuple[str, Checkpoint]:
    if not (stored := seals_sql.heads(tx, [tenant]).get(tenant)):
        raise NotFound(f"The tenant {tenant} has no sealed audit entries.")
    try:
        return stored.signed_checkpoint, Checkpoint.parse(Note.parse(stored.signed_checkpoint).text)
    except Unproven:
        raise _tampered("The checkpoint") from None


async def lines_of(engine: Engine, tenant: str, request: proofs.LinesRequest) -> proofs.AuditLines:
    """As the entries are now. If one was changed, the export shows how, and does not verify."""
    numbers = range(request.start, request.start + request.limit)
    span = await engine.store.read(lambda tx: seals_sql.span(tx, tenant, numbers))
    found, damaged = [], []
    for number, sealed, row in span:
        found.append(exports.line(number, row) if row else _DAMAGED % number)
        if merkle.leaf(found[-1].encode()) != sealed:
            damaged.append(number)
    return proofs.AuditLines(lines=found, damaged=damaged)


async def receipt_of(engine: Engine, operation_id: str) -> proofs.Receipt:
    def read(tx: Tx) -> Document | None:
        op = operations_sql.get(tx, operation_id)
        if op.erased_at != erased_at:
            return None  # the entry that explains its missing payloads may not be sealed yet
        note, head = _head(tx, op.tenant)
        subtrees, entries = cache(partial(seals_sql.subtree, tx, op.tenant)), []
        named: set[str] = set()
        for number, _, row in seals_sql.of_operation(tx, op.id):
            if row is None or number >= head.size:
                raise _tampered(f"Entry {number}")
            line, proof = exports.line(number, row), merkle.inclusion(subtrees, number, head.size)
            leaf = merkle.leaf(line.encode())
            if not merkle.is_included(leaf, number, head.size, proof, head.root):
                raise _tampered(f"Entry {number}")
            entries.append({"line": line, "proof": [*map(notes.encode, proof)]})
            named |= receipts.named([json.loads(line)])
        if not entries:
            raise _tampered("This operation's part")
        stored = dict.fromkeys(payloads_sql.of_operation(tx, op))
        return {
            "format": receipts.FORMAT,
            "operation": op.id,
            "checkpoint": note,
            "entries": entries,
            "payloads": [each.decode() for each in stored if digest(each) in named],
        }

    unsigned = None
    while unsigned is None:
        found = await engine.find(operation_id)
        erased_at = found.erased_at
        await sealing.catch_up(engine, found.tenant)
        unsigned = await engine.store.read(read)
    by = await sealing.signer(engine)
    return proofs.Receipt(**unsigned, signature=by.key.sign(receipts.statement(unsigned)))


def _tampered(what: str) -> Conflict:
    message = f"{what} of the audit log was changed in the database after it was sealed."
    return Conflict(message, code="log_altered")
