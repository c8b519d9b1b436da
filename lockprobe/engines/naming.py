"""The name that a run's scratch database and account share, by which leftovers are known."""

import re
import secrets
from collections.abc import Iterable

# No underscore: in a MySQL grant it is a wildcard, or not, depending on `partial_revokes`.
_PREFIX = "lockprobe"
_NAME = re.compile(rf"({_PREFIX}[0-9a-f]{{16}})(s[0-9]+)?")

NO_ACCOUNT_HINT = (
    "or pass --use-url-account to run the scenario's SQL with all the rights of the URL's account"
)


def new_name() -> str:
    return _PREFIX + secrets.token_hex(8)


def snapshot_name(run: str, number: int) -> str:
    return f"{run}s{number}"


def run_of(name: str) -> str | None:
    """The name of the run that this scratch database, account or snapshot belongs to."""
    found = _NAME.fullmatch(name)
    return found[1] if found else None


def snapshots_among(names: Iterable[str], run: str) -> list[str]:
    return sorted(name for name in names if name != run and run_of(name) == run)


def new_password() -> str:
    # The tail satisfies password policies that ask for every class of character. None of it is
    # escaped in a URL, which many programs take apart by hand.
    return secrets.token_urlsafe(24) + "aZ7."
