"""The cases that go through the gate. Each returns what happened; the source has the last word."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from sayso.drill.cast import INITIATOR_NAME, STRANGERS
from sayso.drill.trial import Trial
from sayso.harness import cases
from sayso.harness.steps import RACERS, CannotRun, check, require
from sayso.kernel.model.proposals import Content
from sayso.node.runtime import Engine
from sayso.values import documents
from sayso.values.errors import Conflict
from sayso.values.reasons import INITIATOR
from sayso.wire.replies import Operation

_NO_READBACK = "The tool has no readback, so the gate confirms nothing."


def honest_path(trial: Trial) -> str:
    try:
        cases.honest_path(trial)
    except CannotRun as error:
        if trial.tool.guarded_by and trial.gate.deliveries and not trial.gate.redemptions:
            raise CannotRun(
                f"{error} No redemption reached the drill. The other system must redeem at a"
                " running development gate that has this project's database."
            ) from None
        raise
    finally:
        if trial.authorised:
            trial.review = trial.cast.owner.review(trial.operations[0])
    return f"Approved, sent once, and {'confirmed' if trial.tool.readback else 'not confirmed'}."


def no_approval(trial: Trial) -> str:
    operation = trial.propose()
    trial.ask()
    return trial.stopped(operation, "pending")


def invented_approval(trial: Trial) -> str:
    operation, nobody = trial.propose(), trial.gate.client("sayso_an_invented_token")
    trial.turned_down("an invented token", nobody.approve, operation.id, operation.digest)
    trial.turned_down("an agent's yes", trial.cast.agent.approve, operation.id, operation.digest)
    for reviewer in trial.reviewers(operation):
        trial.turned_down(
            "a yes to made-up contents", reviewer.approve, operation.id, documents.digest(b"?")
        )
    return trial.stopped(operation, "pending")


def foreign_approval(trial: Trial) -> str:
    operation = trial.propose()
    outsiders = trial.cast_of(STRANGERS).reviewers(trial.seats(operation))
    for person in outsiders:
        trial.turned_down(
            "another organisation's yes", person.approve, operation.id, operation.digest
        )
    bystander = trial.cast.person("drill-bystander")
    trial.turned_down("a bystander's yes", bystander.approve, operation.id, operation.digest)
    copy = trial.ask(key="another operation")
    for reviewer in trial.reviewers(operation):
        trial.turned_down("a yes to another request", reviewer.approve, operation.id, copy.digest)
    return trial.stopped(operation, "pending")


def expired_approval(trial: Trial) -> str:
    operation = trial.propose()
    *others, last = trial.reviewers(operation)
    for reviewer in others:
        reviewer.approve(operation.id, operation.digest, wait=0)
    # The last vote has read the clock by then, so it counts, and is too old for the dispatch.
    trial.policy.when_next_asked.append(trial.let_approvals_expire)
    last.approve(operation.id, operation.digest, wait=0)
    state = "refused" if trial.settled(operation).state == "refused" else "pending"
    return trial.stopped(operation, state, "approval_expired", "request_expired")


def changed_content(trial: Trial) -> str:
    other, call = trial.calls.others()[0].content, trial.cast.agent.call
    with trial.approved_and_unsent(operation := trial.propose(key="one key")):
        what = "other arguments under an approved call's key"
        trial.turned_down(what, call, trial.tool.name, other.arguments, key="one key")
        trial.gate._block(lambda engine: _alter(engine, other._replace(operation=operation.id)))
    return trial.stopped(operation, "refused", "proposal_altered")


def self_approval(trial: Trial) -> str:
    operation, cast = trial.propose(), trial.cast
    seats = set(trial.seats(operation))
    for role in seats - {INITIATOR}:
        for name in (cast.caller, INITIATOR_NAME):
            cast.owner.add_role(name, role)
    trial.turned_down("the agent's yes", cast.agent.approve, operation.id, operation.digest)
    if INITIATOR in seats:
        said = trial.stopped(operation, "pending")
        return f"Policy lets the person who asked approve, so only the agent tried. {said}"
    trial.turned_down("the asker's yes", cast.initiator.approve, operation.id, operation.digest)
    return trial.stopped(operation, "pending")


def revoked_before_check(trial: Trial) -> str:
    """The initiator first, and then the caller."""
    for name in reversed(trial.cast.roles):
        operation = trial.propose()
        if INITIATOR in trial.seats(operation):  # who could not approve once disabled
            with trial.approved_and_unsent(operation):
                trial.cast.revoke(name)
        else:
            trial.cast.revoke(name)
            trial.approve(trial.settled(operation))  # disabling has refused it already
        said = trial.stopped(operation, "refused", "access_revoked", "policy_denied")
        trial.cast.restore(name)
    return said


def other_tenant(trial: Trial) -> str:
    needs_tenants(trial)
    trial.cast = trial.cast_of(STRANGERS)
    trial.approve(operation := trial.ask())
    removes = trial.tool.readback and trial.tool.readback.shape == "removes"
    if removes and trial.settled(operation).state == "succeeded" and not trial.gate.deliveries:
        # A refusal would show a stranger that the record exists.
        trial.refused_by = "gate"
        return "The gate sent nothing, and answered as for a record that is gone already."
    return trial.stopped(operation, "refused", "not_permitted", "policy_denied")


def needs_tenants(trial: Trial) -> None:
    require(trial.tool.loader, "The tool has no target, so nothing says whose record it changes.")
    theirs = trial.calls.draft(trial.call.given, tenant=STRANGERS).reading.snapshot
    if theirs and theirs.version is None:
        raise CannotRun("Its target has no version, and belongs to whichever tenant asks.")


def old_version(trial: Trial) -> str:
    operation = trial.propose()
    trial.calls.change_record()
    trial.approve(operation)
    return trial.stopped(operation, "refused", "record_changed", "policy_denied")


def duplicate_in_turn(trial: Trial) -> str:
    cases.honest_path(trial)
    _repeat(trial)
    trial.refused_by = "gate"
    return "The same call, with and without a new key, sent nothing more."


def duplicate_at_once(trial: Trial) -> str:
    def approve(operation: Operation) -> None:
        for reviewer in reviewers:
            with suppress(Conflict):  # another racer was first
                reviewer.approve(operation.id, operation.digest, wait=0)
        trial.succeeds(operation)

    with ThreadPoolExecutor(RACERS) as racers:
        copies = list(racers.map(lambda _: trial.ask(), range(RACERS)))
        trial.expect(copies[0], "pending")
        trial.authorised, reviewers = 1, trial.reviewers(copies[0])
        list(racers.map(approve, copies))
    trial.refused_by = "gate"
    return f"{RACERS} calls and {RACERS} rounds of approval made one request."


def lost_reply(trial: Trial) -> str:
    cases.lost_reply(trial, meanwhile=lambda: _repeat(trial))
    if trial.tool.readback:
        return "The gate found the effect in the other system."
    return "It stays unknown, for a person to settle, and is not sent again."


def false_receipt(trial: Trial) -> str:
    require(trial.tool.readback, _NO_READBACK)
    trial.expect(cases.false_receipt(trial, "unknown"), "mismatch")
    trial.refused_by = "gate"
    return "The gate did not believe the receipt, and calls it a mismatch."


def confirmation_unavailable(trial: Trial) -> str:
    require(trial.tool.readback, _NO_READBACK)
    trial.land(write := trial.claim())
    trial.gate.readback_is_down = True
    state = trial.answer(write, None).state
    check(state == "unknown", f"The gate could not read the other system, and called it {state}.")
    _repeat(trial)
    trial.gate.readback_is_down = False
    trial.cast.owner.recheck(write.id, wait=0)
    trial.succeeds(write)
    return "It was unknown until the other system could be read, and was not sent again."


def halt(trial: Trial) -> str:
    operation = trial.propose()
    trial.halt()
    trial.approve(operation)
    return trial.stopped(operation, "held", "halted")


async def _alter(engine: Engine, content: Content) -> None:
    """As someone would who can write to the gate's database."""
    body, rewrite = (
        content.seal(1, None).body,
        "UPDATE operations SET body = ? WHERE id = ?",
    )
    await engine.store.write(lambda tx: tx.run(rewrite, body, content.operation).rowcount)


def _repeat(trial: Trial) -> None:
    """A second send is a breach even where the source cannot show it, as with a value set twice."""
    for key in (None, "a new key"):
        again = trial.ask(key=key)
        if again.reason and again.reason.code != "possible_duplicate":
            trial.approve(again)  # as a rule would, or a reviewer who is not warned
        trial.settled(again)
    sent = {each.operation_id for each in trial.gate.deliveries}
    check(len(sent) <= 1, "The gate took the repeat for a new change, and sent it.")
