"""How long an HTTP service that limits requests asks its client to wait."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


def seconds_asked(headers: Mapping[str, str]) -> float | None:
    """`Retry-After` holds seconds or a date (RFC 9110, 10.2.3). None if it holds neither."""
    asked = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,15}(\.[0-9]{1,15})?", asked):
        return float(asked)
    if (until := _moment(asked)) is None:
        return None
    # The date is by the service's clock, which may differ from the gate's.
    now = _moment(headers.get("date", "")) or datetime.now(UTC)
    return max((until - now).total_seconds(), 0.0)


def _moment(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC)
