"""Ends the scenario's XA transactions, which outlive their sessions, and nobody else's.

XA names are server-wide, and the server does not say who owns one. So a name counts as the
scenario's only on the server's word:

- In a run, XA START or XA END has succeeded with it on one of the scenario's sessions, and the
  transaction has not been seen to end, there or in InnoDB's list.
- After a run was killed, the name may have been freed and taken again. So each is noted in the
  scratch database with its InnoDB transaction id, which is never used twice, and counts only while
  InnoDB lists that transaction as prepared.

None of this needs XA RECOVER, which on MySQL takes XA_RECOVER_ADMIN.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing

from lockprobe.engines.innodb.connection import Connection
from lockprobe.engines.innodb.status import read_status
from lockprobe.engines.innodb.xid import Xid, read_xa
from lockprobe.engines.protocol import Refused, Reply
from lockprobe.model.errors import ServerError

_NOTES = "lockprobe_xa"
_NO_SUCH_TABLE = {"1049", "1146"}
_UNKNOWN_NAME = "1397"
_WRONG_STATE = "1399"
_NAME_IN_USE = "1440"
_ROLLED_BACK = {"1402", "1613", "1614"}
_DETACH_WITHIN = 30

Execute = Callable[[str], Reply]


class XaTransactions:
    """The XA transactions of one scratch database. Sessions call it from their own threads."""

    def __init__(self, database: str, connect: Callable[[], Connection], *, borrowed: bool) -> None:
        self.sessions_by_trx: dict[str, int] = {}
        """By InnoDB's transaction id, the connection id of the session that ran it.

        MySQL shows no connection for a transaction once it is prepared.
        """
        self._database = database
        self._connect = connect
        self._borrowed = borrowed
        self._has_notes = False
        self._open: dict[Xid, str] = {}
        """With InnoDB's transaction id, where it has one that lasts."""
        self._latest: dict[int, Xid] = {}

    def send(self, session_id: int, sql: str, execute: Execute) -> Reply:
        reply = execute(sql)
        code = reply.error.code if reply.error else None
        match read_xa(sql):
            case ("START" | "BEGIN" | "END") as verb, xid if code is None:
                self._open[xid] = ""
                self._latest[session_id] = xid
                if verb == "END":  # It can do no more work, and is not prepared yet.
                    self._note(session_id, xid)
            case "START" | "BEGIN", xid if code == _NAME_IN_USE and self._is_a_strangers(xid):
                # The scenario's XA COMMIT or XA ROLLBACK would end the other's transaction.
                raise ServerError(
                    f"another client of this server has an XA transaction named {xid}. Give the"
                    " scenario's another name or, if a killed run left it, run `lockprobe clean`."
                )
            case "COMMIT" | "ROLLBACK", xid if code is None or code in _ROLLED_BACK:
                self._forget(xid)
        return reply

    def let_go(self, session_id: int, execute: Execute) -> None:
        """Ends the one that a closing session is still in, where a plain ROLLBACK is refused."""
        xid = self._latest.pop(session_id, None)
        if xid and (error := execute("ROLLBACK").error) and error.code == _WRONG_STATE:
            execute(f"XA END {xid}")
            if not execute(f"XA ROLLBACK {xid}").error:
                self._open.pop(xid, None)

    def roll_back(self, admin: Connection) -> None:
        """For when the sessions have been closed."""
        if self._borrowed and self._open:
            prepared = _await_detached(admin, self._open.values())
            for xid, trx_id in self._open.items():
                if not trx_id or trx_id in prepared:  # Otherwise a routine has ended it.
                    _roll_back(admin, xid)
        # On a server of our own all are the scenario's, also those that a routine prepared.
        elif not self._borrowed and (names := _recover(admin)):
            _await_detached(admin, None)
            for xid in names:
                _roll_back(admin, xid)
        if self._has_notes:
            admin.query(f"DROP TABLE IF EXISTS {self._database}.{_NOTES}")
        self._has_notes = False
        self._open.clear()
        self.sessions_by_trx.clear()

    def _is_a_strangers(self, xid: Xid) -> bool:
        ours = {(each.gtrid, each.bqual) for each in tuple(self._open)}
        return self._borrowed and (xid.gtrid, xid.bqual) not in ours

    def _note(self, session_id: int, xid: Xid) -> None:
        with closing(self._connect()) as admin:
            # One that wrote nothing has no lasting id, and is no longer listed once it is detached.
            written = (trx for trx in read_status(admin, ()).transactions if trx.undo_entries)
            trx_id = next((trx.id for trx in written if trx.thread_id == session_id), "")
            if trx_id:
                self._open[xid] = trx_id
                self.sessions_by_trx[trx_id] = session_id
            if self._borrowed:
                table = f"{self._database}.{_NOTES}"
                admin.query(
                    f"CREATE TABLE IF NOT EXISTS {table}"
                    " (xid VARBINARY(300) PRIMARY KEY, trx_id VARCHAR(20) NOT NULL)"
                )
                self._has_notes = True
                admin.query(f"REPLACE INTO {table} VALUES (%s, %s)", [str(xid), trx_id])

    def _forget(self, xid: Xid) -> None:
        self._open.pop(xid, None)
        if self._has_notes:
            with closing(self._connect()) as admin:
                admin.query(f"DELETE FROM {self._database}.{_NOTES} WHERE xid = %s", [str(xid)])


def roll_back_noted(admin: Connection, database: str) -> tuple[list[Xid], list[Xid]]:
    """A killed run's: those that it rolled back, and the names in use that it had no proof of."""
    notes = dict(_read_notes(admin, database))
    prepared = _await_detached(admin, notes.values()) if notes else set()
    proved = [xid for xid, trx_id in notes.items() if trx_id in prepared]
    for xid in proved:
        _roll_back(admin, xid)
    return proved, [xid for xid in notes if xid not in proved and _is_in_use(admin, xid)]


def _read_notes(admin: Connection, database: str) -> Iterator[tuple[Xid, str]]:
    try:
        rows = admin.query(f"SELECT xid, trx_id FROM {database}.{_NOTES}")
    except Refused as error:
        if error.code in _NO_SUCH_TABLE:
            return
        raise
    for row in rows:
        # Parsed, not trusted: the scenario's account can write to the table.
        if statement := read_xa(f"XA END {row.xid.decode(errors='replace')}"):
            yield statement[1], row.trx_id


def _recover(admin: Connection) -> set[Xid]:
    rows = admin.query("XA RECOVER")
    if rows and isinstance(rows[0].data, str):  # MySQL sends the bytes as if they were text.
        rows = admin.query("XA RECOVER CONVERT XID")
        for row in rows:
            row.data = bytes.fromhex(row.data.removeprefix("0x"))
    return {
        Xid(row.data[: row.gtrid_length], row.data[row.gtrid_length :], row.formatid)
        for row in rows
    }


def _await_detached(admin: Connection, trx_ids: Collection[str] | None) -> set[str]:
    """A server lets go of a closed session's transaction in its own time. None waits for all.

    Returns the ids of the prepared transactions.
    """
    deadline = time.monotonic() + _DETACH_WITHIN
    while time.monotonic() < deadline:
        listed = read_status(admin, ()).transactions
        prepared = {trx.id for trx in listed if trx.is_prepared}
        awaited = prepared if trx_ids is None else trx_ids
        if not any(trx.thread_id and trx.id in awaited for trx in listed):
            return prepared
        time.sleep(0.01)
    raise ServerError("a session that has been closed is still in its XA transaction")


def _roll_back(admin: Connection, xid: Xid) -> None:
    try:
        admin.query(f"XA ROLLBACK {xid}")
    except Refused as error:
        if error.code not in (_UNKNOWN_NAME, *_ROLLED_BACK):
            raise


def _is_in_use(admin: Connection, xid: Xid) -> bool:
    try:
        admin.query(f"XA START {xid}")
    except Refused:
        return True
    admin.query(f"XA END {xid}")
    admin.query(f"XA ROLLBACK {xid}")
    return False
