"""Limits on attempts to sign in. They are kept in the database, so they hold across nodes."""

import ipaddress
import math

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import principals_sql
from sayso.identity.sign_in import accounts_sql
from sayso.node.runtime import Engine
from sayso.values.documents import key
from sayso.values.errors import SaysoError

LOCKS = ("sign-in",)  # for every write to the attempts or the trips

_WINDOW_SECONDS = 900
_MOST_FOR_NAME = 10
_MOST_FOR_ADDRESS = 100

Name = tuple[str, str]  # with its tenant first


class Throttled(SaysoError):
    status = 429
    code = "throttled"


async def count(engine: Engine, address: str, name: Name | None = None) -> None:
    """Call it before checking a password, so that guesses made in parallel are all counted."""

    def body(tx: Tx) -> float | None:
        attempts, until = accounts_sql.count_attempt(tx, _address_key(address), _WINDOW_SECONDS)
        if attempts > _MOST_FOR_ADDRESS:
            return until - tx.now
        if name is None:
            return None
        attempts, until = accounts_sql.count_attempt(tx, key("name", *name), _WINDOW_SECONDS)
        if attempts == _MOST_FOR_NAME + 1 and principals_sql.principal(tx, *name):
            audit_sql.record(tx, name[0], None, "sign_in_throttled", principal=name[1])
        return until - tx.now if attempts > _MOST_FOR_NAME else None

    if seconds := await engine.store.write(body, LOCKS):
        minutes = math.ceil(seconds / 60)
        raise Throttled(f"Too many attempts. Try again in {minutes} minute{'s' * (minutes > 1)}.")


def forgive(tx: Tx, address: str, name: Name) -> None:
    """After a good sign-in. The address regains only this attempt, or a guesser could reset it."""
    accounts_sql.uncount_attempt(tx, _address_key(address))
    accounts_sql.forget_attempts(tx, key("name", *name))


def _address_key(address: str) -> str:
    try:
        six = ipaddress.IPv6Address(address)
    except ValueError:
        return key("address", address)
    return key("address", str(six.ipv4_mapped or int(six) >> 64))  # one customer has a whole /64
