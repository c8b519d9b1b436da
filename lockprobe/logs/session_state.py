"""What outlasts a connection's transactions and bears on its locks: settings and session locks."""

import re

from lockprobe.model.names import EngineName
from lockprobe.sql.statement import Statement

_SETTING = re.compile(r"isolation|lock_(?:wait_)?timeout|autocommit|foreign_key_checks|search_path")
_LOCK_CALL = re.compile(
    r"\b(?:(?P<takes>pg_(?P<tries>try_)?advisory_lock|get_lock)|pg_advisory_unlock|release_lock)"
    r"(?P<shared>_shared)?\s*\((?P<key>(?:[^()]|\([^()]*\))*)\)"
)
_RELEASES_ALL = re.compile(r"pg_advisory_unlock_all|release_all_locks|^discard all")
_TABLES = "LOCK TABLES"
_MOST_LOCKS = 30


class SessionState:
    def __init__(self, engine: EngineName) -> None:
        self._is_transactional = not engine.traits.ddl_commits
        """A rollback undoes a SET, and SET LOCAL and SET TRANSACTION are for the open one."""
        self._settings: dict[str, str] = {}
        self._committed = self._settings
        self._for_next: tuple[str, ...] = ()
        self._locks: list[tuple[str, str]] = []
        """Each key, with the statement that took it."""
        self._locks_before = self._locks

    @property
    def locks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(sql for _, sql in self._locks))

    @property
    def has_tables(self) -> bool:
        return any(key == _TABLES for key, _ in self._locks)

    def begin(self) -> tuple[str, ...]:
        """The statements that apply to a transaction that begins now."""
        for_this, self._for_next = self._for_next, ()
        return (*self._settings.values(), *self.locks, *for_this)

    def note(self, statement: Statement, *, in_transaction: bool) -> None:
        lower = statement.sql.lower()
        if statement.verb in ("SET", "RESET", "DISCARD"):
            self._note_setting(statement, lower)
            if not in_transaction:
                self.commit()
        if statement.verb == "LOCK" and statement.commits_first:
            self._locks = [*self._locks, (_TABLES, statement.sql)]
        elif statement.verb == "UNLOCK":
            self.unlock_tables()
        elif statement.verb in ("SELECT", "DISCARD", "DO", "SET", "WITH"):
            self._note_locks(statement.sql, lower)

    def commit(self) -> None:
        self._committed = self._settings

    def roll_back(self) -> None:
        if self._is_transactional:
            self._settings = self._committed

    def unlock_tables(self) -> None:
        self._release(_TABLES)

    def next_message(self) -> None:
        self._locks_before = self._locks

    def message_failed(self) -> None:
        self._locks = self._locks_before

    def _note_setting(self, statement: Statement, lower: str) -> None:
        names = " ".join(_SETTING.findall(lower))
        is_local = self._is_transactional and statement.starts("SET (LOCAL|TRANSACTION)")
        if statement.starts("(RESET|DISCARD) ALL "):
            self._settings = {}
        elif not names or is_local or statement.has(r"GLOBAL|PERSIST\w*"):
            return
        elif statement.starts("SET (TRANSACTION|@@ (TX|TRANSACTION)_ISOLATION) "):
            self._for_next = (statement.sql,)
        else:
            self._settings = {key: sql for key, sql in self._settings.items() if key != names}
            is_default = names == "autocommit" and statement.autocommit
            if statement.verb == "SET" and not is_default:
                self._settings[names] = statement.sql

    def _note_locks(self, sql: str, lower: str) -> None:
        if _RELEASES_ALL.search(lower):
            self._locks = [each for each in self._locks if each[0] == _TABLES]
        for call in _LOCK_CALL.finditer(lower):
            key = re.sub(r"::\w+|['\s]", "", call["key"]) + (call["shared"] or "")
            if call["takes"] == "get_lock":
                key = key.rpartition(",")[0]
            if not call["takes"]:
                self._release(key)
            # The log does not say whether a try succeeded, and a poll may try for ever.
            elif not (call["tries"] and (key, sql) in self._locks):
                self._locks = [*self._locks, (key, sql)][-_MOST_LOCKS:]

    def _release(self, key: str) -> None:
        last = [at for at, (held, _) in enumerate(self._locks) if held == key][-1:]
        self._locks = [each for at, each in enumerate(self._locks) if at not in last]
