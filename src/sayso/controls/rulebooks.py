"""Hold a node to the accepted rules, whatever its own files say."""

import copy
from collections.abc import Mapping
from dataclasses import replace

from sayso.audit import audit_sql
from sayso.controls import rulebooks_sql
from sayso.db.base import Tx
from sayso.node.runtime import Engine, Files
from sayso.policy import both, granters, rulebook
from sayso.policy.rulebook import Rulebook

UNACCEPTED = (
    "The rules in the files are not the accepted ones. A call must pass both, until an"
    " administrator accepts the change in the inbox, or with `sayso pending` and `sayso approve`."
)


def holding(tx: Tx) -> Rulebook | None:
    """None where no rules are stored, or a person has accepted that this is for development."""
    accepted = rulebooks_sql.accepted(tx)
    return None if accepted is None or accepted.is_development else accepted


def follow(tx: Tx, engine: Engine, files: Files | None = None) -> None:
    """Give this node the policy that its files and the accepted rules make together."""
    files, accepted = files or engine.files, holding(tx)
    policy, book = files.policy, files.policy.book
    differs = accepted is not None and book is not None and accepted.digest != book.digest
    if accepted and differs:
        policy = both.both(accepted, policy, engine.tools)
    if accepted and book:
        policy = replace(policy, issuers=granters.pinned(policy.issuers, accepted.keys))
    if book:
        _give_owners(engine, {**book.owners, **(accepted.owners if accepted else {})})
    engine.files, engine.policy, engine.accepted = files, policy, accepted
    engine.home = accepted.home if accepted else files.home
    engine.development = files.development and accepted is None


def _give_owners(engine: Engine, owners: Mapping[str, str]) -> None:
    """An owner accepts builds and settles outcomes, so a file alone must not name a new one."""
    for name, tool in engine.tools.items():
        if (owner := owners.get(name, tool.owner)) != tool.owner:
            owned = copy.copy(tool)  # the project's own declaration says what its files say
            owned.owner, engine.traits[name] = owner, replace(engine.traits[name], owner=owner)
            engine.tools = {**engine.tools, name: owned}


def accept(tx: Tx, files: Files, operation_id: str, person: str | None) -> None:
    """Make these files the accepted rules, as that person decided in that request."""
    before, book = holding(tx), files.policy.book
    assert before
    assert book
    rulebooks_sql.accept(tx, book)
    detail = {
        "rules": book.digest,
        "before": before.digest,
        "difference": rulebook.difference(before, book),
        "policy": files.policy.digest,  # by which each later write names these rules
    }
    audit_sql.record(tx, before.home, person, "rules_accepted", operation_id, **detail)


def take_up_release(tx: Tx, files: Files) -> bool:
    """If people accepted exactly these files ahead of their deployment, they hold from now on."""
    ahead, book = rulebooks_sql.ahead(tx), files.policy.book
    if not (ahead and book and ahead.digest == book.digest):
        return False
    accept(tx, files, ahead.operation_id, ahead.accepted_by)
    return True


def adopt_if_first(tx: Tx, files: Files) -> None:
    """A database that has no rules yet takes those of the first gate in production, on record."""
    book = files.policy.book
    if book and not files.development and holding(tx) is None:
        rulebooks_sql.accept(tx, book)
        detail = {"rules": book.digest, "policy": files.policy.digest}
        audit_sql.record(tx, book.home, None, "rules_adopted", **detail)
