"""Two incidents from start to end: `watch`, and `explain` on its recording, name the holder."""

import json
import re

import pytest

from tests.support import cli, until

CLAIM = "SELECT * FROM outbox WHERE published_at IS NULL ORDER BY created_at LIMIT {} FOR UPDATE SKIP LOCKED"
WAITS, ENDED = r"{} \(.*\) waits", "{}'s wait .* ended"


def shown(folder, pattern, *clients):
    """The pattern has {} for each client's number."""
    wanted = [rf"connection {pattern.format(each.id)}" for each in clients]
    until(lambda: all(re.search(each, (folder / "out").read_text()) for each in wanted))


def afterwards(process, folder):
    """What watch printed, and explain's text and incidents. White space is evened out."""
    process.terminate()
    assert process.wait() == 0, (folder / "err").read_text()
    explained = cli("explain", folder / "waits.jsonl")
    assert explained.returncode == 0, explained.stderr
    data = json.loads(cli("explain", folder / "waits.jsonl", "--format", "json").stdout)
    texts = ((folder / "out").read_text(), explained.stdout)
    return *(" ".join(text.split()) for text in texts), data["incidents"]


@pytest.mark.on("mysql", "mariadb")
def test_the_outbox_incident(scene, tmp_path):
    scene.keep_history()
    published = ", ".join(f"({n}, {n})" for n in range(2000))
    scene.admin.run(
        "CREATE TABLE outbox (id INT AUTO_INCREMENT PRIMARY KEY, created_at INT, published_at INT, payload TEXT, KEY due (published_at, created_at))",
        f"INSERT INTO outbox (created_at, published_at) VALUES {published}, (3001, NULL), (3002, NULL)",
        "ANALYZE TABLE outbox",
    )
    worker = scene.client().run("BEGIN", CLAIM.format(100))
    process = scene.start_command(tmp_path, "--output", tmp_path / "waits.jsonl")
    app = scene.client().send("INSERT INTO outbox (created_at) VALUES (4000)")
    shown(tmp_path, WAITS, app)
    worker.run("UPDATE outbox SET published_at = 5000 WHERE id IN (2001, 2002)", "COMMIT")
    shown(tmp_path, ENDED, app)
    watched, explained, (incident,) = afterwards(process, tmp_path)

    root, _, victim = watched.partition(f"`- connection {app.id} ")
    assert f"connection {worker.id} (root on {scene.database}), idle in transaction" in root
    assert "a gap lock on outbox.due" in root
    assert CLAIM.format("?") in root.replace("| ", "")
    assert "INSERT INTO outbox" in victim
    waiter, holder = incident["transactions"]
    assert (waiter["waits_for"]["kind"], holder["waits_for"]) == ("gap", None)
    blamed = explained.partition(f"{holder['id']} (the root blocker)")[2]
    assert CLAIM.format("?") in blamed
    assert f"connection {worker.id}," in blamed


@pytest.mark.on("postgres")
def test_a_queue_behind_an_alter(scene, tmp_path):
    report = scene.client().run("BEGIN", "SELECT sum(balance) FROM accounts")
    process = scene.start_command(tmp_path, "--output", tmp_path / "waits.jsonl")
    migration = scene.client().send("ALTER TABLE accounts ADD COLUMN note TEXT")
    shown(tmp_path, WAITS, migration)
    readers = [scene.client().send("SELECT owner FROM accounts") for _ in range(3)]
    shown(tmp_path, WAITS, *readers)
    # If the report ended instead, the ALTER might hold its lock for long enough to be a new root.
    scene.kill(migration.id)
    shown(tmp_path, ENDED, migration, *readers)
    watched, explained, (queued, alter) = afterwards(process, tmp_path)

    assert f"new wait connection {report.id} " in watched
    assert "last ran SELECT sum(balance) FROM accounts" in watched
    for each in (migration, *readers):
        assert (
            watched.count(f"connection {each.id}'s wait behind connection {report.id} ended") == 1
        )
    assert [each["id"] for each in queued["transactions"][1:]] == [
        str(migration.id),
        str(report.id),
    ]
    assert alter["transactions"][-1]["sql"] == "SELECT sum(balance) FROM accounts"
    assert (
        explained.count(f"{report.id} (the root blocker)") == explained.count("root blocker") == 2
    )
