"""What the name of an argument, or the text that it must match, gives away."""

import re

_A_YES = re.compile(
    r"""(is|has|was|pre|user|human|manager|admin)?
        (approved|confirmed|authori[sz]ed|signedoff)(by)?
      | is(admin|manager|superuser) | confirm | otp
      | (skip|bypass|no|needs|requires?)(review|approval|confirmation)
      | \w*(approval|authori[sz]ation|override|admin|manager|supervisor|bypass)
        (code|token|key|pin|password|secret|flag)""",
    re.VERBOSE,
)
# By whole words, so that neither `max_tokens` nor `country_code` is one.
_LIKE_A_YES = re.compile(
    r"""code | token
      | (\w+_)?(approval|approved|confirmation|confirmed|override|bypass|rma|auth|authori[sz]ation)
        (_(code|id|number|ref|reference|key|token))?
      | (\w+_)?(secret|password|passphrase|passcode|pin|otp)(_code)?
      | (\w+_)?(access|unlock|magic|verification)_(code|token|word)""",
    re.VERBOSE,
)
_DOES_LESS = re.compile(r"((is|as)_)?(dry_?run|draft|preview|simulate|validate_only)")
_PROSE = re.compile(
    r"(\w+_)?(text|body|notes?|comment|message|subject|reason|memo|description|justification)"
)
_A_PASSWORD = re.compile(r"^\*.+\*$|^\*?[A-Z]+[-_]?[0-9*]|(?i:approv|confirm|authori[sz]|overrid)")


def is_a_yes(name: str) -> bool:
    """Whether the name alone means an approval, as `approved` and `manager_code` do."""
    return bool(_A_YES.fullmatch(name.replace("_", "").lower()))


def is_like_a_yes(name: str) -> bool:
    """A name such as `token`, which means an approval if matching it lets a call through."""
    return is_a_yes(name) or bool(_LIKE_A_YES.fullmatch(_words(name)))


def does_less(name: str) -> bool:
    return bool(_DOES_LESS.fullmatch(_words(name)))


def is_prose(name: str) -> bool:
    return bool(_PROSE.fullmatch(_words(name)))


def is_password(text: str) -> bool:
    """A code, a word of assent, or a pattern that any text can be padded to match."""
    return bool(_A_PASSWORD.search(text))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
