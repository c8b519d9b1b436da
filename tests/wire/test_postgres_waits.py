"""A relay is to the observer and the engine what a session is."""

import socket
from dataclasses import replace

import psycopg
import pytest

from lockprobe.model.names import Isolation
from lockprobe.model.results import Budget
from tests.support import until
from tests.wire.postgres_bench import SETTINGS, bench, executing, sent
from tests.wire.stepping import step, steps_of, texts

pytestmark = pytest.mark.on("postgres")
__all__ = ["bench"]
UPDATE = "UPDATE accounts SET balance = 0 WHERE id = 10"


def holder_of(bench, sql=UPDATE):
    session = bench.session()
    assert not session.execute(f"BEGIN; {sql}").error
    return session


def sending(*statements):
    return lambda db: [db.pgconn.exec_(sql.encode()) for sql in statements]


@pytest.mark.parametrize("asks", [False, True])
def test_the_notices_of_a_wait_reach_the_client_only_if_it_asked(bench, asks):
    def work(db):
        heard = []
        db.add_notice_handler(lambda notice: heard.append(notice.message_primary))
        db.execute(UPDATE)
        return heard

    holder = holder_of(bench)
    relay, heard = bench.start(work, options="-c client_min_messages=log" if asks else "")
    assert relay.receive()
    reply, blockers = bench.forward_until_it_waits(relay)
    until(lambda: relay.backend.notices)
    holder.execute("COMMIT")
    assert (blockers, reply.result().affected) == ([holder.backend.id], 1)
    assert any("still waiting" in each for each in heard.result()) == asks


def test_a_client_that_silences_notices_is_still_seen_to_wait(bench):
    holder = holder_of(bench)
    relay, _ = bench.start(sending(UPDATE), options="-c client_min_messages=warning")
    assert relay.receive()
    reply, blockers = bench.forward_until_it_waits(relay)
    holder.execute("COMMIT")
    assert (blockers, reply.result().affected) == ([holder.backend.id], 1)


def test_a_parse_waits_for_a_table_within_its_statement(bench):
    holder = holder_of(bench, "LOCK accounts")
    relay, _ = bench.start_asyncpg(lambda db: db.fetch("SELECT id FROM accounts WHERE id = $1", 10))
    assert relay.receive()
    assert relay.statement == "SELECT id FROM accounts WHERE id = $1"
    reply, blockers = bench.forward_until_it_waits(relay)
    holder.execute("COMMIT")
    reply.result()
    assert blockers == [holder.backend.id]


def test_two_pipelines_can_deadlock(bench):
    def updating(*ids):
        sql = "UPDATE accounts SET balance = 0 WHERE id = %s"
        return lambda db: db.cursor().executemany(sql, [[id] for id in ids])

    (first, _), (second, failure) = bench.start(updating(10, 20)), bench.start(updating(20, 10))
    step(first), step(second)
    assert first.receive()
    reply, blockers = bench.forward_until_it_waits(first)
    error = step(second).error
    assert (blockers, error.kind, reply.result().affected) == ([second.backend.id], "deadlock", 1)
    assert len(bench.engine.observer.deadlock(second.backend, [first.backend, second.backend])) == 2
    assert texts(steps_of(second))[0] == "ROLLBACK"
    assert isinstance(failure.exception(), psycopg.errors.DeadlockDetected)


def test_the_level_is_the_cells_unless_the_program_chooses(bench):
    def levels(work, **options):
        relay, _ = bench.start(
            work, replace(SETTINGS, isolation=Isolation.REPEATABLE_READ), **options
        )
        return [(relay.forward(), relay.isolation)[1] for _ in iter(relay.receive, False)]

    work = sending(
        *("SELECT 1", "BEGIN ISOLATION LEVEL SERIALIZABLE", "SELECT 1", "COMMIT"),
        *("SET default_transaction_isolation = 'read committed'", "SELECT 1"),
    )
    assert levels(work) == [
        "repeatable-read",
        *["serializable"] * 3,
        "repeatable-read",
        "read-committed",
    ]
    chosen = "-c default_transaction_isolation=serializable"
    assert levels(sending("SELECT 1"), options=chosen) == ["serializable"] * 2


def test_asking_for_the_level_takes_no_snapshot(bench):
    work = sending("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT count(*) FROM accounts")
    relay, _ = bench.start(work)
    step(relay)
    bench.rows("DELETE FROM accounts")
    assert step(relay).rows == ((0,),)


@pytest.mark.parametrize(
    ("guard", "options", "first", "seconds"),
    [
        (0.02, "", "SELECT 1", 0.02),
        (600, "-c lock_timeout=30", "SELECT 1", 0.03),
        (600, "", "SET lock_timeout = 40", 0.04),
    ],
    ids=["the guard", "at the login", "by SET"],
)
def test_a_timeout_names_its_budget(bench, guard, options, first, seconds):
    holder_of(bench)
    settings = replace(SETTINGS, lock_timeout=guard)
    steps, _ = bench.run(sending(first, UPDATE), settings, options=options)
    assert steps[-1][1].error.budget == Budget("lock_timeout", seconds)


def test_the_setup_has_no_time_limits(bench):
    relay, limit = bench.start(lambda db: db.execute("SHOW lock_timeout").fetchone(), None)
    relay.pass_all()
    assert limit.result() == ("0",)


def test_a_prepared_transaction_is_known_as_its_own(bench):
    relay, _ = bench.start(sending(f"BEGIN; {UPDATE}", "PREPARE TRANSACTION 'mine'"))
    steps_of(relay)
    prepared = bench.rows("SELECT transaction::text FROM pg_prepared_xacts WHERE gid = 'mine'")
    bench.rows("ROLLBACK PREPARED 'mine'")
    assert [tuple(relay.backend.prepared)] == prepared


@pytest.mark.parametrize(
    ("sql", "last"),
    [
        (f"BEGIN; {UPDATE}", "ROLLBACK"),
        ("SELECT pg_advisory_lock(1)", "SELECT pg_advisory_unlock_all()"),
        ("BEGIN; SELECT pg_advisory_lock(1)", "ROLLBACK; SELECT pg_advisory_unlock_all()"),
    ],
)
def test_a_client_that_goes_with_a_lock_keeps_it_until_its_turn(bench, sql, last):
    relay, result = bench.start(sending(sql))
    step(relay), result.result()
    locks = f"SELECT count(*) > 0 FROM pg_locks WHERE pid = {relay.backend.id}"
    assert relay.receive()
    assert (relay.statement, bench.rows(locks)) == (last, [(True,)])
    relay.forward()
    assert (relay.in_transaction, bench.rows(locks), relay.receive()) == (False, [(False,)], False)


def test_a_client_that_goes_with_no_lock_takes_its_backend_along(bench):
    relay, _ = bench.start(sending("SELECT pg_advisory_lock(1), pg_advisory_unlock(1)"))
    assert len(steps_of(relay)) == 1
    assert bench.rows(f"SELECT FROM pg_stat_activity WHERE pid = {relay.backend.id}") == []


@pytest.mark.parametrize("left", [UPDATE, "COPY accounts FROM STDIN"])
def test_a_statement_that_its_client_has_left_is_ended(bench, left):
    holder_of(bench)
    client, relay = bench.raw()
    client.sendall(sent("Q", left))
    client.shutdown(socket.SHUT_WR)
    relay.pass_all()
    assert bench.rows(f"SELECT FROM pg_stat_activity WHERE pid = {relay.backend.id}") == []


@pytest.mark.parametrize(
    ("left", "rows"),
    [("SELECT pg_sleep(0.3); DELETE FROM accounts", 0), ("COPY accounts FROM STDIN", 3)],
)
def test_what_a_client_sends_before_its_goodbye_runs_to_its_end(bench, left, rows):
    client, relay = bench.raw()
    client.sendall(sent("Q", left) + sent("X"))
    relay.pass_all()
    assert bench.rows("SELECT count(*) FROM accounts") == [(rows,)]


@pytest.mark.parametrize("is_held", [True, False])
def test_the_checkpoint_knows_of_its_writes_once_it_is_closed(bench, is_held):
    engine = bench.engine
    before, is_saved = engine.digest(), engine.save()
    relay, _ = bench.start(sending("SELECT 1", UPDATE))
    assert not engine.restore()
    steps_of(relay) if is_held else relay.pass_all()
    assert (engine.restore(), engine.digest() == before) == (is_saved, is_saved)


@pytest.mark.parametrize(("force", "code"), [(False, "57014"), (True, "57P01")])
def test_the_engine_can_end_its_statement(bench, force, code):
    holder_of(bench)
    client, relay = bench.raw()
    client.sendall(executing(UPDATE) + sent("S") + sent("X"))
    assert relay.receive()
    reply, _ = bench.forward_until_it_waits(relay)
    bench.engine.cancel(relay, force=force)
    assert (reply.result().error.code, relay.receive()) == (code, False)


def test_a_notification_reaches_a_client_that_is_idle(bench):
    def work(db):
        db.execute("LISTEN jobs")
        return [each.payload for each in db.notifies(stop_after=1, timeout=300)]

    relay, heard = bench.start(work)
    step(relay)
    bench.rows("NOTIFY jobs, 'new'")
    assert (relay.receive(), heard.result()) == (False, ["new"])


def test_a_long_pipeline_with_long_answers_passes_unheld(bench):
    def work(db):
        cursor = db.cursor()
        cursor.executemany("SELECT %s", [["x" * 20_000]] * 500, returning=True)
        return sum(len(each.fetchone()[0]) for each in cursor.results())

    relay, size = bench.start(work, None)
    relay.pass_all()
    assert size.result() == 10_000_000
