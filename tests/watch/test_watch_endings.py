"""However a watch or a wait comes to its end, what a look has shown is told."""

import signal
import subprocess
from pathlib import Path

import pytest

from lockprobe import InputError, api
from lockprobe.logs.recording import from_line
from lockprobe.report.watch import render_update
from tests.support import command, environment, until
from tests.watch.scene import roots

TAKE = "UPDATE accounts SET owner = 'holder' WHERE id = 70701"
WANT = "UPDATE accounts SET balance = 5 WHERE id = 70701"
STOPPED = "was still going on when the watch stopped"


def candidates(wait):
    return [wait.transaction(id).connection_id for id in wait.transactions[0].suspects]


def recorded(path):
    return [from_line(line) for line in path.read_text().splitlines()]


def test_a_pile_up_that_outlasts_the_duration_has_one_root(scene):
    holder = scene.client().run("BEGIN", TAKE)
    waiters = scene.queue(WANT, 120)
    viewer = scene.watch(duration=0.001)
    viewer.finish()
    for waiter in waiters:
        told = [(each.ending, roots(each)) for each in viewer.records(waiter)]
        assert told == [(None, [holder.id]), (STOPPED, [holder.id])]


def test_stop_leaves_time_for_the_second_look(scene):
    holder = scene.client().run("BEGIN", TAKE)
    scene.queue(WANT)
    viewer = scene.watch()
    viewer.live.stop()
    viewer.finish()
    told = [(each.ending, roots(each)) for each in viewer.incidents]
    assert told == [(None, [holder.id]), (STOPPED, [holder.id])]
    assert viewer.live.close().incidents == ()


@pytest.mark.on("postgres")
def test_a_signal_leaves_time_for_the_second_look(scene, tmp_path):
    holder = scene.client().run("BEGIN", TAKE)
    scene.queue(WANT)
    process = scene.start_command(tmp_path, interval="1h")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    assert f"behind connection {holder.id} {STOPPED}" in (tmp_path / "out").read_text()
    assert (tmp_path / "err").read_text().endswith("Showed 1 wait and 0 deadlocks.\n")


def test_closing_after_one_look_gives_a_candidate(scene, tmp_path):
    holder = scene.client().run("BEGIN", TAKE)
    scene.queue(WANT)
    began, ended = scene.watch(output=tmp_path / "waits").live.close().incidents
    assert (roots(began), candidates(began), ended.ending) == ([], [holder.id], STOPPED)
    assert recorded(tmp_path / "waits") == [began, ended]
    (explained,) = api.explain(tmp_path / "waits").incidents
    assert candidates(explained) == [holder.id]


def test_a_wait_that_only_one_look_shows(scene):
    holder = scene.client().run("BEGIN", TAKE)
    (waiter,) = scene.queue(WANT)
    viewer = scene.watch(unmasked=True)
    holder.run("COMMIT")
    waiter.sent.result()
    viewer.look(2)
    began, ended = viewer.incidents
    assert (began.transactions[0].sql, roots(began), candidates(began)) == (WANT, [], [holder.id])
    assert (ended.key, ended.ending) == (began.key, "ended")
    text = render_update(viewer.update, 100)
    assert 0 < text.index(f"not known: perhaps connection {holder.id}") < text.index("wait ended")


def test_a_lost_connection_holds_nothing_back(scene):
    holder = scene.client().run("BEGIN", TAKE)
    (waiter,) = scene.queue(WANT)
    name = scene.observer()
    viewer = scene.watch_as(name)
    scene.kill(*scene.connections_of(name))
    until(lambda: not scene.connections_of(name))
    viewer.look()
    (first,) = viewer.incidents
    assert (roots(first), candidates(first)) == ([], [holder.id])
    viewer.until(lambda: roots(viewer.records(waiter)[-1]) == [holder.id])
    assert {each.key for each in viewer.incidents} == {first.key}


@pytest.mark.parametrize("lasts", [True, False])
def test_a_wait_that_begins_in_the_middle_of_a_look(scene, monkeypatch, lasts):
    """The look has read the waiter's previous statement, which did not wait."""
    holder, waiter = scene.client().run("BEGIN", TAKE), scene.client().run("SELECT 'before'")
    viewer = scene.watch(unmasked=True)
    connection = viewer.live._monitor._connection
    query = connection.query
    # PostgreSQL's locks are read only if somebody was waiting already.
    (other,) = scene.queue(WANT)

    def query_and_then_wait(sql, *params):
        rows = query(sql, *params)
        if "PROCESSLIST" in sql or "pg_stat_activity" in sql:
            monkeypatch.undo()
            waiter.send(WANT)
            scene.until_waiting(2)
        return rows

    monkeypatch.setattr(connection, "query", query_and_then_wait)
    viewer.look()
    if lasts:
        viewer.wait_of(waiter)
    holder.run("ROLLBACK")
    other.sent.result(), waiter.sent.result()
    viewer.look(2)
    told = [(each.transactions[0].sql, each.ending) for each in viewer.records(waiter)]
    sql = WANT if lasts else None
    assert told == [(sql, None), (sql, "ended")]


@pytest.mark.on("postgres")
def test_a_recording_that_fails_costs_no_wait(scene):
    holder = scene.client().run("BEGIN", TAKE)
    scene.queue(WANT)
    viewer = scene.watch(output="/dev/full")
    with pytest.raises(InputError, match="cannot write /dev/full: No space left"):
        viewer.finish()
    told = [(each.ending, roots(each)) for each in viewer.incidents]
    assert told == [(None, [holder.id]), (STOPPED, [holder.id])]


@pytest.mark.on("postgres")
def test_it_stops_once_its_output_is_lost_and_closes_the_recording(scene, tmp_path):
    scene.client().run("BEGIN", TAKE)
    scene.queue(WANT)
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            command("watch", scene.url(), "--output", tmp_path / "waits"),
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            env=environment(),
            timeout=300,
        )
    assert result.returncode == 3
    assert result.stderr.endswith("cannot write to standard output: No space left on device.\n")
    assert [each.ending for each in recorded(tmp_path / "waits")] == [None, STOPPED]
