"""Values as text, whether they come from SQL, from an answer or from a table."""

import re
from collections.abc import Container
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from lockprobe.model.values import Value

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_LONG_RUN = re.compile(r"[\w+/-]{20,}", re.ASCII)
_HEX = re.compile(r"(?<![a-zA-Z0-9])(?=\d*[a-fA-F])(?:[0-9a-f]{20,}|[0-9A-F]{20,})")
# A change of case or to a digit, a rare letter, or the first of three consonants.
_UNLIKE_A_WORD = re.compile(
    r"[a-zA-Z](?=\d)|\d(?=[a-zA-Z])|[a-z](?=[A-Z])|[A-Z](?=[A-Z][a-z])"
    r"|(?i:[jqxz]|(?=[b-df-hj-np-tv-xz]{3}).)"
)


def plain(value: Value) -> str | None:
    """One spelling for each value: drivers write a UUID with its hyphens or without."""
    if value is None:
        return None
    text = value.hex().upper() if isinstance(value, bytes) else str(value)
    return text.replace("-", "").lower() if _UUID.fullmatch(text) else text


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


@lru_cache(maxsize=10_000)
def is_random(text: str) -> bool:
    """A token, a hash or a UUID, which no other request would have."""
    runs = () if " " in text else _LONG_RUN.findall(text)
    varied = (run for run in runs if len(set(run)) >= 8)  # A tree's path is mostly zeros.
    return bool(_UUID.fullmatch(text)) or any(
        _HEX.search(run) or len(_UNLIKE_A_WORD.findall(run)) > 0.3 * len(run) for run in varied
    )


@lru_cache(maxsize=10_000)
def is_fleeting(text: str) -> bool:
    """A time or a token, which differs from one run to the next."""
    return bool(_MOMENT.match(text)) or is_random(text)


def are_alike(one: str | None, other: str | None, seconds: float) -> bool:
    if one is None or other is None:
        return False
    if (then := _MOMENT.match(one)) and (now := _MOMENT.match(other)):
        try:
            apart = datetime.fromisoformat(then[0]) - datetime.fromisoformat(now[0])
        except ValueError:
            return False
        return abs(apart.total_seconds()) <= seconds
    return is_random(one) and is_random(other)


@lru_cache(maxsize=10_000)
def rank(text: str) -> tuple[Decimal, str]:
    return (Decimal(text), "") if is_number(text) else (Decimal("Infinity"), text)


def unlike(text: str, taken: Container[str | None]) -> str:
    """Of the same length and form."""
    ends = (f"{number:x}" for number in range(1 << 16))
    others = (text[: -len(end)] + end for end in ends)
    return next(other for other in others if other != text and plain(other) not in taken)
