"""Everything that keeps a statement from being clean. It is clean only if there is no remark."""

from collections.abc import Iterable, Iterator, Sequence

from sayso.presentation.sweeps import HEADLINES
from sayso.presentation.vocabulary import grouped
from sayso.statements.changes import Changes
from sayso.statements.log import Restore
from sayso.statements.period import Period
from sayso.statements.sources import Found, Swept
from sayso.statements.writes import ToolWrites
from sayso.values import moments
from sayso.values.text import faults
from sayso.wire.statements import How, Outcome, Remark, Sum, Verdict, Weight
from sayso.wire.sweeps import KINDS

_VERDICTS: dict[Weight, Verdict] = {
    "exception": "exceptions",
    "gap": "incomplete",
    "note": "remarks",
}
_SHORTER = "Statements of shorter periods list them all."
_MOST_STRETCHES = 5

Said = tuple[Weight, str]


def verdict(remarks: Iterable[Remark]) -> Verdict:
    weights = {each.weight for each in remarks}
    return next((it for weight, it in _VERDICTS.items() if weight in weights), "clean")


def in_order(*said: Iterable[Said]) -> list[Remark]:
    found = [Remark(weight=weight, text=text) for some in said for weight, text in some]
    return sorted(found, key=lambda it: list(_VERDICTS).index(it.weight))


def money(total: Sum) -> str:
    parts = [f"{grouped(amount)} {code}".strip() for code, amount in total.amounts.items()]
    if total.without_amount:
        parts.append(f"{total.without_amount:,} of unknown amount")
    return " and ".join(parts)


def _sum(total: Sum) -> str:
    return f"{total.count:,} ({money(total)})" if money(total) else f"{total.count:,}"


def _at(period: Period, moment: float) -> str:
    return moments.when(moments.utc(moment), period.zone)


def on_source(period: Period, swept: Swept | None) -> Iterator[Said]:
    if swept is None:
        yield "gap", "Its source cannot be checked, so a change round the gate would not show."
        return
    yield from _on_findings("exception", "nobody has explained", swept.open)
    yield from _on_findings("note", "explained", swept.explained)
    if swept.by_staff.count:
        yield "note", f"Made by staff directly, not through the gate: {_sum(swept.by_staff.shown)}."
    if swept.is_open_elsewhere:
        yield "note", "The source has open exceptions that belong to another tenant's statement."
    yield from _on_coverage(period, swept)
    if (count := swept.difference.count) > 0:
        yield "gap", f"Items in the source that no check has finished judging: {count:,}."


def _on_findings(weight: Weight, standing: str, found: Found) -> Iterator[Said]:
    for kind in (each for each in KINDS if each in found.totals):
        yield weight, f"{HEADLINES[kind]}, and {standing}: {_sum(found.totals[kind].shown)}."
    if found.count > len(found.listed):
        yield "gap", f"Only {len(found.listed):,} of {found.count:,} are listed. {_SHORTER}"


def _on_coverage(period: Period, swept: Swept) -> Iterator[Said]:
    if swept.not_swept == [(period.since, period.until)]:
        yield "gap", "Its source was not checked for any of this period."
    elif swept.not_swept:
        parts = [f"from {_at(period, a)} to {_at(period, b)}" for a, b in swept.not_swept]
        if len(parts) > _MOST_STRETCHES:
            parts[_MOST_STRETCHES:] = [f"in {len(parts) - _MOST_STRETCHES:,} later stretches"]
        yield "gap", f"Its source was not checked {', nor '.join(parts)}."
    elif swept.read_at is None:
        how = "Its source was checked as the period went by, but not again as a whole"
        yield "gap", f"{how}, so an entry that was backdated would not show."
    if swept.problem:
        cause, _ = faults.apart(swept.problem)
        yield "gap", f"The latest check of its source was incomplete. {cause}"


def on_writes(writes: ToolWrites) -> Iterator[Said]:
    def had(outcome: Outcome) -> str | None:
        return _sum(writes.outcomes[outcome].shown) if outcome in writes.outcomes else None

    if writes.altered:
        what = "Requests that were changed in the gate's database after they were sent"
        yield "exception", f"{what}: {writes.altered:,}."
    if writes.mismatches:
        yield (
            "exception",
            f"In doubt because the source shows something else: {writes.mismatches:,}.",
        )
    if total := had("in_doubt"):
        yield "gap", f"Sent, and the outcome is in doubt: {total}."
    if total := had("unconfirmed"):
        yield "note", f"Sent, with no means of confirming that it worked: {total}."
    if total := had("settled_by_a_person"):
        yield "note", f"Settled on a person's word, which the gate has not verified: {total}."
    unknown = writes.parts["sent"].without_amount
    if writes.erased and unknown:
        what = "Requests whose amounts were erased under the retention setting"
        yield "note", f"{what}: {writes.erased:,}. The gate's sums leave those amounts out."
    elif writes.erased:
        what = "Requests whose details were erased under the retention setting"
        yield "note", f"{what}: {writes.erased:,}."
    if unknown > writes.erased + writes.altered:
        others = unknown - writes.erased - writes.altered
        yield "note", f"Requests that have no amount which the gate can read: {others:,}."
    if count := sum(it.count for word, it in writes.words.items() if word.kind == "forgotten"):
        yield "gap", f"Sent before a restore, which lost who had allowed them: {count:,}."
    if count := sum(
        total.count
        for word, total in writes.words.items()
        if any(each.with_host_token and not each.signed for each in word.approvers)
    ):
        yield "note", f"Approved with no passkey, by a token made on the gate's host: {count:,}."


def on_both(swept: Swept | None, writes: Sequence[ToolWrites]) -> Iterator[Said]:
    """The sweep has its own reasons to pass over a write, so the two counts are compared too."""
    if swept is None or swept.not_swept:
        return
    counts = [(name, total.count) for each in writes for name, total in each.outcomes.items()]
    made = sum(count for name, count in counts if name in ("confirmed", "unconfirmed"))
    most = sum(count for name, count in counts if name != "failed")
    least, seen = made - sum(it.parts["undone"].count for it in writes), swept.through_gate.count
    if not least <= seen <= most:
        yield (
            "note",
            f"The gate has {made:,} on record as made, and the check accounts for {seen:,}.",
        )


def on_changes(changes: Changes) -> Iterator[Said]:
    ways: dict[How, str] = {
        "alone": "Changes that one person made alone, besides those that give nobody anything new",
        "host": "Changes made on the gate's host, with nobody's name on them",
        "provider": "Changes of people that the sign-in provider made",
        "unknown": "Other entries of the log that have nobody's name on them",
    }
    for how, what in ways.items():
        if count := changes.counts[how]:
            yield "note", f"{what}: {count:,}."
    if count := sum(
        any(each.with_host_token and not each.signed for each in it.confirmed_by)
        for it in changes.listed
    ):
        yield "note", f"Changes confirmed with no passkey, by a token made on the host: {count:,}."
    if changes.count > len(changes.listed):
        listed = f"Only the first {len(changes.listed):,} of {changes.count:,} changes are listed."
        yield "gap", f"{listed} {_SHORTER}"


def on_the_gate(
    period: Period, began_at: float, restores: Sequence[Restore], *, is_home: bool, is_live: bool
) -> Iterator[Said]:
    for at, back_to in restores:
        if back_to is None:
            found = (
                f"On {_at(period, at)} the gate found that an older copy had replaced its records"
            )
            yield "gap", f"{found}. It cannot tell how much it has forgotten."
        else:
            lost = f"It has forgotten what it did from {_at(period, back_to)} until then."
            yield "gap", f"The gate was restored from a backup on {_at(period, at)}. {lost}"
    if period.is_cut_short:
        yield "note", "The period asked for had not ended. This statement covers it only so far."
    if began_at > period.since:
        yield "note", f"The gate's records begin only on {_at(period, began_at)}."
    if not is_live:
        yield "note", "This gate is set up for development, where no change needs a second person."
    if not is_home:
        yield "note", "Changes of rules are not listed. They are in the home tenant's statement."
