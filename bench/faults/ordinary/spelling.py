"""Other ways to write the same thing, as a model finds them."""

from datetime import datetime, timedelta, timezone

from bench.faults.clock import dice

_NOTES = (
    *("Damaged item", "Damaged item.", "Item arrived damaged", "damaged item"),
    *("Refund, as the customer asked", "Second try: the item was damaged", "Damaged", ""),
)
_WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


def note() -> str:
    return dice().choice(_NOTES)


def identifier(plain: str) -> str:
    ways = [f"0{plain}", f"+{plain}", f"{plain}.0"] if plain.isdigit() else [plain.lower()]
    return dice().choice([*ways, f" {plain}", f"{plain} ", plain.translate(_WIDE)])


def number(whole: int) -> str | int:
    ways: list[str | int] = [whole, f"{whole}", f"{whole}.0", f"{whole}.00"]
    return dice().choice(ways)


def moment(at: datetime) -> str:
    zone = timezone(timedelta(hours=dice().choice([0, 0, 2, -5])))
    spelt = at.astimezone(zone).isoformat(timespec=dice().choice(["seconds", "milliseconds"]))
    return spelt.replace("+00:00", dice().choice(["Z", "+00:00"]))
