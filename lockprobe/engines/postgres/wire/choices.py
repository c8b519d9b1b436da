"""The settings that a client chooses at its login, which a replay has to choose with SET."""

import re
from collections.abc import Mapping

from psycopg.sql import Identifier

from lockprobe.engines.postgres.wire.binding import quoted

_FLAG = re.compile(r"(?<!\S)(?:-c\s*|--)(?P<name>[^\s=]+)=(?P<value>(?:\\.|\S)*)")
_SCHEMA = re.compile(r'"((?:[^"]|"")*)"|([^\s,]+)')
# No statement does anything else for these.
_OF_NO_ACCOUNT = re.compile(
    r"user|database|options|replication|_pq_\..*|application_name|client_(encoding|min_messages)"
)


def chosen_settings(parameters: Mapping[bytes, bytes]) -> dict[str, str]:
    given = {
        name.decode(errors="replace"): value.decode(errors="replace")
        for name, value in parameters.items()
    }
    flags = {
        flag["name"].replace("-", "_"): re.sub(r"\\(.)", r"\1", flag["value"])
        for flag in _FLAG.finditer(given.get("options", ""))
    }
    return {name.lower(): value for name, value in (*flags.items(), *given.items())}


def as_statements(settings: Mapping[str, str]) -> str:
    kept = (each for each in settings.items() if not _OF_NO_ACCOUNT.fullmatch(each[0]))
    return "; ".join(_set(name, value) for name, value in kept)


def _set(name: str, value: str) -> str:
    values = [value]
    if name == "search_path":  # To SET, each string is one schema.
        schemas = _SCHEMA.findall(value)
        values = [exact.replace('""', '"') or bare.lower() for exact, bare in schemas] or values
    target = name if name.isidentifier() else Identifier(*name.split(".")).as_string()
    return f"SET {target} = {', '.join(map(quoted, values))}"
