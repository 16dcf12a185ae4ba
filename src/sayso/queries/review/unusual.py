"""Which steps of a plan a reviewer should read first, and why.

One bad step can hide among two hundred good ones, and so can one warning among two hundred. So a
step is marked for how it differs from the others, and what they share is said once for the plan.
This only orders a page: policy has already decided who must approve.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple, TypeVar

from sayso.kernel.model.operations import Operation
from sayso.kernel.planning import endings, plans
from sayso.presentation import display
from sayso.presentation.origins import doubt
from sayso.tools.declaration import Declaration
from sayso.values import amounts, provenance, spelling
from sayso.values.provenance import VOUCHED, Origin
from sayso.values.text import naming, texts
from sayso.values.text.sentences import in_general, label
from sayso.wire.replies import Cause, Flag

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_FEWEST_FOR_A_PATTERN = 3
_TIMES_FAR_ABOVE = 5
_STEPS_FOR_EACH_OUTLIER = 10  # more than one step in this many are no longer an exception
_FEWEST_FOR_AN_ODD_TOOL = 5
_DESTINATIONS = ("recipient", "account", "url", "link")
_AIMS = ("target", "recipient", "account", "url")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\.\w\.) ")  # but not after "e.g."
# A mail's domain, a link's host, or the letters that begin an account number, such as DE.
_FAMILY = re.compile(r"@([^@]+)$|^\w+://([^/]+)|^([a-z]+)[- ]?[0-9]")


class Found(NamedTuple):
    of_steps: Mapping[str, list[Flag]]  # by operation id, the serious ones first
    of_plan: list[Flag]


class _Mark(NamedTuple):
    step: Operation
    flag: Flag
    is_shared: bool = False  # so many steps have it that it is said once, of the plan


def among(tools: Mapping[str, Declaration], steps: Sequence[Operation]) -> Found:
    marks = list(_concerns(steps))
    # The undos that a plan adds are the tools' own calls, so only a concern sets one apart.
    steps = [op for op in steps if op.content and op.tool in tools and not endings.is_undo(op)]
    marks += [*_origins(tools, steps), *_hidden_characters(steps)]
    marks += [*_amounts(tools, steps), *_odd_tools(steps)]
    doubted = {(it.step.id, it.flag.argument) for it in marks if it.flag.is_serious}
    for alike in _grouped((op.tool, op) for op in steps).values():
        marks += _rules(alike)
        others = _recipients(tools[alike[0].tool], alike)
        marks += [it for it in others if (it.step.id, it.flag.argument) not in doubted]

    own = _grouped((it.step.id, it.flag) for it in marks if not it.is_shared)
    of_steps = {key: sorted(dict.fromkeys(each), key=_is_mild) for key, each in own.items()}
    shared = _grouped((it.flag, it.step) for it in marks if it.is_shared)
    of_plan = [_of_several(flag, each, len(steps)) for flag, each in shared.items()]
    return Found(of_steps, sorted(of_plan, key=_is_mild))


def causes(steps: Sequence[Operation]) -> list[Cause]:
    """Each thing that rules and limits say, once, with the steps that they say it of."""
    said = _grouped((sentence, op) for op in steps for sentence in _sentences(op))
    return [
        Cause(message=sentence, positions=[op.step.position for op in each if op.step])
        for sentence, each in sorted(said.items(), key=lambda pair: -len(pair[1]))
    ]


def _sentences(op: Operation) -> list[str]:
    """Why policy asks about it. Its concern and its origins are told in their own places."""
    message = op.requirement.message if op.requirement else ""
    told = [plans.PART_OF_A_PLAN, *(each.for_caller for each in op.origins)]
    for each in [op.concern.message, *told] if op.concern else told:
        message = message.replace(each, "")
    return list(
        dict.fromkeys(filter(None, _SENTENCE_END.split(" ".join(in_general(message).split()))))
    )


def _concerns(steps: Sequence[Operation]) -> Iterator[_Mark]:
    counts = Counter(op.concern.message for op in steps if op.concern)
    for op in steps:
        if it := op.concern:
            flag = Flag(code=it.code, message=it.message, is_serious=True)
            yield _Mark(op, flag, 1 < counts[it.message] == len(steps))


def _rules(alike: Sequence[Operation]) -> Iterator[_Mark]:
    """A rule or a limit that spares most steps of the tool, such as one about a changed account."""
    needs = [(op, op.requirement) for op in alike if op.requirement]
    counts = Counter(rule for _, need in needs for rule in need.rules)
    said = Counter(sentence for op in alike for sentence in _sentences(op))
    for op, need in needs:
        is_over = "limit_reached" in need.other_causes
        rare = [rule for rule in need.rules if counts[rule] * 2 <= len(alike)]
        # The preset's rules only repeat what the origins say.
        if is_over or any(not rule.startswith("provenance.") for rule in rare):
            own = " ".join(each for each in _sentences(op) if said[each] * 2 <= len(alike))
            if own:
                code = "limit_reached" if is_over else "rule"
                yield _Mark(op, Flag(code=code, message=own, is_serious=True))
            elif is_over:
                message = "A limit would be passed."
                yield _Mark(op, Flag(code="limit_reached", message=message, is_serious=True), True)


# Where values came from.

_Place = tuple[str, str]  # an origin's source and, for a doubtful one, the field that it was in


def _origins(tools: Mapping[str, Declaration], steps: Sequence[Operation]) -> Iterator[_Mark]:
    traced = ((_role(tools[op.tool], it), (op, it)) for op in steps for it in op.origins)
    for role, found in _grouped(traced).items():
        places = Counter(place for _, place in {(op.id, _place(it)) for op, it in found})
        count = len({op.id for op, _ in found})
        for op, origin in found:
            if origin.authority == "sensitive":
                message = f"{label(origin.argument)} may hold sensitive information."
                yield _Mark(op, _about(origin, "sensitive", message, is_serious=True))
            elif origin.source in VOUCHED:
                continue
            elif role == "destination" and not provenance.is_changeable(origin):
                yield from _destination(op, origin, places, len(steps))
            elif _stands_apart(origin, places, count):
                yield _Mark(op, _doubt(origin, is_serious=False))
            elif origin.source == "untrusted":
                yield _Mark(op, _doubt(origin, is_serious=False), is_shared=True)


def _role(tool: Declaration, origin: Origin) -> str:
    """Values are compared with those that play the same part in other steps."""
    is_declared = origin.authority == "link" or origin.argument not in tool.marks.presumed
    if origin.authority in _DESTINATIONS and (is_declared or naming.is_a_party(origin.argument)):
        return "destination"
    return origin.authority if origin.authority in ("target", "amount") else origin.argument


def _place(origin: Origin) -> _Place:
    if origin.source in VOUCHED:
        return "request" if origin.source == "request" else "vouched", ""
    return origin.source, re.sub("[0-9]+", "", origin.field or "")


def _destination(
    op: Operation, origin: Origin, places: Counter[_Place], steps: int
) -> Iterator[_Mark]:
    """Where money or words go. An outsider's choice of that is serious in any plan."""
    any_is_vouched = any(source in ("request", "vouched") for source, _ in places)
    # Outside a run the gate has seen nothing but the records, so "unknown" says little by itself.
    if origin.source == "unknown" and not (op.run_id or any_is_vouched):
        return
    count = places[_place(origin)]
    is_usual = count >= _FEWEST_FOR_A_PATTERN and count * 2 > steps and not any_is_vouched
    yield _Mark(op, _doubt(origin, is_serious=True), is_shared=is_usual)


def _stands_apart(origin: Origin, places: Counter[_Place], count: int) -> bool:
    """Whether most other steps have such a value from a better place, or all from one other."""
    named, vouched = places["request", ""], places["vouched", ""]
    if origin.source == "unknown" and origin.authority in ("amount", "label"):
        return named * 2 > count - 1  # otherwise it is usual for an agent to work these out
    if places[_place(origin)] * 2 > count > 1:  # as when each has a total, and lines beside it
        return False
    usual, times = places.most_common(1)[0]
    if usual != _place(origin) and times > 1 and times * 2 > count:
        return True
    return (named + vouched) * 2 > count - 1


def _doubt(origin: Origin, *, is_serious: bool) -> Flag:
    code = "untrusted_origin" if origin.source == "untrusted" else "unknown_origin"
    name = label(origin.argument)
    subject = f"A link in {name.lower()}" if origin.authority == "link" else name
    return _about(origin, code, f"{subject} {doubt(origin)}.", is_serious=is_serious)


def _about(origin: Origin, code: str, message: str, *, is_serious: bool) -> Flag:
    return Flag(code=code, message=message, argument=origin.argument, is_serious=is_serious)


# What the steps themselves show, also where the gate saw nothing that the agent read.


def _hidden_characters(steps: Sequence[Operation]) -> Iterator[_Mark]:
    for op in steps:
        for name, given in op.as_counted.arguments.items():
            is_aim = any(it.argument == name and it.authority in _AIMS for it in op.origins)
            if display.unusual("\n".join(texts.leaves(given)), carries_authority=is_aim):
                message = f"{label(name)} has characters that are hidden, or pass for others."
                yield _Mark(op, Flag(code="odd_characters", message=message, argument=name))


def _amounts(tools: Mapping[str, Declaration], steps: Sequence[Operation]) -> Iterator[_Mark]:
    """Invoices vary widely, so it takes a gap between the few largest and all the rest."""
    priced: dict[str, list[tuple[Decimal, Operation]]] = defaultdict(list)
    for op in steps:
        content = op.as_counted
        if content.currency and (total := tools[op.tool].arguments.total(content.arguments)):
            priced[content.currency].append((total, op))
    for currency, each in priced.items():
        each.sort(key=lambda pair: pair[0], reverse=True)
        few = range(_most_outliers(len(each)), 0, -1) if len(each) >= _FEWEST_FOR_A_PATTERN else ()
        gap = next((n for n in few if each[n - 1][0] >= each[n][0] * _TIMES_FAR_ABOVE), 0)
        for _, op in each[:gap]:
            rest = f"{amounts.rounded_up(each[gap][0], currency)} {currency}"
            message = f"The amount is far above the others, which are {rest} at most."
            yield _Mark(op, Flag(code="large_amount", message=message))


def _odd_tools(steps: Sequence[Operation]) -> Iterator[_Mark]:
    counts = Counter(op.tool for op in steps)
    rare = [op for op in steps if counts[op.tool] <= _most_outliers(len(steps))]
    # In a plan of many different actions, none is the odd one.
    if len(rare) * _FEWEST_FOR_AN_ODD_TOOL <= len(steps):
        for op in rare:
            count = counts[op.tool]
            which = "the only step" if count == 1 else f"one of only {count} steps"
            message = f"It is {which} of its kind, among {len(steps):,}."
            yield _Mark(op, Flag(code="odd_tool", message=message))


def _recipients(tool: Declaration, alike: Sequence[Operation]) -> Iterator[_Mark]:
    for name in tool.arguments.names:
        if tool.marks.authority.get(name) not in _DESTINATIONS and not naming.is_a_party(name):
            continue
        given = [(op, _values(op, name)) for op in alike]
        given = [(op, values) for op, values in given if values]
        unbacked = [(op, values) for op, values in given if not _is_backed(op, name, values)]
        families = Counter(it for _, values in given for it in set(map(_family, values)))
        counts = Counter(it for _, values in given for it in set(values))
        for op, values in unbacked:
            if len(unbacked) < len(given):
                what = "is not vouched for by its record, as it is in other steps"
            elif _is_rare(values, counts, len(given)):
                what = "differs from the one that most other steps have"
            elif _is_rare(map(_family, values), families, len(given)):
                what = "does not look like those of the other steps"
            else:
                continue
            message = f"{label(name)} {what}."
            yield _Mark(
                op, Flag(code="odd_recipient", message=message, argument=name, is_serious=True)
            )


def _values(op: Operation, name: str) -> list[str]:
    return [each.casefold() for each in texts.leaves(op.as_counted.arguments.get(name)) if each]


def _is_backed(op: Operation, name: str, values: Sequence[str]) -> bool:
    """By its origin, or by its record if the gate did not trace it."""
    if origins := [each for each in op.origins if each.argument == name]:
        return all(each.source in VOUCHED or provenance.is_changeable(each) for each in origins)
    record = op.proposal.snapshot
    known = texts.leaves([record.fields.get(each) for each in record.trusted]) if record else ()
    return set(map(spelling.loose, values)) <= set(map(spelling.loose, known))


def _family(value: str) -> str:
    found = _FAMILY.search(value)
    return "".join(found.groups("")) if found else ""


def _is_rare(own: Iterable[str], counts: Counter[str], steps: int) -> bool:
    """Nearly all steps have one value, and this step has another."""
    rare = any(counts[each] <= _most_outliers(steps) for each in own)
    # Only a few values can be so common, so a plan of many different ones is not walked.
    is_uniform = len(counts) <= _most_outliers(steps) + 2
    least = max(_FEWEST_FOR_A_PATTERN, steps - _most_outliers(steps))
    return rare and is_uniform and max(counts.values()) >= least


def _most_outliers(steps: int) -> int:
    return max(steps // _STEPS_FOR_EACH_OUTLIER, 1)


def _of_several(flag: Flag, steps: Sequence[Operation], in_all: int) -> Flag:
    distinct = list({op.id: op for op in steps}.values())
    which = f"{len(distinct):,} steps" if len(distinct) > 6 else endings.positions(distinct)
    which = "every step" if len(distinct) == in_all else which
    return flag.model_copy(update={"message": f"In {which}: {flag.message}"})


def _is_mild(flag: Flag) -> bool:
    return not flag.is_serious


def _grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups: dict[K, list[V]] = defaultdict(list)
    for key, each in pairs:
        groups[key].append(each)
    return groups
