"""The file that an auditor keeps: people's public keys, and which writes must be signed."""

import json
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from typing import Annotated, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from sayso.kernel.model.proposals import Content
from sayso.values import passkeys
from sayso.values.passkeys import Passkey

HEADING = """\
# The passkeys that you trust. Keep this file away from the gate, and have each person read out
# their fingerprint before you rely on it.
#
# Say which writes must be signed. Otherwise a forger could just leave the signature out.
#
# [[expect]]
# tool = "pay_invoice"
# signatures = 1
"""


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class KeptKey(_Table):
    person: str
    tenant: str
    fingerprint: str
    gate: str
    public_key: str
    removed_at: AwareDatetime | None = None

    @model_validator(mode="after")
    def _has_its_fingerprint(self) -> Self:
        if passkeys.fingerprint(self.public_key) != self.fingerprint:
            raise ValueError("its fingerprint is not that of its public_key")
        return self

    @property
    def key(self) -> Passkey:
        return Passkey(self.fingerprint, self.tenant, self.person, self.gate, self.public_key)

    def as_toml(self) -> str:
        fields = self.model_dump(mode="json", exclude_none=True).items()
        return "\n[[passkeys]]\n" + "".join(f"{name} = {json.dumps(it)}\n" for name, it in fields)


class Expectation(_Table):
    tool: str
    signatures: Annotated[int, Field(ge=1)] = 1
    by: list[str] = []  # if it names people, only their signatures count
    since: datetime | None = None
    above: Annotated[Decimal, Field(allow_inf_nan=False)] | None = None
    currency: Annotated[str, Field(pattern="^[A-Z]{3}$")] | None = None
    argument: str = "amount"

    @model_validator(mode="after")
    def _names_a_currency(self) -> Self:
        if (self.above is None) != (self.currency is None):
            raise ValueError('above and currency go together, as in "10000.00" and "USD"')
        return self

    def is_in_force(self, time: datetime) -> bool:
        return self.since is None or time >= self.since.replace(tzinfo=self.since.tzinfo or UTC)

    def spares(self, call: Content | None) -> bool:
        """Only a call that is seen to be within the threshold."""
        if self.above is None or call is None or call.currency != self.currency:
            return False
        try:
            return Decimal(str(call.arguments.get(self.argument))).copy_abs() <= self.above
        except InvalidOperation:
            return False


class Approvers(_Table):
    passkeys: list[KeptKey] = []
    expect: list[Expectation] = []

    @model_validator(mode="after")
    def _has_each_key_once(self) -> Self:
        if len({each.fingerprint for each in self.passkeys}) < len(self.passkeys):
            raise ValueError("a passkey is listed twice")
        return self
