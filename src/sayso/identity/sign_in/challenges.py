"""Ask a passkey, and check its answer. A challenge works once, for one purpose and one browser."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from sayso.db.base import Tx
from sayso.identity.sign_in import passkeys_sql
from sayso.identity.sign_in.passkeys_sql import Stored
from sayso.kernel.model.principals import Principal
from sayso.node.runtime import Engine
from sayso.values import passkeys
from sayso.values.documents import Document, key
from sayso.values.errors import Conflict, Forbidden, InvalidInput
from sayso.values.passkeys import Assertion

Purpose = Literal["add", "sign_in", "approve"]

LOCKS = ("passkey-challenges",)

_Encoded = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]*$", max_length=16_000)]
_NOT_ACCEPTED = "The passkey's answer was not accepted, so nothing was done. Try again."


class Answer(BaseModel):
    """What the pages' script sends. A new key has an attestation, and no signature."""

    challenge: _Encoded
    credential: _Encoded
    client_data: _Encoded
    authenticator_data: _Encoded = ""
    signature: _Encoded = ""
    attestation: _Encoded = ""

    @property
    def assertion(self) -> Assertion:
        return Assertion(self.client_data, self.authenticator_data, self.signature)


def read(text: str) -> Answer:
    try:
        return Answer.model_validate_json(text)
    except ValidationError:
        message = "No passkey answered, so nothing was done. This needs JavaScript."
        raise InvalidInput(message, code="passkey_refused") from None


def not_accepted() -> Forbidden:
    return Forbidden(_NOT_ACCEPTED, code="passkey_refused")


def address(engine: Engine) -> str:
    if engine.address is None:
        raise Conflict(unavailable(engine), code="no_passkeys_here")
    return engine.address


def unavailable(engine: Engine) -> str:
    return (
        f"Passkeys cannot work on this gate, because {passkeys.unfit(engine.public_url)}. Whoever"
        " runs it must set that to https:// and a host's name, or to http://localhost and a port."
    )


def works(engine: Engine, it: Stored) -> bool:
    """One that a development gate took on nobody's word counts for nothing in production."""
    is_vouched_for = engine.development or it.operation_id is not None
    return it.standing == "confirmed" and is_vouched_for and it.key.gate == engine.address


def keys_of(tx: Tx, engine: Engine, person: Principal) -> list[Stored]:
    held = passkeys_sql.of_person(tx, person.tenant, person.name)
    return [each for each in held if works(engine, each)]


def pose(
    tx: Tx, engine: Engine, purpose: Purpose, browser: str, challenge: bytes, statement: str = ""
) -> Document:
    """Returns the options that every request to a browser's passkeys has."""
    host, encoded = passkeys.host_of(address(engine)), passkeys.encode(challenge)
    passkeys_sql.add_challenge(tx, key(purpose, browser, encoded), statement)
    return {
        "challenge": encoded,
        "timeout": passkeys.CHALLENGE_SECONDS * 1_000,
        "rpId": host,
        "userVerification": "required",
    }


def descriptors(keys: list[Stored]) -> list[Document]:
    return [{"type": "public-key", "id": each.credential_id} for each in keys]


def spend(tx: Tx, purpose: Purpose, browser: str, answer: Answer) -> str:
    """Returns the statement that it was posed with."""
    statement = passkeys_sql.take_challenge(tx, key(purpose, browser, answer.challenge))
    if statement is None:
        message = "This request to your passkey was used, or took too long. Try again."
        raise Forbidden(message, code="passkey_refused")
    return statement


def answering_key(tx: Tx, engine: Engine, answer: Answer) -> Stored:
    """For an answer whose challenge has just been spent."""
    it, challenge = passkeys_sql.with_credential(tx, answer.credential), answer.challenge
    if it is None:
        raise Forbidden("This gate does not know that passkey.", code="passkey_refused")
    count = passkeys.answers(answer.assertion, passkeys.decode(challenge), it.key, it.sign_count)
    if count is None:
        raise not_accepted()
    if not works(engine, it):
        waits = it.standing == "waits"
        why = "still waits for a second person to confirm it" if waits else "no longer works here"
        raise Forbidden(f"That passkey {why}.", code="passkey_refused")
    passkeys_sql.count_use(tx, it.key.fingerprint, count)
    return it
