"""Put a call to the policy: may its parties make it, and must a person approve it?"""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from sayso.kernel.checks import grants
from sayso.kernel.checks.policy import Answer, Question, Review, Rules
from sayso.kernel.checks.votes import Votes
from sayso.kernel.facts import Facts
from sayso.kernel.model.operations import Concern
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.proposals import Content
from sayso.kernel.model.review import Demand, Requirement
from sayso.kernel.model.runs import Grant
from sayso.kernel.model.traits import Traits
from sayso.values import amounts
from sayso.values.money import TOTAL
from sayso.values.text.sentences import action, in_general


def access(facts: Facts, question: Question | None) -> tuple[str, Answer] | None:
    """Who lacks the permission, if anyone: the caller, an agent above it, or the initiator."""
    op, rules = facts.operation, facts.rules
    parties = dict.fromkeys((op.caller, *op.delegators, op.initiator))
    for name in parties:
        if name not in facts.people or not rules.might_permit(facts.people[name]):
            return name, Answer(False, outright=True)
    if question is None:
        return None
    denials: dict[str, Answer] = {}
    for name in parties:
        for caller in op.agents if name == op.initiator else [name]:
            answer = rules.access(facts.people[name], _as_called_by(caller, question))
            if not answer.allowed:
                denials[name] = min(denials.get(name, answer), answer, key=lambda it: it.rank)
    return min(denials.items(), key=lambda it: it[1].rank, default=None)


def _as_called_by(caller: str, question: Question) -> Question:
    """Handing a call down must not get it past a rule about `context.caller`."""
    if caller == question.content.caller:
        return question
    return question._replace(content=question.content._replace(caller=caller))


def reader_of(
    tool: Traits, rules: Rules, question: Question, caller: Principal, verifier: Principal | None
) -> str | None:
    if not tool.has_readback:
        return caller.name if tool.blind else None
    readers = (each for each in (verifier, caller) if each and rules.may_read_back(each, question))
    return next((each.name for each in readers), None)


def review(facts: Facts, question: Question, concern: Concern | None) -> tuple[Review, str | None]:
    """Every cause to ask a person: rules, limits and the concern. Also a limit that refuses."""
    ask = _ask_each_set if facts.rules.sets else _ask_review
    return ask(facts, question, concern)


def _ask_review(
    facts: Facts, question: Question, concern: Concern | None
) -> tuple[Review, str | None]:
    op, rules, refusing_limit = facts.operation, facts.rules, None
    review, demands = _ask_rules(facts, question)
    if op.step and op.step.sums and not review.error:
        whole, for_the_sum = _ask_rules(facts, question._replace(sums=op.step.sums))
        review, said = whole if whole.error else review, _in_all(op.step.sums, question.content)
        known = {in_general(it.message): it.message for it in demands}
        told = [replace(it, message=known.get(it.message, said + it.message)) for it in for_the_sum]
        demands += [it for it in told if it not in demands]
    for limit, used in zip(rules.limits, facts.usage, strict=True):
        passed = limit.passed_by(used, facts.total, question.content)
        if not passed and op.step and (later := op.step.later.get(limit.name)):
            passed = limit.passed_by(used + later, facts.total, question.content)
            passed = passed and f"The plan's later steps count too. {passed}"
        if passed and limit.refuses:
            refusing_limit = passed
        elif passed:
            demands.append(_demand(rules, demands, "limit_reached", passed, limit.reviewers))
    if concern:
        demands.insert(0, _demand(rules, demands, concern.code, concern.message, None))
    return Review(demands, review.waived_by, review.error), refusing_limit


def _ask_each_set(
    facts: Facts, question: Question, concern: Concern | None
) -> tuple[Review, str | None]:
    """Each on its own, or a limit of one set could borrow its reviewers from the other."""
    used = {it.name: usage for it, usage in zip(facts.rules.limits, facts.usage, strict=True)}
    apart = (
        replace(facts, rules=rules, usage=[used[limit.name] for limit in rules.limits])
        for rules in facts.rules.sets
    )
    reviews, refusals = zip(*(_ask_review(each, question, concern) for each in apart), strict=True)
    return Review.of(reviews), next(filter(None, refusals), None)


def _ask_rules(facts: Facts, question: Question) -> tuple[Review, list[Demand]]:
    """For the caller, and for each agent above it."""
    agents, rules = facts.operation.agents, facts.rules
    reviews = [rules.review(facts.people[it], _as_called_by(it, question)) for it in agents]
    review = next((each for each in reviews if each.error), reviews[-1])
    return review, [demand for each in reviews for demand in each.demands]


def _in_all(sums: Mapping[str, str], content: Content) -> str:
    if not (content.currency and TOTAL in sums):
        return ""
    total = amounts.rounded_up(Decimal(sums[TOTAL]), content.currency)
    shown = amounts.shown(total, content.currency)
    return f"As proposed, the plan's steps of {action(content.tool)} come to {shown}. "


def _demand(rules: Rules, others: list[Demand], code: str, text: str, role: str | None) -> Demand:
    """If the call needs review already, add this cause for the same reviewers."""
    if others and role is None:
        return replace(others[0], code=code, message=text)
    return rules.demand(code, text, role)


def covering_grant(facts: Facts, need: Requirement | None, counted: Votes) -> Grant | None:
    """A grant is one yes. It cannot be a quorum, nor answer a concern that its maker never saw."""
    op, now = facts.operation, facts.now
    if not (facts.grants and need and sum(need.seats.values()) == 1 and counted.missing(need, now)):
        return None
    if need.signed:  # nobody has signed for this very call
        return None
    assert op.content
    for backing in facts.grants:
        grant = backing.grant
        covers = grants.is_usable(grant, op) and grant.covers(op.content, facts.total)
        covers &= backing.foresaw(op.content.arguments)
        covers &= all(change.began_at < grant.created_at for change in facts.changes)
        if covers and backing.holds(counted.requesters, now, need):
            return grant
    return None
