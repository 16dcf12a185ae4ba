"""What a readback shows of one operation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple, cast

from sayso.kernel.model.operations import Baseline, Before
from sayso.values import spelling
from sayso.values.text import naming

Status = Literal["applied", "pending", "failed"]
STATUS_FIELDS = ("status", "state")
_PENDING = {"pending", "processing", "queued", "in progress", "in transit", "requires action"}
_FAILED = {"failed", "declined", "denied", "rejected", "returned", "reversed", "void", "voided"}
_FAILED |= {"canceled", "cancelled", "error"}

# Why an effect counts for an operation. Only the first shows that this operation caused it.
Basis = Literal[
    "operation_id",
    "new_item",  # it has the proposed values, and was not there before the send
    "state",  # the record has the proposed values, and had others before the send
    "unchanged",  # the record had them already
    "respelt",  # the record had them already in another spelling, and has kept that
]
_BASES: dict[Before, Basis] = {
    "unset": "state",
    "unlike": "state",
    "set": "unchanged",
    "alike": "respelt",
}


class _Assumed(str):
    """A status that the readback did not give."""


@dataclass(frozen=True, slots=True)
class Effect:
    """One change that the source system has saved.

    `values` are named as the tool's arguments. It counts for an operation if it carries that
    operation's id or, where the source cannot store one, if it is new since the send.
    """

    values: Mapping[str, Any]
    """What was saved, named as the tool's arguments."""
    operation_id: str | None = field(default=None, kw_only=True)
    """The operation id that the source stored with it."""
    id: str | None = field(default=None, kw_only=True)
    """The source's own id for it."""
    status: Status = field(default=cast(Status, _Assumed("applied")), kw_only=True)
    """Or `"pending"` or `"failed"`. By default, `"applied"`."""
    # False where the source has a record that it saved these values, and holds others by now.
    is_current: bool = field(default=True, kw_only=True)
    # For a listing: when the source saved it, which of its users did, and whose it is.
    made_at: datetime | str | float | None = field(default=None, kw_only=True)
    made_by: str | None = field(default=None, kw_only=True)
    tenant: str | None = field(default=None, kw_only=True)

    @property
    def has_status(self) -> bool:
        """Whether a status was given. A source that gives its changes one may change it later."""
        return not isinstance(self.status, _Assumed)


class AlreadyApplied(Exception):
    """A fence came too late: the receiver has the operation id on record as applied."""


class Comparison(NamedTuple):
    """A reading is "unreadable" also if it worked and settles nothing. `detail` says which."""

    verdict: Literal["present", "absent", "pending", "reversed", "differs", "unreadable"]
    detail: str = ""
    effects: Sequence[Effect] = ()
    basis: Basis = "operation_id"

    @property
    def shows_nothing(self) -> bool:
        """The source was read and does not show this change, though it may show someone else's."""
        return self.verdict == "absent" or (self.verdict == "unreadable" and bool(self.effects))


def with_own_status(effect: Effect) -> Effect:
    """For a payment whose readback gives no status, though the source's item has one."""
    said = next(filter(None, map(effect.values.get, STATUS_FIELDS)), None)
    if effect.has_status or not isinstance(said, str):
        return effect
    word = " ".join(naming.words(said))
    status: Status = "failed" if word in _FAILED else "pending" if word in _PENDING else "applied"
    return replace(effect, status=status)


class Expected(NamedTuple):
    """The values that the source must show, with numbers and times as such."""

    values: Mapping[str, Any]
    currency: str | None
    is_state: bool = False  # the readback reports a record as it is, not a list of changes

    def differences(self, effect: Effect, *, loosely: bool = True) -> list[str]:
        different = [
            name
            for name, value in self.values.items()
            if not spelling.same(value, effect.values.get(name), name, loosely=loosely)
        ]
        shown = str(effect.values.get("currency", self.currency)).upper()
        return different + ["currency"] * bool(self.currency and shown != self.currency)


def baseline(effects: Sequence[Effect], expected: Expected, own_ids: Collection[str]) -> Baseline:
    """What the source shows before the send. `own_ids` name the record that the call acts on."""
    if len(effects) != 1 or effects[0].id is None:
        return {effect.id: "old" for effect in effects if effect.id}
    # A single item may be the record itself, which a write changes instead of adding another.
    effect, name = effects[0], effects[0].id
    if expected.differences(effect):
        return {name: "unset"}
    if not (expected.is_state or spelling.loose(name) in own_ids):
        return {name: "old"}
    respelt = [
        spelling.could_be_respelt(expected.values[field], effect.values.get(field), field)
        for field in expected.differences(effect, loosely=False)
    ]
    return {name: "set" if not respelt else "alike" if all(respelt) else "unlike"}


def _shown_in_part(effects: Sequence[Effect], expected: Expected) -> str:
    """Whoever looks into it must not conclude that nothing was written."""
    if not (expected.is_state and len(effects) == 1):
        return ""
    others = expected.differences(effects[0])
    saved = [name for name in expected.values if name not in others]
    if not (saved and others):
        return ""
    return f"it has the proposed {', '.join(saved)}, but another {', '.join(others)}"


def compare(
    effects: Sequence[Effect], operation_id: str, expected: Expected, before: Baseline | None
) -> Comparison:
    """Compare what the source shows with what was proposed."""
    own = [effect for effect in effects if effect.operation_id == operation_id]
    unlabelled = [effect for effect in effects if effect.operation_id is None]
    if before is None:
        if unlabelled and not own:
            return Comparison("absent", "changes that do not name their request do not count")
        before, unlabelled = {}, []
    if len(effects) > 1:  # so it is a list, and what was on it before is somebody else's
        unlabelled = [effect for effect in unlabelled if effect.id not in before]
    unlabelled = [effect for effect in unlabelled if before.get(effect.id or "") != "old"]
    for effect in own + unlabelled:
        if lacking := [name for name in expected.values if name not in effect.values]:
            advice = "`confirms` can leave out what the other system does not keep"
            return Comparison(
                "unreadable", f"the other system's answer lacks {', '.join(lacking)}; {advice}"
            )
    matching = [
        effect
        for effect in unlabelled
        if not expected.differences(effect, loosely=before.get(effect.id or "") != "unlike")
    ]
    basis: Basis = "unchanged" if expected.is_state and "set" in before.values() else "operation_id"
    if matching and not own:
        was = before.get(matching[0].id or "")
        basis = _BASES[was] if was else "state" if expected.is_state else "new_item"
    own += matching
    if not own:
        new = [each for each in unlabelled if each.id not in before and not expected.is_state]
        # It may be someone else's change, or ours gone wrong. Neither is proof.
        other = "the other system shows a new change that is not the proposed one"
        if new:
            return Comparison("unreadable", other, new)
        return Comparison("absent", _shown_in_part(unlabelled, expected))
    standing = [effect for effect in own if effect.status != "failed"]
    if not standing:
        return Comparison("reversed", "", own, basis)
    if len(standing) > 1:
        return Comparison("differs", f"it shows the effect {len(standing)} times", own, basis)
    if differences := expected.differences(standing[0]):
        return Comparison("differs", f"it shows another {', '.join(differences)}", own, basis)
    return Comparison("present" if standing[0].status == "applied" else "pending", "", own, basis)
