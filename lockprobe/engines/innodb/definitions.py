"""The statements that make a database's objects again, from SHOW CREATE."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lockprobe.engines.innodb.connection import Connection, quoted
from lockprobe.engines.protocol import NoSnapshotError, Refused

NOT_UTF8 = "\N{REPLACEMENT CHARACTER}"
# An object keeps those of the session that made it.
_SETTINGS = ("sql_mode", "collation_connection", "time_zone")
_CODE = (
    "SELECT routine_type AS kind, routine_name AS name FROM information_schema.routines"
    " WHERE routine_schema = DATABASE() ORDER BY 1, 2",
    "SELECT 'VIEW' AS kind, table_name AS name FROM information_schema.views"
    " WHERE table_schema = DATABASE() ORDER BY 2",
    "SELECT 'TRIGGER' AS kind, trigger_name AS name FROM information_schema.triggers"
    " WHERE trigger_schema = DATABASE() ORDER BY action_order, 2",
    "SELECT 'EVENT' AS kind, event_name AS name FROM information_schema.events"
    " WHERE event_schema = DATABASE() ORDER BY 2",
)


@dataclass(frozen=True)
class Definition:
    kind: str
    name: str
    sql: str
    settings: Mapping[str, str]


def read_definition(owner: Connection, kind: str, name: str) -> Definition:
    shown = vars(owner.query(f"SHOW CREATE {kind} {quoted(name)}")[0])
    sql = next(shown[key] for key in shown if key.startswith(("create ", "sql original")))
    if sql is None or (kind != "TABLE" and NOT_UTF8 in sql):
        raise NoSnapshotError(f"the server does not show all of the {kind.lower()} {name}")
    settings = {"sql_mode": ""} | {key: shown[key] for key in _SETTINGS if key in shown}
    return Definition(kind, name, sql, settings)


def read_code(owner: Connection) -> Iterator[Definition]:
    """Routines, views, triggers and events."""
    for query in _CODE:
        yield from (read_definition(owner, each.kind, each.name) for each in owner.query(query))


def create_all(owner: Connection, definitions: Sequence[Definition]) -> None:
    """A view may need one that comes later, so those that fail get another turn."""
    settings: Mapping[str, str] = {}
    while definitions:
        failed = []
        for each in definitions:
            if each.settings != settings:
                settings = each.settings
                assignments = ", ".join(f"{name} = %s" for name in settings)
                owner.query(f"SET SESSION {assignments}", list(settings.values()))
            try:
                owner.query(each.sql)
            except Refused as error:
                failed.append(each)
                if each.kind != "VIEW" or len(failed) == len(definitions):
                    problem = f"the {each.kind.lower()} {each.name} cannot be made again: {error}"
                    raise NoSnapshotError(problem) from None
        definitions = failed
