"""Who is the second person for a change that gives someone authority."""

from collections.abc import Sequence
from typing import NamedTuple

from sayso.kernel.administration.authority import Deciders
from sayso.kernel.model.principals import Principal
from sayso.kernel.model.review import Requesters, open_seats
from sayso.values.reasons import ADMIN

# For so long, those whom the asker has removed still count as people who could have been asked.
REMOVAL_DAYS = 30

_MOST_NAMED = 5


class Asking(NamedTuple):
    """Names are in full, as tenant/name."""

    parties: frozenset[str]  # the asker, whoever issued their token, and the one who gains
    hands: frozenset[str]  # everyone who may be behind the asker's account
    roles: Sequence[str]  # whose holders are asked if there is no second administrator
    needs_each: bool = True  # otherwise a holder of any one of them will do


def choose(
    asking: Asking, people: Sequence[Principal], removed: Sequence[Principal]
) -> Deciders | None:
    """`people` can sign in now. `removed` are as they were before the asker took their roles.

    1. Ask a second administrator, or else holders of the roles, whom the asker cannot be.
    2. If the asker has lately removed such people, wait: nobody gets to be alone that way.
    3. Repeat both with accounts that rest on the asker's word. They may well be other people,
       and if they are not, asking them is no worse than asking nobody. Holders come first here,
       or an administrator whom the asker has just made would go over their heads.
    """
    for is_strict in (True, False):
        barred = {it.name for it in people if not _may_second(it, asking, is_strict)}
        others = [it for it in people if it.name not in barred]
        if seats := _seats(asking, others, is_strict):
            return Deciders(seats, _ask(seats, others), frozenset(barred))
        gone = [it for it in removed if _may_second(it, asking, is_strict)]
        if _seats(asking, gone, is_strict):
            return Deciders({ADMIN: 1}, _stuck(gone), frozenset(barred), is_stuck=True)
    return None


def _may_second(person: Principal, asking: Asking, is_strict: bool) -> bool:
    is_tied = not person.hands.isdisjoint(asking.hands)
    # An account that nobody has confirmed counts as its inviter, even as a last resort.
    return person.full_name not in asking.parties and not (
        is_tied and (is_strict or person.inviters)
    )


def _seats(asking: Asking, people: Sequence[Principal], is_strict: bool) -> dict[str, int]:
    admin = {ADMIN: 1} if any(ADMIN in it.roles for it in people) else {}
    if not people or (admin and is_strict):
        return admin
    seats: dict[str, int] = {}
    anyone = Requesters(people[0].tenant, "", frozenset())
    for role in (it for it in asking.roles if it != ADMIN):
        # A role gets no seat if it has no holder, or if all of them are needed for other seats.
        is_wanted = asking.needs_each or not seats
        if is_wanted and not open_seats(seats | {role: 1}, people, anyone):
            seats[role] = 1
    return seats or admin


def _ask(seats: dict[str, int], people: Sequence[Principal]) -> str:
    if ADMIN in seats:
        return f"A second administrator must agree: {_names(people, ADMIN)}."
    asked = ", and ".join(f"{_names(people, role)} in {role}" for role in seats)
    return f"A second person must agree: {asked}."


def _stuck(gone: Sequence[Principal]) -> str:
    return (
        f"Whoever asks has removed or disabled {_names(gone)} in the last {REMOVAL_DAYS} days, and"
        " nobody else can be asked. Give them back what they had, or add an administrator on the"
        " gate's host with `sayso bootstrap`."
    )


def _names(people: Sequence[Principal], role: str | None = None) -> str:
    names = sorted({it.name for it in people if role is None or role in it.roles})
    return " or ".join(names[:_MOST_NAMED]) + " or others" * (len(names) > _MOST_NAMED)
