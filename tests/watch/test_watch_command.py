"""`lockprobe watch` as a guest on somebody's server: what it prints, records and leaves alone."""

import json
import stat

import pytest

from lockprobe.logs.recording import from_line
from tests.support import cli, is_innodb, until
from tests.watch.scene import roots, statements

TAKE = "UPDATE accounts SET owner = 'Ann Private' WHERE id = 70701"
WANT = "UPDATE accounts SET balance = 5 WHERE id = 70701"


def test_a_signal_ends_it_cleanly_and_nothing_private_shows(scene, tmp_path):
    scene.keep_history()
    recording = tmp_path / "waits.jsonl"
    process = scene.start_command(tmp_path, "--output", recording)
    holder = scene.client().run("BEGIN", TAKE)
    scene.client().send(WANT)
    until(lambda: "new wait" in (tmp_path / "out").read_text())
    process.terminate()
    assert process.wait() == 0
    out, err = ((tmp_path / name).read_text() for name in ("out", "err"))
    assert "UPDATE accounts SET owner = ? WHERE id = ?" in out
    assert f"behind connection {holder.id} was still going on when the watch stopped" in out
    assert err.endswith("Showed 1 wait and 0 deadlocks.\n")
    for secret in ("Ann Private", "70701", scene.server.password):
        assert secret not in out + err + recording.read_text()
    assert stat.S_IMODE(recording.stat().st_mode) == 0o600
    assert [json.loads(line)["format"] for line in recording.read_text().splitlines()] == [1, 1]


@pytest.mark.on("postgres")
def test_a_recording_survives_a_kill_and_a_cut_line(scene, tmp_path):
    recording = tmp_path / "waits.jsonl"
    holder = scene.client().run("BEGIN", TAKE)
    waiter = scene.client().send(WANT)
    process = scene.start_command(tmp_path, "--output", recording)
    until(lambda: "new wait" in (tmp_path / "out").read_text())
    process.kill()
    process.wait()
    whole = recording.read_text()
    recording.write_text(whole + whole[:50])
    scene.watch(output=recording).wait_of(waiter)
    found = map(from_line, recording.read_text().splitlines())
    assert [each and roots(each) for each in found] == [[holder.id], None, [holder.id]]


def test_the_least_grants_are_enough_and_it_reconnects(scene):
    name = scene.observer()
    viewer = scene.watch_as(name)
    holder = scene.client().run("BEGIN", TAKE)
    waiter = scene.client().send(WANT)
    assert roots(viewer.wait_of(waiter)) == [holder.id]
    (id,) = scene.connections_of(name)
    if is_innodb(scene.engine):
        lock, unlock = "ACCOUNT LOCK", "ACCOUNT UNLOCK"
        assert f"thread id {id}," not in scene.server.query("SHOW ENGINE INNODB STATUS")[0][2]
    else:
        lock, unlock = "NOLOGIN", "LOGIN"
        assert scene.server.query(f"SELECT state FROM pg_stat_activity WHERE pid = {id}") == [
            ("idle",)
        ]
    scene.server.query(f"ALTER USER {name} {lock}")
    scene.kill(id)
    viewer.note("Still trying")
    scene.server.query(f"ALTER USER {name} {unlock}")
    viewer.note("Reconnected")
    assert roots(viewer.wait_of(scene.client().send(WANT))) == [holder.id]
    assert len(viewer.records(waiter)) == 1


def test_it_names_the_grant_that_an_account_lacks(scene):
    name = scene.account(*(["PROCESS ON *.*"] if is_innodb(scene.engine) else []))
    viewer = scene.watch_as(name)
    holder = scene.client().run("BEGIN", TAKE)
    wait = viewer.wait_of(scene.client().send(WANT))
    assert (roots(wait), statements(wait.roots[0])) == ([holder.id], ())
    assert wait.not_shown
    (grant,) = {
        note.partition("lockprobe needs ")[2].rstrip(".") for note in viewer.live.server.notes
    }
    scene.keep_history()
    scene.server.query(grant)
    assert scene.watch_as(name).live.server.notes == ()


def test_a_password_is_masked_even_when_nothing_else_is(scene):
    scene.client().run("BEGIN", TAKE)
    waiter = scene.client().send("UPDATE accounts SET owner = 'password=hunter2' WHERE id = 70701")
    assert "hunter2" not in repr(scene.watch(unmasked=True).wait_of(waiter))


@pytest.mark.on("postgres")
def test_a_client_s_text_cannot_act_on_the_terminal(scene, tmp_path):
    scene.client().run("BEGIN", f"{TAKE} /* \x1b[2J\nconnection 1 */")
    scene.client().send(WANT)
    scene.start_command(tmp_path, "--unmasked")
    until(lambda: "running" in (tmp_path / "out").read_text())
    assert f"{TAKE} /* \\x1b[2J connection 1 */" in (tmp_path / "out").read_text()


@pytest.mark.on("postgres")
def test_it_backs_off_while_its_queries_time_out(scene):
    viewer = scene.watch()
    scene.admin.run("BEGIN", "LOCK pg_catalog.pg_stat_database")
    assert "lock timeout" in viewer.note("Backing off")
    scene.admin.run("COMMIT")
    viewer.note("promptly again")
    assert viewer.live.problem is None


def test_a_duration_bounds_it(outside):
    result = cli("watch", outside.url(), "--duration", "300ms")
    assert (result.returncode, result.stdout) == (0, "")
    assert result.stderr.endswith("Showed 0 waits and 0 deadlocks.\n")


def test_a_first_connection_that_fails_is_exit_code_3(outside, tmp_path):
    result = cli("watch", outside.url(password="not-this-one"), "--output", tmp_path / "waits")
    assert result.returncode == 3
    assert "cannot connect" in result.stderr
    assert "not-this-one" not in result.stderr
    assert not (tmp_path / "waits").exists()


@pytest.mark.on("postgres")
def test_only_a_recording_is_added_to(outside, tmp_path):
    schema = tmp_path / "schema.sql"
    schema.write_text("CREATE TABLE t (n INT);")
    for path, message in ((schema, "is not a recording"), (tmp_path, "cannot write")):
        result = cli("watch", outside.url(), "--output", path)
        assert (result.returncode, message in result.stderr) == (2, True)
    assert schema.read_text() == "CREATE TABLE t (n INT);"


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("postgres", [], "needs a server's URL"),
        ("postgresql:///db?host={}", ["--interval", "soon"], "--interval takes a length of time"),
        ("postgresql:///db?host={}", ["--interval", "50ms"], "--interval must be from 0.2"),
        ("postgresql:///db?host={}", ["--duration", "0"], "--duration must be more than 0"),
    ],
)
def test_bad_input_is_exit_code_2(url, options, message, tmp_path):
    result = cli("watch", url.format(tmp_path), *options)
    assert (result.returncode, message in result.stderr) == (2, True)
