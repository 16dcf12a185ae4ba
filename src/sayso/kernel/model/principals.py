"""Who is acting, and the halts that can stop them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sayso.kernel.model.runs import Run
from sayso.values.errors import Conflict
from sayso.values.reasons import ADMIN

Kind = Literal["person", "agent", "service"]

# One spelling for each name, so that no two roles or tenants can look alike.
NAME = r"^[a-z0-9][a-z0-9_.@+-]{0,99}$"
PRINCIPAL_SPELLING = "lower-case letters, digits and _ . @ + - ' # & = ! ^ ~"
_LONGEST_NAME = 100
_PRINCIPAL_NAME = rf"[a-z0-9][a-z0-9_.@+'#&=!^~-]{{0,{_LONGEST_NAME - 1}}}"
THE_HOST = "the host"  # issues tokens without having one. No name has a space in it.


def name_of(text: object) -> str:
    if not isinstance(text, str) or not re.fullmatch(NAME, text):
        raise ValueError("must be one name: lower-case letters, digits and _ . @ + -")
    return text


def principal_name(text: object, *, in_any_case: bool = False) -> str:
    """People are named by their addresses, so this takes more than the name of a role does.

    An address means the same in either case, and however its accents are encoded.
    """
    given = text if isinstance(text, str) and len(text) <= 4 * _LONGEST_NAME else ""
    name = unicodedata.normalize("NFC", given.lower() if in_any_case or "@" in given else given)
    # Each letter that is not ASCII is checked as an "a". The Kelvin sign would become a "k".
    shape = "".join("a" if _is_foreign_letter(each) else each for each in name)
    is_plain = all(unicodedata.normalize("NFKC", each) == each for each in given)
    if not (is_plain and re.fullmatch(_PRINCIPAL_NAME, shape)):
        raise ValueError(f"must be one name: {PRINCIPAL_SPELLING}")
    return name


def is_principal_name(text: str) -> bool:
    """Whether it is spelt exactly as the gate would store it."""
    try:
        return principal_name(text) == text
    except ValueError:
        return False


def _is_foreign_letter(character: str) -> bool:
    return not character.isascii() and unicodedata.category(character) in ("Ll", "Lo", "Mn", "Mc")


@dataclass(frozen=True, slots=True)
class Principal:
    tenant: str
    name: str
    kind: Kind
    roles: frozenset[str]  # all that count now, granted or from groups
    owner: str | None = None
    disabled: bool = False
    group_roles: frozenset[str] = frozenset()  # those of `roles` that only a provider's groups give
    lapsed_roles: frozenset[str] = frozenset()  # from groups, and too old to count until a sign-in
    is_deputy: bool = False  # someone has named them for a period that has not ended
    covers: tuple["Cover", ...] = ()  # loaded only for whoever is acting or being notified
    # The full names of those who could hold this account, while nobody apart from them has agreed
    # to it. Other people are asked before it is to second a change of theirs.
    sponsors: frozenset[str] = frozenset()
    # Who invited it, until it is confirmed or given authority. Till then they count as one person.
    inviters: frozenset[str] = frozenset()

    def with_role(self, role: str) -> "Principal":
        return replace(self, roles=self.roles | {role}, group_roles=self.group_roles - {role})

    def without_role(self, role: str) -> "Principal":
        if role in self.group_roles | self.lapsed_roles:
            raise Conflict(
                f"{self.name} has the role {role} through a group at the sign-in provider."
                f" Change it there, or disable {self.name}.",
                code="role_from_group",
            )
        return replace(self, roles=self.roles - {role})

    @property
    def full_name(self) -> str:
        return f"{self.tenant}/{self.name}"

    @property
    def hands(self) -> frozenset[str]:
        """The full name of everyone who may be behind this account."""
        return self.sponsors | {self.full_name}

    def name_in(self, tenant: str) -> str:
        """How that tenant's records name them, since names are per tenant."""
        return self.name if self.tenant == tenant else self.full_name

    def holds(self, role: str) -> bool:
        return not self.disabled and role in self.roles

    def acts_as(self, role: str) -> bool:
        """An agent's roles let it call tools. They never let it run or inspect the gate."""
        return self.kind != "agent" and self.holds(role)

    @property
    def is_admin(self) -> bool:
        return self.acts_as(ADMIN)


@dataclass(frozen=True, slots=True)
class Cover:
    """A reviewer whose deputy someone is just now. Their roles never become the deputy's own."""

    appointment: str
    reviewer: Principal  # without covers of their own, so that there are no chains
    since: float


@dataclass(frozen=True, slots=True)
class Credential:
    """What a call or a decision was made with, as the record names it."""

    id: str
    kind: str  # "token", "run token", "session", "OAuth token", or a channel's "account"
    issued_by: str | None  # None if an earlier release did not record it
    channel: str  # "api", "embedded", "mcp", "inbox" or "slack"

    @property
    def on_record(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name in self.__slots__}


def local_names(in_full: Iterable[str], tenant: str) -> list[str]:
    """Names that are written as tenant/name, as this tenant's records write them."""
    return sorted(name.removeprefix(f"{tenant}/") for name in in_full)


@dataclass(frozen=True, slots=True)
class Identity:
    """What a checked credential proves. Nothing in a request's body can make one."""

    token_id: str
    caller: Principal
    initiator: str
    checked_at: float
    run: Run | None = None
    vouched_until: float | None = None  # for an OAuth access token, which is not stored
    credential: Credential | None = None
    issuers: frozenset[str] = frozenset()  # whoever had a hand in making its token, in full


@dataclass(frozen=True, slots=True)
class Halt:
    """A kill switch. It covers what matches every scope that is set."""

    id: str
    tenant: str | None
    tool: str | None
    build: str | None
    agent: str | None
    reason: str
    thrown_by: str
    responsible: str
    thrown_at: float
    thrown_in: str  # the tenant of whoever threw it
    kind: Literal["halt", "reconciliation"] = "halt"  # the second stops nothing; see `concerns`

    def covers(self, tenant: str, tool: str, build: str, parties: Sequence[str]) -> bool:
        is_that_code = self.tool in (None, tool) and self.build in (None, build)
        return is_that_code and self.covers_work_of(tenant, parties)

    def covers_work_of(self, tenant: str, parties: Sequence[str]) -> bool:
        """Its `agent` may be whoever asks, whoever handed the work down, or whom it is for."""
        is_theirs = self.tenant in (None, tenant) and self.agent in (None, *parties)
        return self.kind == "halt" and is_theirs
