"""`run --from --to`: only what changes, at each server's own default level."""

import json

import pytest

from tests.support import ACCOUNTS, cli

SCENARIOS = {
    "same": "  - a: SELECT id, now() FROM accounts",
    "gap": "  - a: BEGIN; SELECT * FROM accounts WHERE id = 15 FOR UPDATE\n  - b: INSERT INTO accounts (id) VALUES (15)",
    "reread": "  - a: BEGIN; SELECT balance FROM accounts WHERE id = 10\n  - b: UPDATE accounts SET balance = 7\n"
    "  - a: SELECT balance FROM accounts WHERE id = 10\n  - a: UPDATE accounts SET balance = 8\n  - a: SELECT 1",
    "nulls": "  - a: SELECT NULL AS n UNION SELECT 1 ORDER BY n",
}


@pytest.fixture
def folder(tmp_path):
    for name, steps in SCENARIOS.items():
        (tmp_path / f"{name}.yaml").write_text(f"{ACCOUNTS}steps:\n{steps}\n")
    return tmp_path


def changes(folder, *arguments):
    result = cli("run", ".", *arguments, "--output", "report.json", cwd=folder)
    assert result.returncode == 0, result.stdout + result.stderr
    scenarios = json.loads((folder / "report.json").read_text())["scenarios"]
    found = {
        each["name"]: [(change["kind"], change["step"]) for change in each["changes"]]
        for each in scenarios
    }
    return {name: listed for name, listed in found.items() if listed}, " ".join(
        result.stdout.split()
    )


def test_from_innodb_to_postgres(folder):
    found, text = changes(folder, "--from", "mariadb", "--to", "postgres")
    assert found == {"gap": [("unprotected", 2)], "nulls": [("rows", 1)], "reread": [("rows", 3)]}
    assert "at REPEATABLE READ to PostgreSQL" in text
    assert "before, it saw the snapshot of its transaction's first read" in text
    assert (
        text.index("get different rows")
        < text.index("Protection that is lost")
        < text.index("a gap lock")
    )


def test_the_other_way_at_one_level(folder):
    found, _ = changes(
        folder, "--from", "postgres", "--to", "mariadb", "--isolation", "repeatable-read"
    )
    assert found == {"gap": [("waits", 2)], "nulls": [("rows", 1)], "reread": [("unprotected", 4)]}


def test_the_same_error_that_now_undoes_the_transaction(tmp_path):
    inserts = (f"  - a: INSERT INTO accounts (id) VALUES ({key})\n" for key in (10, 11))
    (tmp_path / "on.yaml").write_text(f"{ACCOUNTS}steps:\n  - a: BEGIN\n{''.join(inserts)}")
    found, text = changes(tmp_path, "--from", "mariadb", "--to", "postgres")
    assert found == {"on": [("fails", 2)]}
    assert "after duplicate_key, rolling back the transaction" in text


def test_a_setting_is_one_side(folder):
    old, new = (f"mariadb+innodb_snapshot_isolation={value}" for value in ("OFF", "ON"))
    found, text = changes(folder, "--from", old, "--to", new)
    assert found == {"reread": [("fails", 4)]}
    assert "conflicts with b's step 2" in text


def test_a_servers_own_default_level_is_used(folder):
    found, _ = changes(
        folder, "--from", "postgres", "--to", "postgres+default_transaction_isolation=serializable"
    )
    assert found == {"reread": [("fails", 4), ("rows", 3)]}


def test_a_side_that_could_not_run_is_not_called_the_same(folder):
    result = cli(
        "run",
        folder,
        "--from",
        "postgres",
        "--to",
        "postgres+no_such_setting=1",
        "--source",
        "installed",
    )
    assert (result.returncode, "No step changes" in result.stdout) == (3, False)
    assert "no_such_setting" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--from", "postgres"], "go together"),
        (["--from", "postgres", "--to", "postgres"], "two different"),
        (["--db", "postgres+listen_addresses=*"], "cannot be set"),
        (["--db", "mysql://me:hunter2@localhost/shop+innodb_snapshot_isolation=ON"], "not a URL"),
    ],
)
def test_bad_usage(arguments, complaint):
    result = cli("run", "outbox", *arguments)
    assert (result.returncode, complaint in result.stderr, "hunter2" in result.stderr) == (
        2,
        True,
        False,
    )


def test_a_read_after_end_is_not_put_down_to_the_old_snapshot(tmp_path):
    (tmp_path / "ended.yaml").write_text(f"""{ACCOUNTS}steps:
  - a: BEGIN; SELECT id FROM accounts WHERE id = 10
  - a: {{postgres: END, innodb: COMMIT}}
{SCENARIOS["nulls"]}
""")
    found, text = changes(
        tmp_path, "--from", "postgres", "--to", "mariadb", "--isolation", "repeatable-read"
    )
    assert found == {"ended": [("rows", 3)]}
    assert "no wait or snapshot explains it" in text
