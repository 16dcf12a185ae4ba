"""What the database shows, through a connection that cannot write."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from sayso.audit import sealing, seals_sql
from sayso.audit.keyring import NotSealing
from sayso.changes import rules
from sayso.controls import builds_sql, drills_sql, halts_sql, rulebooks, samples
from sayso.db import offline
from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.identity.tokens import is_replaced
from sayso.kernel.checks import concerns
from sayso.kernel.lifecycle import IN_DOUBT
from sayso.node import cluster, rules_sql, vitals_sql
from sayso.node.runtime import Engine
from sayso.outbox import outbox_sql
from sayso.project.doctor.diagnoses import Diagnosis, ok, or_ok, problem, warning
from sayso.project.loading import Project
from sayso.values.errors import ConfigError
from sayso.values.reasons import ADMIN, INITIATOR
from sayso.values.text.sentences import some

_LATE_SECONDS = 60
_SOON_SECONDS = 7 * 86_400


def examine(project: Project) -> Iterator[Diagnosis]:
    engine, place = project.engine(), project.database  # its store stays closed
    if isinstance(place, Path) and not place.exists():
        fix = "Start the gate once, or correct `database`. Nothing in it was checked."
        yield warning("database", f"There is no database at {place} yet.", fix)
        return
    try:
        with offline.read_only(place) as tx:
            yield ok("database", "It can be read, and has this release's format.")
            if isinstance(place, Path):
                yield ok("durability", f"SQLite {sqlite3.sqlite_version} syncs every commit.")
            else:
                yield from or_ok("durability", "PostgreSQL syncs every commit.", _postgres(tx))
            rulebooks.follow(tx, engine)
            if not engine.development and samples.is_demo_database(tx):
                yield problem("environment", samples.DATABASE, samples.NEW_DATABASE)
            yield _rules(tx, engine)
            sound = "No tool is off." if engine.development else "No tool is off or undrilled."
            yield from or_ok("builds", sound, _builds(tx, engine))
            yield from or_ok("roles", "Each role that decides has a person.", _roles(tx, engine))
            yield from or_ok("tokens", "All expire, and none this week.", _tokens(tx))
            yield from or_ok(
                "audit", "This node can seal it, and nothing is late.", _audit(tx, engine)
            )
            yield from or_ok("work", "Nothing is halted, late or in doubt.", _work(tx))
    except ConfigError as error:
        yield problem(
            "database", str(error), "See to that, or correct `database`, and run this again."
        )


def _postgres(tx: Tx) -> Iterator[Diagnosis]:
    for name in ("fsync", "full_page_writes"):
        if tx.rows("SELECT current_setting(?)", name)[0][0] == "off":
            message = f"PostgreSQL has {name} off. After a power cut, a write could be repeated."
            yield problem("durability", message, f"Set {name} = on.")
    if tx.rows("SELECT pg_is_in_recovery()")[0][0]:
        yield problem("durability", "This is a standby.", "Set `database` to the primary.")


def _rules(tx: Tx, engine: Engine) -> Diagnosis:
    current = rules_sql.in_force(tx)
    if current is None:
        return ok("rules", "No gate has started on this database yet.")
    if engine.held_to:
        waiting = rules.waiting(tx, engine)
        fix = (
            "Reload the gate with them, which asks an administrator. Or put the accepted ones back."
        )
        if waiting:
            fix = f"An administrator decides in the inbox, or begins with: sayso show {waiting.id}"
        return warning("rules", "The rules in these files are not the accepted ones.", fix)
    if cluster.difference(engine, current) is None:
        return ok("rules", "These files are what is in force.")
    if current.rules.code == engine.rules.code:
        fix = "Send the gate SIGHUP. If this copy is the old one, update it."
        return warning("rules", "The policy in these files is not the one in force.", fix)
    message = "The builds, release, environment or version of Sayso here are not those in force."
    return warning("rules", message, "Restart the gate. If this copy is the old one, update it.")


def _builds(tx: Tx, engine: Engine) -> Iterator[Diagnosis]:
    for name, tool in engine.tools.items():
        accepted = builds_sql.acceptance(tx, name, tool.build, engine.release)
        if not accepted and drills_sql.is_breached(tx, name, tool.build):
            fix = f"Repair it, run `sayso drill {name}`, and have its owner accept the report."
            yield problem("builds", f"{name} is off: a drill found a breach in this build.", fix)
        elif engine.development:
            continue  # its gate accepts every other build when it starts
        elif not (accepted and accepted[0]):
            message = f"{name} is off: this build is not accepted."
            fix = f"Run `sayso release`, and have its owner, {tool.owner}, accept it."
            yield problem("builds", message, fix)
        elif (
            tool.is_write and drills_sql.standing(tx, name, tool.build, engine.release) != "drilled"
        ):
            fix = f"Run `sayso drill {name}` in a test environment, and accept its report."
            yield warning("builds", f"{name} was accepted without a drill.", fix)


def _roles(tx: Tx, engine: Engine) -> Iterator[Diagnosis]:
    people = [each for each in principals_sql.persons(tx, engine.home) if not each.disabled]
    needed = {ADMIN: "administers the gate"}
    for name, tool in engine.tools.items():
        needed.setdefault(tool.owner, f"owns {name}")
        if tool.is_write:
            sets = engine.policy.tools[name], engine.files.policy.tools[name]
            asked = {role for it in sets for role in it.reviewing_roles | it.escalation_roles}
            for role in sorted(asked - {INITIATOR}):
                needed.setdefault(role, f"reviews {name}")
    for role, duty in needed.items():
        if not any(role in each.roles | each.lapsed_roles for each in people):
            message = f"No person in {engine.home} has the role {role}, which {duty}."
            fix = "sayso bootstrap NAME" if role == ADMIN else f"sayso people add-role NAME {role}"
            yield warning("roles", message, fix)
    for name, policy in engine.policy.tools.items():
        if policy.verifier is None:
            continue
        verifier = principals_sql.principal(tx, engine.home, policy.verifier)
        if verifier is None or verifier.disabled:
            message = f"{policy.verifier}, who reads {name} back, is missing or disabled."
            yield warning("roles", message, "Add or enable that principal.")


def _tokens(tx: Tx) -> Iterator[Diagnosis]:
    rows = tx.rows(
        "SELECT t.id, t.principal, t.expires_at, t.label FROM tokens t"
        " JOIN principals p ON p.tenant = t.tenant AND p.name = t.principal"
        " WHERE t.run_id IS NULL AND t.purpose = 'access' AND t.revoked_at IS NULL"
        " AND p.disabled = 0 AND (t.expires_at IS NULL OR (t.expires_at > ? AND t.expires_at < ?))"
        " ORDER BY t.created_at",
        *(tx.now, tx.now + _SOON_SECONDS),
    )
    endless = [f"{id} ({holder})" for id, holder, end, _ in rows if end is None]
    ending = [
        f"{id} ({holder})" for id, holder, end, label in rows if end and not is_replaced(label)
    ]
    if endless:
        fix = "sayso tokens rotate ID --valid-for 90d"
        yield warning("tokens", f"These never expire: {some(endless)}.", fix)
    if ending:
        yield warning(
            "tokens", f"These expire within a week: {some(ending)}.", "sayso tokens rotate ID"
        )


def _audit(tx: Tx, engine: Engine) -> Iterator[Diagnosis]:
    try:
        yield from _keys(tx, engine)
    except NotSealing as error:
        yield problem("audit", error.message, "Until that is repaired, new entries are not sealed.")
    if (late := vitals_sql.unsealed(tx)).seconds > _LATE_SECONDS:
        message = f"Entries that are not sealed: {late.size}, for up to {late.seconds:.0f} s."
        yield warning("audit", message, "Run a gate that has the key.")


def _keys(tx: Tx, engine: Engine) -> Iterator[Diagnosis]:
    ring = engine.keyring
    held, known = ring.read(), sealing.public_keys(seals_sql.progress(tx))
    if known and known[-1] not in [key.public for key in held]:
        message = f"This node cannot sign: {ring} lacks the log's key, {known[-1].label}."
        yield problem(
            "audit", message, "Put the key back. If it is lost: sayso audit rotate --lost"
        )
    elif not (held or isinstance(ring.place, Path)):
        yield problem("audit", f"There is no key in {ring}.", "Set it to: openssl rand -base64 32")
    if damaged := sealing.damaged_trees(tx, known):
        message = f"The tree of {some(damaged)} is not as it was signed: the database was changed."
        yield problem("audit", message, "Keep a copy, and restore the database from a backup.")


def _work(tx: Tx) -> Iterator[Diagnosis]:
    if concerns.reconciliation(halts_sql.halts(tx)):
        message = "The gate was restored from a backup, so every write needs review."
        yield warning("work", message, "An owner ends that. See: sayso reconcile --help")
    if halts := [each for each in halts_sql.halts(tx) if each.kind == "halt"]:
        yield warning("work", f"Halts in force: {len(halts)}.", "See why: sayso halts")
    waiting = vitals_sql.open_operations(tx).items()
    if doubts := sum(each.size for (_, state), each in waiting if state in IN_DOUBT):
        fix = "Their owners find them in the inbox, under Attention."
        yield warning("work", f"Operations whose outcome is in doubt: {doubts}.", fix)
    if (seconds := vitals_sql.overdue_seconds(tx)) > _LATE_SECONDS:
        yield warning(
            "work", f"Work has been due for {seconds:.0f} s.", "Start a gate, or read its log."
        )
    for late in outbox_sql.backlog(tx, _LATE_SECONDS):
        why = f" ({late.error})" if late.error else ""
        message = f"Messages that {late.channel} has not taken: {late.messages}{why}."
        yield warning("work", message, "Repair the channel. They are tried again.")
