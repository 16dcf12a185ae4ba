"""Gather, inside a transaction, what the dispatch checks look at."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sayso.controls import builds_sql, halts_sql
from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.kernel import duplicates, restoring
from sayso.kernel.checks import Case, Neighbour, Votes
from sayso.kernel.operations import FOREVER, Operation, Reading
from sayso.kernel.policy import Answer, Question, Review
from sayso.kernel.principals import Principal
from sayso.kernel.proposals import Content
from sayso.kernel.review import Demand, Requesters, Requirement
from sayso.node import rules_sql
from sayso.node.runtime import Engine
from sayso.tools.declaration import Declaration
from sayso.values import amounts
from sayso.values.reasons import INITIATOR, Reason, reason
from sayso.writes import operations_sql, replays, trail_sql, waivers


def locks(engine: Engine, op: Operation) -> list[str]:
    """Claims that count against one limit must take turns."""
    limits = engine.policy.tools[op.tool].limits
    return [*op.locks, *(limit.bucket(counted(op)) for limit in limits)]


def counted(op: Operation) -> Content:
    """A sub-agent spends from the limits of the agent at the top."""
    assert op.content
    return replace(op.content, caller=op.delegators[0]) if op.delegators else op.content


def units(tool: Declaration, content: Content) -> int | None:
    total = tool.arguments.total(content.arguments)
    return None if total is None else amounts.units(total)


def is_accepted(tx: Tx, engine: Engine, tool: str, build: str) -> bool:
    if tool in engine.tools and engine.tools[tool].drift:
        return False
    accepted = builds_sql.acceptance(tx, tool, build, engine.release)
    return accepted is not None and (engine.development or accepted[0] is not None)


def twins(
    tx: Tx, op: Operation, tool: Declaration, reading: Reading
) -> tuple[list[duplicates.Twin], list[duplicates.Twin]]:
    """The other operations with this effect: all that count, and those in the tool's window."""
    found = operations_sql.twins(tx, op) if op.is_write else []
    if tool.is_fetch:
        # A page goes stale, and fetching it again does no harm. A person's no still holds.
        found = [twin for twin in found if twin.standing not in ("applied", "lapsed")]
    if "alike" in (reading.baseline or {}).values():
        # To correct the spelling of a value is a change of its own.
        found = [twin for twin in found if twin.standing != "applied" or twin.is_same_effect]
    if reading.undone:
        # What a person took on may simply not be done yet, so a retry must not run alone.
        found = [replace(t, standing="lapsed") if t.is_with_people else t for t in found]
        # The record must have been read after the twin was applied to show that it was undone.
        found = [t for t in found if t.standing != "applied" or t.changed_at >= reading.started_at]
    return found, duplicates.in_force(found, tool.window_seconds, tx.now)


def votes(tx: Tx, op: Operation) -> Votes:
    """Its `people` hold the caller and the initiator too."""
    since = op.concern.raised_at if op.concern else 0.0
    approvals = [
        each
        for each in ([] if op.is_new else trail_sql.approvals(tx, op.id))
        if each.kind == "person" and each.digest == op.digest and each.given_at > since
    ]
    names = [*op.agents, op.initiator, *(each.approver for each in approvals)]
    people = principals_sql.principals(tx, op.tenant, names)
    owners = [people[name].owner for name in (*op.agents, op.initiator) if name in people]
    others = frozenset(name for name in (op.caller, *owners, *op.editors) if name)
    known = [each for each in approvals if each.approver in people]
    return Votes(known, people, Requesters(op.tenant, op.initiator, others))


def gather(
    tx: Tx,
    engine: Engine,
    op: Operation,
    content: Content,
    reading: Reading,
    recent: Sequence[duplicates.Twin],
) -> Case:
    in_force = halts_sql.halts(tx)
    op.concern = restoring.concern(op, in_force, tx.now)
    tool, cast = engine.tools[op.tool], votes(tx, op)
    facts = Question(content, reading.snapshot, op.origins)
    # Without its record, a rule that reads the record has no answer yet.
    askable = tool.loader is None or reading.snapshot is not None
    answers = _answers(engine, op, cast.people, facts if askable else None)
    allowed = askable and all(answer.allowed for answer in answers.values())
    review, refusing_limit = Review(), None
    if allowed and op.is_write:
        review, refusing_limit = _review(tx, engine, op, facts, cast.people)
    # What was once put to people stays with people, however policy is loosened.
    need = Requirement.of(review.demands) if review.demands else op.requirement
    reader = _reader(tx, engine, tool, facts, cast.people[op.caller]) if allowed else op.caller
    halts = (h for h in in_force if h.covers(op.tenant, op.tool, content.build, op.agents))
    return Case(
        now=tx.now,
        operation=op,
        owner=tool.owner,
        reading=reading,
        halt=next(halts, None),
        build_accepted=is_accepted(tx, engine, op.tool, content.build),
        is_served=engine.policy.tools[op.tool].serves(op.tenant),
        answers=answers,
        reader=reader,
        bound_by=duplicates.bound(op, recent) or _nobody_to_ask(need, cast, tool),
        review_error=review.error,
        requirement=need,
        waived_by=() if need else review.waived_by,
        grant=waivers.covering(tx, engine, op, content, need, cast) if allowed else None,
        votes=cast,
        neighbours=[*_neighbours(tx, op, reading), *replays.unseen_writes(tx, engine, op, reading)],
        refusing_limit=refusing_limit,
    )


def look_ahead(tx: Tx, engine: Engine, op: Operation, reading: Reading) -> None:
    """What most claims look up. One that is left out here only costs a round trip."""
    tool = engine.tools[op.tool]
    rules_sql.in_force(tx)
    twins(tx, op, tool, reading)
    halts_sql.halts(tx)
    votes(tx, op)
    is_accepted(tx, engine, tool.name, tool.build)
    _neighbours(tx, op, reading)


def _neighbours(tx: Tx, op: Operation, reading: Reading) -> Sequence[Neighbour]:
    has_read = reading.snapshot or reading.baseline is not None or reading.nothing_to_remove
    since = reading.started_at if has_read else FOREVER
    return operations_sql.neighbours(tx, op, since) if op.is_write else ()


def _answers(
    engine: Engine, op: Operation, people: Mapping[str, Principal], facts: Question | None
) -> dict[str, Answer]:
    policy, answers = engine.policy.tools[op.tool], {}
    for name in dict.fromkeys((op.caller, *op.delegators, op.initiator)):
        if name not in people or not policy.might_permit(people[name]):
            answers[name] = Answer(False, outright=True)
        else:
            callers = op.agents if name == op.initiator else [name]
            asked = [policy.access(people[name], _by(each, facts)) for each in callers if facts]
            answers[name] = next((each for each in asked if not each.allowed), Answer(True))
    # Whoever may not call the tool at all learns nothing from a rule's reason.
    return dict(
        sorted(answers.items(), key=lambda it: (not it[1].outright, it[1] != Answer(False)))
    )


def _by(caller: str, facts: Question) -> Question:
    """Handing a call down must not get it past a rule about `context.caller`."""
    if caller == facts.content.caller:
        return facts
    return facts._replace(content=replace(facts.content, caller=caller))


def _review(
    tx: Tx, engine: Engine, op: Operation, facts: Question, people: Mapping[str, Principal]
) -> tuple[Review, str | None]:
    """What asks for a person, and the limit that refuses it, if one does."""
    policy, content, refusing_limit = engine.policy.tools[op.tool], counted(op), None
    reviews = [policy.review(people[agent], _by(agent, facts)) for agent in op.agents]
    review = next((each for each in reviews if each.error), reviews[-1])
    demands = [demand for each in reviews for demand in each.demands]
    spend = units(engine.tools[op.tool], content)
    for limit in policy.limits:
        used = trail_sql.usage(tx, limit, content, op.claimed_at or FOREVER)
        passed = limit.passed_by(used, spend, content.currency)
        if passed and limit.refuses:
            refusing_limit = passed
        elif passed:
            demands.append(_beside(engine, op, demands, "limit_reached", passed, limit.reviewers))
    if op.concern:
        demands.insert(0, _beside(engine, op, demands, op.concern.code, op.concern.message, None))
    return Review(demands, review.waived_by, review.error), refusing_limit


def _beside(
    engine: Engine, op: Operation, demands: list[Demand], code: str, message: str, role: str | None
) -> Demand:
    """A further cause goes to whoever is asked anyway, unless it names its own reviewers."""
    if demands and role is None:
        return replace(demands[0], code=code, message=message)
    return engine.policy.tools[op.tool].demand(code, message, role)


def _nobody_to_ask(need: Requirement | None, cast: Votes, tool: Declaration) -> Reason | None:
    initiator = cast.people.get(cast.requesters.initiator)
    if need and INITIATOR in need.seats and initiator and initiator.kind != "person":
        message = f"It needs its initiator's approval, and {initiator.name} is not a person."
        step = "Call with a token that acts for a person. {Who} can name other reviewers."
        return reason("policy_denied", message, tool.owner, next_step=step)
    return None


def _reader(
    tx: Tx, engine: Engine, tool: Declaration, facts: Question, caller: Principal
) -> str | None:
    """On whose authority the result will be read back; None if on nobody's."""
    if tool.readback is None:
        return caller.name if tool.blind or not tool.is_write else None
    policy = engine.policy.tools[tool.name]
    verifier = (
        principals_sql.principal(tx, engine.home, policy.verifier) if policy.verifier else None
    )
    permitted = (p.name for p in (verifier, caller) if p and policy.may_read_back(p, facts))
    return next(permitted, None)
