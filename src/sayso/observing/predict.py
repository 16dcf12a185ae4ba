"""Judge one reported call. Duplicates and limits count among the observed calls alone."""

from dataclasses import replace
from functools import partial

from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.kernel import duplicates
from sayso.kernel.authorize import authorize
from sayso.kernel.duplicates import Twin
from sayso.kernel.lifecycle import State
from sayso.kernel.model.limits import Usage
from sayso.kernel.model.operations import FOREVER, Operation, Reading
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine, new_id
from sayso.observing import hindsight, observed_sql
from sayso.observing.hindsight import Before
from sayso.observing.observed_sql import UNCLEAR, USES, Call, Earlier
from sayso.runs import origins
from sayso.values import amounts
from sayso.values.documents import storable
from sayso.values.errors import Conflict, Forbidden, InvalidInput, SaysoError, Unavailable
from sayso.values.reasons import CALLER, Reason, reason
from sayso.wire import requests
from sayso.wire.observing import MOST_DAYS, ObservedCall, Prediction, Would
from sayso.writes import claim, drafting, facts, replays
from sayso.writes.sql import reservations_sql

Answer = tuple[Would | None, Reason | None]  # None: the record does not let the gate tell

_LOST = "unreported calls"  # in the place of a tool's name
_LONGEST_MESSAGE = 1_000
_FORGOTTEN_AT_ONCE = 500
_DUPLICATE = "An earlier observed call has the same effect, or nearly so."
_REPLAYED = reason(
    "possible_duplicate",
    "It repeats an earlier call, so it would not have been sent again.",
    CALLER,
    next_step="Nobody needs to act.",
)


async def report(engine: Engine, identity: Identity, request: ObservedCall) -> Prediction:
    caller = identity.caller
    name = caller.name if caller.tenant == engine.home else f"{caller.tenant}/{caller.name}"
    if name not in engine.observed_callers:
        raise Forbidden(f"{name} may not report calls. List it in `callers` under [observe].")
    if request.missed:
        lost = Unavailable("The gate was out of reach, or too busy.", code="not_reported")
        await _note(engine, identity, _LOST, lost, request.missed)
    try:
        would, why = await _judge(engine, identity, request)
    except (InvalidInput, Conflict, Unavailable) as error:
        if error.code != "overloaded":  # which the caller repeats, or counts as missed
            await _note(engine, identity, request.tool, error)
        raise
    if would is None:
        assert why
        raise Conflict(why.message, code=why.code)
    return Prediction(would=would, reason=why and replace(why, for_staff=None))


async def _judge(engine: Engine, identity: Identity, request: ObservedCall) -> Answer:
    call = requests.Call.model_construct(tool=request.tool, arguments=request.arguments)
    tool = drafting.tool_of(engine, identity, call)
    # A share of its own, so that reports cannot crowd out real calls of the tool.
    with await engine.admission.admit(identity.caller.tenant, "reports", identity.caller.name):
        new = await drafting.draft_of(engine, identity, tool, call)
        read = new.reading
        if read.failure:
            message = f"Its record could not be read: {read.failure}."
            raise Unavailable(message, code="source_unavailable")
        before = await hindsight.before(engine, new)
        # The rest of a reading may show the agent's own write, which is under way.
        reading = Reading(read.started_at, missing=read.lacks_record, misfit=read.misfit)
        locks = [f"observed {each}" for each in claim.locks(engine, new.operation)]
        began_at = identity.checked_at - request.age_seconds
        store = partial(_store, engine, new.operation, reading, before, began_at)
        return await engine.store.write(store, locks)


def _store(
    engine: Engine, op: Operation, reading: Reading, before: Before, began_at: float, tx: Tx
) -> Answer:
    if before.may_have_landed:
        hindsight.take_back_overtaken(tx, engine, op, began_at)
    op.created_at, content = tx.now, op.as_counted
    limits = engine.policy.tools[op.tool].limits if op.is_write else ()
    usage = [reservations_sql.usage(tx, it, content, FOREVER, USES) for it in limits]
    would, why = _predict(tx, engine, op, reading, before, usage)
    total = engine.tools[op.tool].arguments.total(content.arguments) if op.is_write else None
    passed = (it.passed_by(used, total, content) for it, used in zip(limits, usage, strict=True))
    is_firm = int(op.concern is not None or any(passed))
    units = amounts.units(total) if total is not None and content.currency else None
    code, message = (why.code, why.message[:_LONGEST_MESSAGE]) if why else ("", "")
    call = Call(op.id, op.tenant, op.caller, op.tool, would, code, message)
    money = call._replace(currency=content.currency, units=units, is_firm=is_firm)
    observed_sql.add(tx, money if would else call, op)
    if op.is_write and would in ("run", "wait", None):
        reservations_sql.reserve(tx, limits, content, units or 0, USES)
    return would, why


def _predict(
    tx: Tx, engine: Engine, op: Operation, reading: Reading, before: Before, usage: list[Usage]
) -> Answer:
    twins = _twins(tx, engine, op, reading) if op.is_write else []
    if duplicates.retried(twins):
        return "replay", _REPLAYED
    if concern := duplicates.concern(op, twins, engine.traits[op.tool].irreversible, tx.now):
        op.concern = replace(concern, message=_DUPLICATE)
    readings = (replace(reading, snapshot=each) for each in before.records)
    answers = [_decide(tx, engine, op, each, twins, usage) for each in readings]
    # A missing record and a closed one get one answer here too, so that neither shows which it is.
    is_denied = any(why and why.code == "not_permitted" for _, why in answers)
    is_hidden = is_denied and before.hides_permission and _all_have_a_role(tx, engine, op)
    if is_hidden or len({would for would, _ in answers}) != 1:
        return None, _unclear(engine, op, before)
    return answers[0]


def _all_have_a_role(tx: Tx, engine: Engine, op: Operation) -> bool:
    people = principals_sql.principals(tx, op.tenant, [*op.agents, op.initiator])
    return all(map(engine.policy.tools[op.tool].might_permit, people.values()))


def _unclear(engine: Engine, op: Operation, before: Before) -> Reason:
    tool, message = engine.traits[op.tool], "Its record was gone before the gate could read it."
    if not (tool.has_readback or before.fields):
        message = "The call may have removed its record. Declare the tool's readback or `writes`."
    elif before.fields:
        message = (
            f"A rule reads {', '.join(before.fields)}, which the call may have changed before the"
            " gate could read the record. For a number, the tool's `preview` often settles it."
        )
    return Reason(UNCLEAR, message, tool.owner, "", False)


def _decide(
    tx: Tx, engine: Engine, op: Operation, reading: Reading, twins: list[Twin], usage: list[Usage]
) -> Answer:
    op.proposal = replace(op.proposal, snapshot=reading.snapshot)  # or it would seem to have moved
    if op.is_write:
        op.origins = origins.trace(tx, engine, op, reading.snapshot)
    loaded = facts.load(tx, engine, op, reading, twins)
    # These concern the gate's own work, and say nothing about the rules.
    loaded.is_accepted, loaded.halts, loaded.neighbours, loaded.grants = True, [], (), []
    loaded.usage = usage
    stop = authorize(loaded).stop
    if reading.misfit and not (stop and stop.reason.code == "not_permitted"):
        raise reading.misfit
    if stop is None or stop.reason.code == "window_closed":  # which only delays it
        return "run", stop and stop.reason
    return "wait" if stop.state is State.PENDING else "refuse", stop.reason


def _twins(tx: Tx, engine: Engine, op: Operation, reading: Reading) -> list[Twin]:
    tool, earlier = engine.traits[op.tool], observed_sql.twins(tx, op)
    may_undo, undo = _later_writes(tx, engine, op, earlier)
    twins = []
    for name, at, is_same_call, is_same_effect in earlier:
        # Once the value is gone from the record, the gate takes the same call for a new change.
        if not (at < undo and (tool.is_state or tool.tests_record)):
            doubt = "it may have been undone" if at < may_undo else None
            likeness = name, is_same_call, is_same_effect
            twins.append(Twin(*likeness, State.SUCCEEDED, "applied", at, at, at, None, doubt))
    return duplicates.relevant(twins, tool, reading, tx.now)


def _later_writes(
    tx: Tx, engine: Engine, op: Operation, earlier: list[Earlier]
) -> tuple[float, float]:
    """When a write last may have undone those earlier ones, and when one is taken to have done so.

    The second needs a tool that says what it changes. Any other leaves the gate in doubt.
    """
    if not earlier or engine.traits[op.tool].is_lasting:
        return 0.0, 0.0
    written = observed_sql.other_writes(tx, op, earlier[-1].observed_at)
    rivals = [it for it in replays.could_undo(engine, engine.tools[op.tool]) if it in written]
    known = [it for it in rivals if it == op.tool or _says_what_it_changes(engine, it)]
    may_undo, undo = (max((written[it] for it in each), default=0.0) for each in (rivals, known))
    return may_undo, undo


def _says_what_it_changes(engine: Engine, name: str) -> bool:
    traits = engine.traits[name]
    return bool(engine.tools[name].writes) or traits.is_state or traits.tests_record


async def _note(
    engine: Engine, identity: Identity, tool: str, error: SaysoError, calls: int = 1
) -> None:
    """A call that could not be judged is counted, so that the figures do not pass for all."""
    who, message = identity.caller, storable(str(error))[:_LONGEST_MESSAGE]
    call = Call(new_id("op"), who.tenant, who.name, tool, None, error.code, message, calls)
    await engine.store.write(partial(observed_sql.add, call=call))


async def forget_old(engine: Engine, keep_seconds: int | None) -> bool:
    """Returns whether there may be more. A message can quote an argument, so retention applies."""
    seconds = min(keep_seconds or FOREVER, MOST_DAYS * 86_400)
    ids = await engine.store.read(
        lambda tx: observed_sql.old(tx, tx.now - seconds, _FORGOTTEN_AT_ONCE)
    )
    if ids:
        await engine.store.write(partial(observed_sql.forget, ids=ids))
    return bool(ids)
