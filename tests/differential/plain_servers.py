"""What the second runner asks of each server, through the bare drivers.

`stuck` gives each waiting session with those that may be in its way. It names a session only once
the server has looked for a deadlock in that wait. Where it can, it reads what lockprobe does not.
"""

from contextlib import ExitStack, closing, contextmanager

import psycopg
import pymysql
from pymysql.constants import CLIENT

DATABASE = "second_runner"


class Postgres:
    """Joins `pg_locks` to itself, where lockprobe asks `pg_blocking_pids`."""

    Error = psycopg.Error
    deadlock = "40P01"
    pace = 0.002
    WAITS = """
        WITH locks AS MATERIALIZED (
            SELECT pid, granted, mode, coalesce(
                'transaction ' || transactionid, 'tuple (' || page || ',' || tuple || ')'
            ) AS target FROM pg_locks
        )
        SELECT wanted.pid, wanted.mode, target, array_agg(other.pid)
        FROM locks wanted JOIN locks other USING (target)
        WHERE NOT wanted.granted AND other.pid <> wanted.pid
          AND (other.granted OR target LIKE 'tuple%')
        GROUP BY 1, 2, 3
    """

    def __init__(self, options):
        self._options = {**options, "autocommit": True, "prepare_threshold": None}
        self._admin = psycopg.connect(**self._options)
        self._admin.execute(f"CREATE DATABASE {DATABASE}")
        self._names, self._notices = {}, {}

    def close(self):
        self._admin.execute(f"DROP DATABASE {DATABASE} WITH (FORCE)")
        self._admin.close()

    @staticmethod
    def code(error):
        return error.sqlstate

    @contextmanager
    def sessions(self, setup, level, names):
        with self._connect() as connection:
            connection.execute(";".join(("DROP TABLE IF EXISTS t", *setup)))
        sessions = {name: self._session(level) for name in names}
        self._names = {each.info.backend_pid: name for name, each in sessions.items()}
        with ExitStack() as stack:
            for each in sessions.values():
                stack.callback(self._end, each)
            yield sessions

    def stuck(self):
        # A backend sends this notice when its one deadlock check has found nothing.
        return {
            self._names[pid]: {self._names[other] for other in others}
            for pid, mode, target, others in self._admin.execute(self.WAITS)
            if f"still waiting for {mode} on {target} " in self._notices.get(pid, "")
        }

    def _connect(self):
        return psycopg.connect(**{**self._options, "dbname": DATABASE})

    def _session(self, level):
        connection = self._connect()
        pid = connection.info.backend_pid
        connection.add_notice_handler(
            lambda said: self._notices.update({pid: said.message_primary})
        )
        connection.execute(
            f"SET default_transaction_isolation = '{level}'; SET deadlock_timeout = '1ms';"
            " SET log_lock_waits = on; SET client_min_messages = log"
        )
        return connection

    def _end(self, connection):
        connection.cancel_safe()
        with connection.lock:
            connection.close()


class Innodb:
    """Takes waits from `INNODB_TRX`, where lockprobe reads the status text or `data_locks`."""

    Error = pymysql.Error
    deadlock = "1213"
    # The server fills that table anew when nobody has read it for 100 ms.
    pace = 0.11

    def __init__(self, options):
        self._options = {**options, "autocommit": True, "client_flag": CLIENT.FOUND_ROWS}
        self._admin = pymysql.connect(**self._options)
        self._ask(f"CREATE DATABASE {DATABASE}")
        self._admin.select_db(DATABASE)
        self._names = {}

    def close(self):
        self._ask(f"DROP DATABASE {DATABASE}")
        self._admin.close()

    @staticmethod
    def code(error):
        return str(error.args[0])

    @contextmanager
    def sessions(self, setup, level, names):
        for sql in ("DROP TABLE IF EXISTS t", *setup, "ANALYZE TABLE t"):
            self._ask(sql)
        start = f"SET SESSION TRANSACTION ISOLATION LEVEL {level}"
        sessions = {
            name: pymysql.connect(**self._options, database=DATABASE, init_command=start)
            for name in names
        }
        self._names = {each.thread_id(): name for name, each in sessions.items()}
        try:
            yield sessions
        finally:
            for thread in self._names:
                self._ask(f"KILL {thread}")

    def _waits(self, pairs):
        """`pairs` is a query for each request that waits, and each transaction in its way."""
        waits = {}
        for waiter, blocker in self._ask(f"""
            SELECT waiter.trx_mysql_thread_id, blocker.trx_mysql_thread_id
            FROM information_schema.INNODB_TRX waiter
            JOIN ({pairs}) pairs ON pairs.request = waiter.trx_requested_lock_id
            JOIN information_schema.INNODB_TRX blocker ON blocker.trx_id = pairs.trx
            WHERE waiter.trx_state = 'LOCK WAIT'
        """):
            if waiter != blocker and blocker in self._names:
                waits.setdefault(self._names[waiter], set()).add(self._names[blocker])
        return waits

    def _ask(self, sql):
        with self._admin.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall()


class Mariadb(Innodb):
    # All that have only read share the id 0, so each of them counts as possibly in the way.
    PAIRS = """
        SELECT requested_lock_id AS request, blocking_trx_id AS trx
        FROM information_schema.INNODB_LOCK_WAITS
    """

    def stuck(self):
        # A waiter is counted after its own deadlock check, and until it wakes.
        before = self._counters()
        waits = self._waits(self.PAIRS)
        return waits if before == self._counters() and before[0] == len(waits) else {}

    def _counters(self):
        status = dict(self._ask("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock%waits'"))
        return int(status["Innodb_row_lock_current_waits"]), status["Innodb_row_lock_waits"]


class Mysql(Innodb):
    PAIRS = """
        SELECT requesting_engine_lock_id AS request, blocking_engine_transaction_id AS trx
        FROM performance_schema.data_lock_waits
    """
    ROUNDS = (
        "SELECT count FROM information_schema.INNODB_METRICS WHERE name = 'lock_deadlock_rounds'"
    )

    def __init__(self, options):
        super().__init__(options)
        self._seen, self._since_round = None, 0

    def stuck(self):
        # One thread looks for deadlocks, in rounds, and follows only one blocker of each waiter.
        # So a cycle may stand, but only a whole round that has passed it by proves that.
        [(round_before,)] = self._ask(self.ROUNDS)
        waits = self._waits(self.PAIRS)
        if waits != self._seen:
            self._seen, [(self._since_round,)] = waits, self._ask(self.ROUNDS)
        return {} if _has_cycle(waits) and round_before < self._since_round + 2 else waits


def _has_cycle(waits):
    """Those that wait for no other waiter are in no cycle. Take them away until none is left."""
    rest = {name: blockers for name, blockers in waits.items() if blockers & waits.keys()}
    return bool(rest) if rest == waits else _has_cycle(rest)


def connect(engine, options):
    return closing({"postgres": Postgres, "mariadb": Mariadb, "mysql": Mysql}[engine](options))
