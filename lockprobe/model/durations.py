"""Lengths of time, as users and servers write them and as reports do."""

import re

_UNITS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(rf"(\d{{1,12}}\.?\d{{0,12}}|\.\d{{1,12}}) *({'|'.join(_UNITS)})")


def parse_seconds(text: str) -> float | None:
    """None if it is no length of time. A bare number counts seconds."""
    found = _DURATION.fullmatch(text.strip().lower())
    return round(float(found[1]) * _UNITS[found[2]], 6) if found else None


def show_seconds(seconds: float) -> str:
    return f"{seconds * 1000:g} ms" if seconds < 1 else f"{seconds:g} s"
