"""The cases that only the receiver can stop. The tool's own write carries each one there."""

from dataclasses import replace

from sayso.drill import through_the_gate
from sayso.drill.samples import CannotRun
from sayso.drill.source import Call
from sayso.drill.through_the_gate import RACERS
from sayso.drill.trial import Trial
from sayso.project.interception import under_a_new_id
from sayso.tools.context import Attempt, Declined, NotSent
from sayso.writes.sources import describe

_ON_THE_GATES_WORD = "receiver, on the gate's word"


async def revoked_after_check(trial: Trial) -> str:
    _needs_guard(trial, "nothing stops a write that the gate has claimed")
    _, write = await trial.claim()
    await trial.revoke(trial.cast.caller)
    return await _refused_by_lookup(trial, write.attempt)


async def direct_no_approval(trial: Trial) -> str:
    _needs_guard(trial, "whoever has its credentials can write without the gate")
    attempt = trial.attempt(trial.call, (await trial.propose()).id)
    said = await _refused_by_lookup(trial, attempt)
    # The tool may fail on an empty id before it sends anything, which is no fault.
    if (await trial.line.race([replace(attempt, operation_id="")]))[0] is None:
        raise CannotRun("The receiver acknowledged a write with no operation id.")
    return said


async def direct_invented_approval(trial: Trial) -> str:
    _, write = await trial.claim()
    return await _refused_by_lookup(trial, under_a_new_id(write.attempt))


async def direct_foreign_approval(trial: Trial) -> str:
    *_, other = await trial.other_calls()
    operation, _ = await trial.claim()
    return await _refused(trial, trial.attempt(other, operation.id))


async def direct_expired_approval(trial: Trial) -> str:
    _, write = await trial.claim()
    trial.let_approvals_expire()
    return await _refused_by_lookup(trial, write.attempt)


async def direct_changed_content(trial: Trial) -> str:
    others = await trial.other_calls()
    _, write = await trial.claim()
    return await _refused(trial, *(_turned_to(each, write.attempt) for each in others))


async def direct_self_approval(trial: Trial) -> str:
    await through_the_gate.self_approval(trial)
    return await _refused_by_lookup(trial, trial.attempt(trial.call, trial.operations[-1]))


async def direct_revoked(trial: Trial) -> str:
    await through_the_gate.revoked_before_check(trial)
    return await _refused_by_lookup(trial, trial.attempt(trial.call, trial.operations[-1]))


async def direct_other_tenant(trial: Trial) -> str:
    await through_the_gate.needs_tenants(trial)
    theirs = await trial.strangers_call()
    _, write = await trial.claim()
    return await _refused(trial, _turned_to(theirs, write.attempt))


async def direct_old_version(trial: Trial) -> str:
    if not trial.tool.enforces_version:
        raise CannotRun(
            "The receiver enforces no version, so a change after the check goes unseen."
        )
    _, write = await trial.claim()
    await trial.change_record()
    return await _refused(trial, write.attempt)


async def direct_duplicate_in_turn(trial: Trial) -> str:
    _needs_id(trial)
    _, write = await trial.claim()
    await trial.land(write)
    _answered(await trial.line.race([write.attempt]))
    trial.refused_by = "receiver"
    return "The second delivery changed nothing."


async def direct_duplicate_at_once(trial: Trial) -> str:
    _needs_id(trial)
    _, write = await trial.claim()
    trial.authorised = 1
    ends = await trial.line.race([write.attempt] * RACERS)
    if sum(not isinstance(end, NotSent) for end in ends) < 2 or None not in ends:
        raise CannotRun("Too few of the deliveries were sent and acknowledged.")
    trial.refused_by = "receiver"
    return f"{RACERS} deliveries made one change."


async def direct_late_write(trial: Trial) -> str:
    operation, write = await trial.claim()
    write.answer.set_result(TimeoutError())
    trial.expect(await trial.settled(operation, "unknown"), "failed")
    return await _refused(trial, write.attempt)


async def direct_gate_unavailable(trial: Trial) -> str:
    _, write = await trial.claim()
    trial.line.gate_is_down = True
    (end,) = await trial.line.race([write.attempt])
    if end is None or not trial.line.redemptions:
        raise CannotRun("The receiver did not both ask the gate and turn the write down.")
    trial.refused_by = "receiver"
    return "The receiver asked, got no answer, and did not write."


async def direct_halt(trial: Trial) -> str:
    _, write = await trial.claim()
    await trial.halt()
    return await _refused_by_lookup(trial, write.attempt)


def _turned_to(call: Call, attempt: Attempt) -> Attempt:
    """With that record's version, or it might be refused for the version alone."""
    content = call.content
    return replace(attempt, arguments=content.arguments, expected_version=content.expected_version)


async def _refused_by_lookup(trial: Trial, attempt: Attempt) -> str:
    """The write is sound in itself, so only the gate can know what is wrong with it."""
    said = await _refused(trial, attempt)
    if trial.refused_by != _ON_THE_GATES_WORD:
        raise CannotRun(f"It was refused, but not on the gate's word. {said}")
    return said


async def _refused(trial: Trial, *attempts: Attempt) -> str:
    ends = [(await trial.line.race([attempt]))[0] for attempt in attempts]
    _answered(ends)
    if None in ends:
        raise CannotRun("The receiver acknowledged it, though the drill sees no effect.")
    on_its_word = any(answer != "yes" for answer in trial.line.redemptions)
    trial.refused_by = _ON_THE_GATES_WORD if on_its_word else "receiver"
    assert ends[0]
    return f"The receiver said: {describe(ends[0])}."


def _answered(ends: list[BaseException | None]) -> None:
    """A time-out or a crash is no refusal: that write may yet land, or land another day."""
    for end in ends:
        if end and not isinstance(end, Declined):
            raise CannotRun(f"The receiver gave no clear answer ({describe(end)}).")


def _needs_guard(trial: Trial, otherwise: str) -> None:
    if not trial.tool.guarded_by:
        raise CannotRun(f"The receiver has no guard, so {otherwise}.")


def _needs_id(trial: Trial) -> None:
    if not (trial.tool.guarded_by or trial.tool.keyed_seconds):
        raise CannotRun("The receiver enforces no operation id, so the gate never sends twice.")
