"""One set of rules is in force on a database, and a node that has other rules decides nothing.

The rules are the policy, the tools' builds, the release, the environment and the stored format.
A node's rules come into force when it is reloaded, or when it starts as `join` describes. If all
nodes are down, the first to start therefore decides which of the accepted builds run.

A node with other rules answers calls, edits, approvals and redemptions with `stale_rules`, and
takes no waiting work. It still shows pages, takes rejections, halts and revocations, and finishes
the sends that it had begun. If only its policy differs, it keeps reading its own policy files,
and carries on once they match.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from sayso.audit import audit_sql
from sayso.changes import changes_sql
from sayso.controls import rulebooks, rulebooks_sql
from sayso.db import migrate
from sayso.db.base import WORK_IS_DUE, Store, Tx
from sayso.kernel.lifecycle import UNSENT
from sayso.kernel.timing import LEASE_SECONDS
from sayso.node import rules_sql
from sayso.node.rules_sql import InForce, Rules
from sayso.node.runtime import Engine
from sayso.values.errors import ConfigError, Unavailable
from sayso.writes import history
from sayso.writes.sql import schedule_sql

STALE = "stale_rules"

_ROLL_CALL_SECONDS = LEASE_SECONDS
_LISTEN_SECONDS = 0.1


def difference(engine: Engine, current: InForce | None) -> str | None:
    """How this node's rules differ from those in force, and what to do about it."""
    if current is None or current.rules == engine.rules:
        return None
    if current.rules.code == engine.rules.code:
        return "This node's policy is not the one in force. Give it the current policy files."
    return (
        "This node's tool builds, release, environment or version of Sayso are not those in force."
        " Restart it with the current project."
    )


def require_current(tx: Tx, engine: Engine) -> None:
    """Rules change in a write that runs alone, so this holds until the transaction ends."""
    if why := difference(engine, rules_sql.in_force(tx)):
        raise Unavailable(f"Nothing was done; another node can take it. {why}", code=STALE)


def is_current(tx: Tx, engine: Engine) -> bool:
    return difference(engine, rules_sql.in_force(tx)) is None


def require_running(engine: Engine) -> None:
    # A write that began now could be cut off, and so end as unknown for no good reason.
    if engine.waiters.closed:
        raise Unavailable("The gate is stopping. Repeat the request once it is back.")


async def why_not_ready(engine: Engine) -> str | None:
    """None if calls should be sent to this node. It writes nothing, and needs only a store."""
    try:
        require_running(engine)
        return difference(engine, await engine.store.read(rules_sql.in_force))
    except Unavailable as error:
        return error.message


def put_in_force(tx: Tx, engine: Engine) -> bool:
    """For a write that runs alone. Says whether they replaced other rules."""
    current = rules_sql.in_force(tx)
    if current and current.rules == engine.rules:
        return False
    rules_sql.put_in_force(tx, engine.rules, current.number + 1 if current else 1)
    history.catch_up(tx, tx, engine, tx.now)
    for state in sorted(UNSENT):
        schedule_sql.wake_all(tx, state)
    changes_sql.wake(tx)  # one that asks about other rules is withdrawn
    engine.announce_work(tx)
    return current is not None


def record_rules(tx: Tx, engine: Engine) -> None:
    detail = {"policy": engine.policy.digest, "release": engine.release}
    audit_sql.record(tx, engine.home, None, "policy_loaded", **detail)


def count_in(tx: Tx, engine: Engine) -> None:
    """If this node has the rules in force, count it among those that run them."""
    current = rules_sql.in_force(tx)
    if current and current.rules == engine.rules:
        rules_sql.answer(tx, current.number, joining=engine.joined != current.number)
        tx.after_commit.append(partial(setattr, engine, "joined", current.number))


async def join(engine: Engine) -> None:
    """At start-up. New rules come into force; replaced ones only if nobody runs their successor.

    That tells going back to an earlier version from an old node that was merely restarted.
    In production, files only ever come into force beside the accepted rules.
    """
    if asked := await engine.store.write(partial(_enter, engine, None), alone=True):
        await _listen_for_an_answer(engine.store)
        await engine.store.write(partial(_enter, engine, asked), alone=True)


def _enter(engine: Engine, asked: int | None, tx: Tx) -> int | None:
    """If it must first ask whether other rules' nodes are alive, it returns those rules' number.

    It is then called once more, with that number as `asked`.
    """
    rulebooks.adopt_if_first(tx, engine.files)
    is_released = rulebooks.take_up_release(tx, engine.files)
    rulebooks.follow(tx, engine)
    # A node with the release that people have just accepted gives way to nobody.
    current = None if is_released else rules_sql.in_force(tx)
    if current and current.nodes > 0 and _looks_old(tx, engine, current.rules):
        if asked is None:
            rules_sql.question(tx, current.number)
            engine.announce_work(tx)
            return current.number
        if current.number != asked or not current.questioned:
            return None  # one of them has answered, so their rules stay
    if put_in_force(tx, engine):
        record_rules(tx, engine)
    count_in(tx, engine)
    return None


def _looks_old(tx: Tx, engine: Engine, current: Rules) -> bool:
    """Whether this node should give way to those that run the rules in force."""
    if current == engine.rules or not rules_sql.were_in_force(tx, engine.rules):
        return False
    # The exception: those nodes have files that were accepted once and have since been replaced,
    # and this one has the accepted ones. Then they are the old nodes, and merely started first.
    is_replaced = current.is_unaccepted and rulebooks_sql.were_accepted(tx, current.files)
    return not (is_replaced and engine.held_to is None)


@asynccontextmanager
async def beside_the_gate(store: Store) -> AsyncIterator[None]:
    """Open a store for a command that is no gate, and so cannot take over from one.

    An older format is upgraded only if no gate answers. Otherwise that gate would go on sending
    writes from tables that it does not know, and could not be restarted.
    """
    store.upgrades = False
    try:
        await store.open(lambda operation_id: None)
        if await store.write(_upgrade_if_unused, alone=True):
            heard = await _listen_for_an_answer(store)
            await store.write(partial(_upgrade_if_unused, heard=heard), alone=True)
        yield
    finally:
        await store.close()


def _upgrade_if_unused(tx: Tx, heard: bool | None = None) -> bool:
    """Returns True if it has asked for a sign of life, and must be told whether one was `heard`."""
    found, newest = migrate.known_format(tx), migrate.newest()
    if found == newest:
        return False
    older = f"The database has format {found}, not {newest}"
    current = rules_sql.in_force(tx)
    if current and current.nodes > 0:
        if heard is None:
            rules_sql.question(tx, current.number)
            tx.broadcast(WORK_IS_DUE)
            return True
        if heard or not current.questioned:
            raise ConfigError(
                f"{older}, and a gate of an earlier Sayso is running on it. Nothing was changed."
                " Stop that gate, start this version's gate first, or use the earlier version."
            )
    migrate.migrate(tx)
    return False


async def _listen_for_an_answer(store: Store) -> bool:
    for _ in range(round(_ROLL_CALL_SECONDS / _LISTEN_SECONDS)):
        await asyncio.sleep(_LISTEN_SECONDS)
        current = await store.read(rules_sql.in_force)
        if not (current and current.questioned):
            return True
    return False
