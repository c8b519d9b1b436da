"""A prepared transaction outlives its session. The scenario's are ended, and nobody else's."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from lockprobe import engines
from lockprobe.engines.innodb import scratch
from lockprobe.engines.innodb.xid import Xid, read_xa
from lockprobe.model.errors import ServerError
from lockprobe.model.script import Guards
from tests.servers.borrowed import account, endpoint_of, least_rights, run_cells, stuck_run
from tests.support import ACCOUNTS, is_innodb, until

LEVELS = ["read-committed", "repeatable-read"]
WRITE = "UPDATE accounts SET balance = 7 WHERE id = 30"
innodb = pytest.mark.on("mysql", "mariadb")


def preparing(engine, name, work=WRITE):
    if is_innodb(engine):
        return [f"XA START '{name}'", work, f"XA END '{name}'", f"XA PREPARE '{name}'"]
    return ["BEGIN", work, f"PREPARE TRANSACTION '{name}'"]


def scenario(**sessions):
    steps = (f"  - {name}: {sql}" for name, each in sessions.items() for sql in each)
    return ACCOUNTS + "steps:\n" + "\n".join(steps) + "\n"


def in_routines(statements):
    definitions = [f"CREATE PROCEDURE p{n}() {sql}" for n, sql in enumerate(statements)]
    return scenario(a=definitions + [f"CALL p{n}()" for n in range(len(statements))])


def stuck_after(**sessions):
    row = "UPDATE accounts SET balance = {} WHERE id = 10"
    return scenario(**sessions, holder=["BEGIN", row.format(1)], b=[row.format(2)], wait=["b"])


def outcomes(cells):
    return [(cell.reason, {str(step.outcome) for step in cell.steps}) for cell in cells]


def prepared(outside):
    if is_innodb(outside.engine):
        names = (row[3] for row in outside.query("XA RECOVER"))
        return sorted(name.decode() if isinstance(name, bytes) else name for name in names)
    return sorted(name for (name,) in outside.query("SELECT gid FROM pg_prepared_xacts"))


def await_detached(outside):
    """MariaDB keeps a prepared transaction with its connection, until it has noticed the end."""
    until(lambda: "thread id" not in open_transactions(outside))


def open_transactions(outside):
    status = outside.query("SHOW ENGINE INNODB STATUS")[0][2]
    entries = status.split("---TRANSACTION")
    return "".join(each for each in entries if "(PREPARED)" in each)


@contextmanager
def strangers(outside, name):
    """Another client's prepared transaction, which must still be there to commit."""
    outside.query("CREATE DATABASE till")
    outside.query(
        "CREATE TABLE sales (id INT PRIMARY KEY)",
        *preparing(outside.engine, name, "INSERT INTO sales VALUES (1)"),
        database="till",
    )
    try:
        if is_innodb(outside.engine):
            await_detached(outside)
        yield
    finally:
        commit = "XA COMMIT" if is_innodb(outside.engine) else "COMMIT PREPARED"
        sales = outside.query(f"{commit} '{name}'", "SELECT id FROM sales", database="till")
        outside.query("DROP DATABASE till")
    assert sales == [(1,)]


def clean(url):
    return list(engines.remove_leftovers(endpoint_of(url)))


def await_end_of_run(outside):
    """A killed client's connections take a moment to go."""
    if is_innodb(outside.engine):
        alive = "SELECT 1 FROM information_schema.schemata WHERE IS_USED_LOCK(schema_name)"
    else:
        alive = "SELECT 1 FROM pg_stat_activity WHERE application_name LIKE 'lockprobe%'"
    until(lambda: not outside.query(alive))


@pytest.mark.parametrize("work", [WRITE, "SELECT id FROM accounts FOR UPDATE", "SELECT 1"])
def test_the_next_cell_finds_the_rows_and_the_name_free(lab, work):
    text = scenario(a=preparing(lab.engine, "order 7", work))
    assert outcomes([lab.cell(text), lab.cell(text)]) == [(None, {"ok"})] * 2


@innodb
def test_one_that_a_routine_prepared_is_rolled_back_on_an_own_server(lab):
    text = in_routines(preparing(lab.engine, "hidden"))
    assert outcomes([lab.cell(text), lab.cell(text)]) == [(None, {"ok"})] * 2


@pytest.mark.on("postgres", "mysql")
def test_one_of_the_setup_lasts_until_the_steps_have_run(outside):
    setup = "".join(f"  - {sql}\n" for sql in preparing(outside.engine, "early"))
    steps = "steps:\n  - a: SELECT id FROM accounts ORDER BY id FOR UPDATE SKIP LOCKED"
    cells = run_cells(outside.url(), ACCOUNTS + setup + steps, LEVELS)
    assert [cell.steps[0].rows for cell in cells] == [((10,), (20,))] * 2
    assert (prepared(outside), outside.leftovers()) == ([], [])


def test_a_run_ends_its_own_and_those_of_its_replays_and_spares_anothers(outside):
    engine = outside.engine
    text = scenario(
        a=preparing(engine, "ours"),
        reader=preparing(engine, "empty", "SELECT 1"),
        unfinished=preparing(engine, "open", "DELETE FROM accounts WHERE id = 10")[:2],
        waiter=["DELETE FROM accounts WHERE id = 10"],
    )
    to_observe = ["SELECT ON performance_schema.* TO {}"] if is_innodb(engine) else []
    with strangers(outside, "theirs"), account(outside, least_rights(outside) + to_observe) as url:
        cells = run_cells(url, text, LEVELS)
        assert (prepared(outside), outside.leftovers()) == (["theirs"], [])
    assert outcomes(cells) == [(None, {"ok", "blocked"})] * 2
    assert {cell.steps[-1].waits[0].blocker for cell in cells} == {"unfinished"}


def test_runs_that_use_one_name_take_turns(outside):
    text = scenario(a=preparing(outside.engine, "same"), b=["SELECT 1"] * 20)
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: run_cells(outside.url(), text, LEVELS), range(3)))
    assert [outcomes(cells) for cells in runs] == [[(None, {"ok"})] * 2] * 3


@innodb
def test_a_scenario_whose_name_is_taken_stops_before_it_ends_the_others(outside):
    text = scenario(a=[*preparing(outside.engine, "taken"), "XA ROLLBACK 'taken'"])
    with strangers(outside, "taken"):
        [cell] = run_cells(outside.url(), text)
    assert cell.status == "failed"
    assert "another client of this server has an XA transaction named 'taken'" in cell.reason
    assert outside.leftovers() == []


@innodb
def test_one_that_a_routine_prepared_is_left_with_the_way_out(outside, monkeypatch):
    monkeypatch.setattr(scratch, "DROP_TIMEOUT", 1)
    text = in_routines(preparing(outside.engine, "hidden"))
    with pytest.raises(ServerError, match=r"XA RECOVER .* XA ROLLBACK"):
        run_cells(outside.url(), text)
    outside.query("XA ROLLBACK 'hidden'")
    await_end_of_run(outside)
    clean(outside.url())
    assert outside.leftovers() == []


@innodb
def test_a_name_that_a_routine_freed_and_another_took_is_spared(outside):
    with engines.open_engine(endpoint_of(outside.url()), Guards()) as engine:
        session = engine.open_setup()
        for sql in (
            "CREATE TABLE t (id INT PRIMARY KEY)",
            "CREATE PROCEDURE settle() XA COMMIT 'freed'",
            *preparing(outside.engine, "freed", "INSERT INTO t VALUES (1)"),
            "CALL settle()",
        ):
            assert session.execute(sql).error is None
        with strangers(outside, "freed"):
            engine.release(session)
            engine.empty()
            assert prepared(outside) == ["freed"]


def test_clean_ends_a_killed_runs_and_spares_anothers(outside, tmp_path):
    (tmp_path / "case.yaml").write_text(stuck_after(a=preparing(outside.engine, "ours")))
    rights = least_rights(outside) + ([] if is_innodb(outside.engine) else ["NOINHERIT"])
    with strangers(outside, "theirs"), account(outside, rights) as url:
        with stuck_run(outside, tmp_path / "case.yaml", url=url):
            assert clean(url) == []
        await_end_of_run(outside)
        assert prepared(outside) == ["ours", "theirs"]
        assert clean(url)[0].endswith("transaction 'ours'")
        assert (prepared(outside), outside.leftovers()) == (["theirs"], [])


@innodb
def test_clean_spares_a_name_that_another_has_taken_since(outside, tmp_path):
    (tmp_path / "case.yaml").write_text(
        stuck_after(
            a=preparing(outside.engine, "reused"),
            c=preparing(outside.engine, "ours", "DELETE FROM accounts WHERE id = 20"),
        )
    )
    with stuck_run(outside, tmp_path / "case.yaml"):
        pass
    await_end_of_run(outside)
    await_detached(outside)
    outside.query("XA ROLLBACK 'reused'")
    with strangers(outside, "reused"):
        with pytest.raises(ServerError, match=r"nothing proves .* run: XA ROLLBACK 'reused'$"):
            clean(outside.url())
        assert (prepared(outside), outside.leftovers()) == (["reused"], [])


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("xa start 'a'", ("START", Xid(b"a"))),
        ("/* why */ XA COMMIT \"a\", 'b' ONE PHASE;", ("COMMIT", Xid(b"a", b"b"))),
        (r"XA END 'it''s\n', 'é', 7", ("END", Xid(b"it's\n", "é".encode(), 7))),
        ("XA PREPARE X'00ff', b'1000001', 0x10", ("PREPARE", Xid(b"\0\xff", b"A", 16))),
        ("XA ROLLBACK 0x161, ''", ("ROLLBACK", Xid(b"\x01a"))),
        ("XA RECOVER CONVERT XID", None),
        ("XA START @name", None),
        ("SELECT 'XA START', xa FROM t", None),
    ],
)
def test_the_name_is_read_however_it_is_spelt(sql, expected):
    assert read_xa(sql) == expected
    if expected:
        assert read_xa(f"XA END {expected[1]}") == ("END", expected[1])
