"""A call's Python values in the form in which they are compared."""

import dataclasses
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from sayso.tools.functions import to_json
from sayso.values.spelling import Unordered


def comparable(value: Any) -> Any:
    """As JSON, except that Decimals, times and sets stay what they are."""
    if value is None or type(value) in (str, int, bool) or isinstance(value, (Decimal, datetime)):
        return value
    if isinstance(value, BaseModel):
        try:
            return comparable(value.model_dump(by_alias=True, round_trip=True))
        except TypeError:  # pydantic cannot dump a set of models as Python values
            return comparable(dict(value))
    if dataclasses.is_dataclass(value):
        return {f.name: comparable(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        names = to_json(dict.fromkeys(value))
        return dict(zip(names, map(comparable, value.values()), strict=False))
    if isinstance(value, set | frozenset):
        return Unordered(map(comparable, value))
    return list(map(comparable, value)) if isinstance(value, list | tuple) else to_json(value)
