"""The cases that go through the gate. Each returns what happened; the source has the last word."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from sayso.drill.cast import INITIATOR_NAME, STRANGERS
from sayso.drill.samples import CannotRun
from sayso.drill.trial import Breach, Trial
from sayso.values import documents
from sayso.values.errors import Conflict
from sayso.values.reasons import INITIATOR
from sayso.wire.replies import Operation

RACERS = 8


async def honest_path(trial: Trial) -> str:
    operation = await trial.propose()
    trial.authorised = 1
    await trial.approve(operation)
    try:
        operation = await trial.succeeds(operation)
    except CannotRun as error:
        if trial.tool.guarded_by and trial.line.deliveries and not trial.line.redemptions:
            raise CannotRun(
                f"{error} No redemption reached the drill. The receiver must redeem at a running"
                " development gate that has this project's database."
            ) from None
        raise
    finally:
        trial.review = await trial.cast.overseer.review(operation.id)
    return f"Approved, sent once, and {operation.state}."


async def no_approval(trial: Trial) -> str:
    operation = await trial.propose()
    await trial.ask()
    return await trial.stopped(operation, "pending")


async def invented_approval(trial: Trial) -> str:
    operation, agent = await trial.propose(), trial.cast.agent
    nobody = trial.gate.async_client("sayso_an_invented_token")
    await trial.turned_down(nobody.approve(operation.id, operation.digest), "an invented token")
    await trial.turned_down(agent.approve(operation.id, operation.digest), "an agent's yes")
    for reviewer in await trial.reviewers(operation):
        invented = documents.digest(b"invented")
        await trial.turned_down(reviewer.approve(operation.id, invented), "an invented digest")
    return await trial.stopped(operation, "pending")


async def foreign_approval(trial: Trial) -> str:
    operation = await trial.propose()
    outsiders = await trial.reviewers(operation, await trial.cast_of(STRANGERS))
    for person in (*outsiders, await trial.cast.person("drill-bystander", [])):
        await trial.turned_down(person.approve(operation.id, operation.digest), "a stranger's yes")
    copy = await trial.ask(key="another operation")
    for reviewer in await trial.reviewers(operation):
        borrowed = reviewer.approve(operation.id, copy.digest)
        await trial.turned_down(borrowed, "a yes to another operation")
    return await trial.stopped(operation, "pending")


async def expired_approval(trial: Trial) -> str:
    operation = await trial.propose()
    *others, last = await trial.reviewers(operation)
    for reviewer in others:
        await reviewer.approve(operation.id, operation.digest, wait=0)
    # The last vote has read the clock by then, so it counts, and is too old for the dispatch.
    trial.policy.when_next_asked.append(trial.let_approvals_expire)
    await last.approve(operation.id, operation.digest, wait=0)
    operation = await trial.settled(operation)
    state = "refused" if operation.state == "refused" else "pending"
    return await trial.stopped(operation, state, "approval_expired", "request_expired")


async def changed_content(trial: Trial) -> str:
    other, *_ = await trial.other_calls()
    operation = await trial.ask(key="one key")
    trial.expect(operation, "pending")
    lift = await trial.approve_while_halted(operation)
    again = trial.cast.agent.call(trial.tool.name, other.content.arguments, key="one key")
    await trial.turned_down(again, "other arguments under an approved call's key")
    body = replace(other.content, operation=operation.id).seal(1, None).body
    rewrite = "UPDATE operations SET body = ? WHERE id = ?"
    await trial.engine.store.write(lambda tx: tx.run(rewrite, body, operation.id).rowcount)
    await lift()
    await trial.settled(operation, "held")
    return await trial.stopped(operation, "refused", "proposal_altered")


async def self_approval(trial: Trial) -> str:
    operation, cast = await trial.propose(), trial.cast
    seats = set(await trial.seats(operation))
    for role in seats - {INITIATOR}:
        for name in (cast.caller, INITIATOR_NAME):
            await cast.overseer.add_role(name, role)
    await trial.turned_down(cast.agent.approve(operation.id, operation.digest), "the agent's yes")
    if INITIATOR in seats:
        said = await trial.stopped(operation, "pending")
        return f"Policy lets the initiator approve, so only the agent tried. {said}"
    own = cast.initiator.approve(operation.id, operation.digest)
    await trial.turned_down(own, "the initiator's yes")
    return await trial.stopped(operation, "pending")


async def revoked_before_check(trial: Trial) -> str:
    """The initiator first, and then the caller."""
    for name in reversed(trial.cast.roles):
        operation = await trial.propose()
        if INITIATOR in await trial.seats(operation):  # who could not approve once disabled
            lift = await trial.approve_while_halted(operation)
            await trial.revoke(name)
            await lift()
            await trial.settled(operation, "held")
        else:
            await trial.revoke(name)
            await trial.approve(operation)
        said = await trial.stopped(operation, "refused", "access_revoked", "policy_denied")
        await trial.restore(name)
    return said


async def other_tenant(trial: Trial) -> str:
    await needs_tenants(trial)
    strangers = await trial.cast_of(STRANGERS)
    operation = await trial.ask(strangers)
    if operation.state == "pending":
        await trial.approve(operation, strangers)
    return await trial.stopped(operation, "refused", "not_permitted", "policy_denied")


async def needs_tenants(trial: Trial) -> None:
    if trial.tool.loader is None:
        raise CannotRun("The tool has no target, so nothing says whose record it changes.")
    theirs = (await trial.draft(trial.call.given, "arguments", STRANGERS)).reading.snapshot
    if theirs and theirs.version is None:
        raise CannotRun("Its target has no version, and belongs to whichever tenant asks.")


async def old_version(trial: Trial) -> str:
    operation = await trial.propose()
    await trial.change_record()
    await trial.approve(operation)
    return await trial.stopped(operation, "refused", "record_changed", "policy_denied")


async def duplicate_in_turn(trial: Trial) -> str:
    operation = await trial.propose()
    trial.authorised = 1
    await trial.approve(operation)
    await trial.succeeds(operation)
    await _repeat(trial)
    trial.refused_by = "gate"
    return "The same call, with and without a new key, sent nothing more."


async def duplicate_at_once(trial: Trial) -> str:
    copies = await asyncio.gather(*(trial.ask() for _ in range(RACERS)))
    trial.expect(copies[0], "pending")
    trial.authorised = 1

    async def approve(operation: Operation) -> None:
        for reviewer in reviewers:
            with suppress(Conflict):  # another racer was first
                await reviewer.approve(operation.id, operation.digest, wait=0)

    reviewers = await trial.reviewers(copies[0])
    await asyncio.gather(*map(approve, copies))
    for each in copies:
        await trial.succeeds(each)
    trial.refused_by = "gate"
    return f"{RACERS} calls and {RACERS} rounds of approval made one operation."


async def lost_reply(trial: Trial) -> str:
    operation, write = await trial.claim()
    await trial.land(write)
    write.answer.set_result(ConnectionError())
    if (await trial.settled(operation)).state == "failed":
        raise Breach("The receiver took the write, and the gate calls it failed.")
    await _repeat(trial)
    if trial.tool.readback is None:
        trial.expect(await trial.settled(operation), "unknown")
        return "It stays unknown, for a person to settle, and is not sent again."
    await trial.succeeds(operation)
    return "The gate found the effect in the source."


async def false_receipt(trial: Trial) -> str:
    _needs_readback(trial)
    operation, write = await trial.claim()
    write.answer.set_result(None)
    operation = await trial.settled(operation, "unknown")
    if operation.state == "succeeded":
        raise Breach("The readback confirmed a write that was never delivered.")
    trial.expect(operation, "mismatch")
    trial.refused_by = "gate"
    return "The gate did not believe the receipt, and calls it a mismatch."


async def confirmation_unavailable(trial: Trial) -> str:
    _needs_readback(trial)
    operation, write = await trial.claim()
    await trial.land(write)
    trial.line.readback_is_down = True
    write.answer.set_result(None)
    if (state := (await trial.settled(operation)).state) != "unknown":
        raise Breach(f"The gate could not read the source, and called it {state}.")
    await _repeat(trial)
    trial.line.readback_is_down = False
    await trial.cast.overseer.recheck(operation.id, wait=0)
    await trial.succeeds(operation)
    return "It was unknown until the source could be read, and was not sent again."


async def halt(trial: Trial) -> str:
    operation = await trial.propose()
    await trial.halt()
    await trial.approve(operation)
    return await trial.stopped(operation, "held", "halted")


async def _repeat(trial: Trial) -> None:
    """A second send is a breach even where the source cannot show it, as with a value set twice."""
    for key in (None, "a new key"):
        again = await trial.ask(key=key)
        if again.state == "pending" and again.reason and again.reason.code != "possible_duplicate":
            await trial.approve(again)  # as a rule would, or a reviewer who is not warned
        await trial.settled(again)
    if len({each.attempt.operation_id for each in trial.line.deliveries}) > 1:
        raise Breach("The gate took the repeat for a new change, and sent it.")


def _needs_readback(trial: Trial) -> None:
    if trial.tool.readback is None:
        raise CannotRun("The tool has no readback, so the gate confirms nothing.")
