"""What an argument's name says about it.

Declarations seldom say which argument is the place that money goes to and which is a note, so the
gate goes by the English words that APIs use. An argument with a name that is not known here
does not set a payment apart from another to the same place, so a person is asked.
"""

import re
from functools import lru_cache
from typing import Literal

Kind = Literal[
    "money",
    "detail",  # says which payment is meant, but names no record: a currency, a month, a quantity
    "place",  # a record, or a party
    "id",  # of something that is not known to be a place
    "own_id",  # perhaps of the call itself, and then made up afresh for each try
    "prose",
]


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_IDS = _set("id uuid uid guid number no nr num")
_HANDLES = _IDS | _set("name ref code key slug handle")  # as in `invoice_ref`
_PLACES = _set(
    "account iban order invoice payment charge card subscription booking reservation ticket claim"
    " bill contract policy loan wallet store shop project team company shipment expense payout"
    " intent purchase sale line item product sku plan case job listing unit property vehicle"
    " to from source destination payee payer recipient beneficiary receiver creditor debtor who"
    " customer client vendor supplier merchant seller buyer partner contact employee worker driver"
    " user username member patient student guest tenant person email phone address domain host"
    " url path file repo channel"
)
_PARTIES = _set(
    "account iban wallet card to cc bcc destination payee recipient beneficiary receiver creditor"
    " email phone address url"
)
_OWN = _set("external reference request batch transaction txn operation call reason unique")
_PROSE = _set(
    "note memo reason why comment description message text body subject title summary detail"
    " remark purpose explanation justification narrative label metadata descriptor"
    " trace attempt retry timestamp requested created"
)
_MONEY = _set("amount total price cent fee sum")
_DETAILS = _set("currency quantity qty period month year week quarter installment instalment")
_NONCES = _set("idempotency nonce correlation dedupe")
# Lists with these names are sets in all but their type, and sources sort them as they like.
_UNORDERED = _set(
    "id uuid sku tag label member user role group email recipient assignee attendee permission"
    " scope file line item payment"
)


def words(name: str) -> list[str]:
    """`order_id` and `orderID` are both ["order", "id"]."""
    return [word.lower() for word in _WORD.findall(name)]


def _singular(name: str) -> list[str]:
    return [word if word.endswith("ss") else word.removesuffix("s") for word in words(name)]


@lru_cache(maxsize=1024)
def kind(name: str) -> Kind | None:
    parts = _singular(name)
    noun = [word for word in parts if word not in _HANDLES][-1:]
    if is_nonce(name):
        return "prose"
    if not _IDS.isdisjoint(parts[-1:]) and _DETAILS.isdisjoint(noun):
        is_place = not _PLACES.isdisjoint(noun)
        return "place" if is_place else "id" if _OWN.isdisjoint(noun) else "own_id"
    if not _PROSE.isdisjoint(parts):
        return "prose"
    if not _DETAILS.isdisjoint(noun):
        return "detail"
    if not _MONEY.isdisjoint(parts):
        return "money"
    if parts == ["name"]:
        return "own_id"  # a party's, or else the payment's own title
    return None if _PLACES.isdisjoint(noun) else "place"


def is_a_party(name: str) -> bool:
    """Whether it says where money, goods or words go."""
    return not _PARTIES.isdisjoint([word for word in _singular(name) if word not in _HANDLES][-1:])


def is_nonce(name: str) -> bool:
    return not _NONCES.isdisjoint(words(name))


def is_unordered(name: str) -> bool:
    return not _UNORDERED.isdisjoint(_singular(name)[-1:])
