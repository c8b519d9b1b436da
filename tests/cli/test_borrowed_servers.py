"""On a server given by URL, nothing of its owner's is touched, shown or left behind."""

import json
import signal
import subprocess
import threading

import psutil
import pytest

from tests.servers.borrowed import ONE_LEVEL, STUCK, WAIT, account, least_rights, stuck_run
from tests.support import ACCOUNTS, Outside, cli, command, environment, is_innodb


@pytest.fixture
def write(tmp_path):
    def write(text, name="case.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def cells(result):
    return [cell for each in json.loads(result.stdout)["scenarios"] for cell in each["cells"]]


@pytest.fixture
def shop(outside):
    outside.query("CREATE DATABASE shop")
    outside.query(
        "CREATE TABLE orders (id INT PRIMARY KEY)",
        "INSERT INTO orders VALUES (1), (2)",
        database="shop",
    )
    yield
    outside.query("DROP DATABASE shop")


def test_destructive_sql_harms_nothing(outside, shop, write):
    scenario = write("""
steps:
  - a: USE shop; DROP TABLE orders
  - a: DROP TABLE shop.orders
  - a: DROP DATABASE shop
  - a: {postgres: SET ROLE postgres, innodb: SET GLOBAL innodb_lock_wait_timeout = 3}
  - a: CREATE USER intruder
""")
    result = cli("run", scenario, "--db", outside.url(), *ONE_LEVEL, "--format", "json")
    assert result.returncode == 2
    assert {step["outcome"] for step in cells(result)[0]["steps"]} == {"error"}
    assert outside.query("SELECT count(*) FROM orders", database="shop") == [(2,)]
    assert outside.leftovers() == []


def test_evidence_holds_nothing_of_other_clients(outside, shop, write):
    with outside.connect("shop") as holder, outside.connect("shop") as waiter:
        holder.query("BEGIN")
        holder.query("DELETE FROM orders /* card 4111 */")
        blocked = threading.Thread(target=waiter.query, args=["DELETE FROM orders /* card 4111 */"])
        blocked.start()
        result = cli("run", write(WAIT), "--db", outside.url(), *ONE_LEVEL, "--verbose")
        holder.query("ROLLBACK")
        blocked.join()
    assert "BLOCKED" in result.stdout
    assert ("lock struct" if is_innodb(outside.engine) else "pg_locks") in result.stdout
    for secret in ("4111", "orders", outside.password):
        assert secret not in result.stdout + result.stderr


def test_a_wrong_password(outside, write):
    result = cli("run", write(WAIT), "--db", outside.url(password="hunter2"))
    assert result.returncode == 3
    assert "FAILED" in result.stdout
    assert (
        "Access denied" if is_innodb(outside.engine) else "password authentication failed"
    ) in " ".join(result.stdout.split())
    assert "hunter2" not in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


def test_an_account_that_cannot_make_another_is_told_the_grant_and_the_way_round(outside, write):
    innodb = is_innodb(outside.engine)
    rights = ["ALL ON `lockprobe%`.* TO {}", "PROCESS ON *.* TO {}"] if innodb else ["CREATEDB"]
    with account(outside, rights) as url:
        run = ("run", write(WAIT), "--db", url, *ONE_LEVEL, "--format", "json")
        refused, allowed = cli(*run), cli(*run, "--use-url-account")
    assert refused.returncode == 3
    assert ("GRANT CREATE USER ON *.*" if innodb else "CREATEROLE") in cells(refused)[0]["reason"]
    assert "--use-url-account" in cells(refused)[0]["reason"]
    assert allowed.returncode == 0
    assert cells(allowed)[0]["steps"][1]["waits"][0]["blocker"] == "a"
    assert outside.leftovers() == []


def test_an_account_with_no_rights(outside, write):
    with account(outside, []) as url:
        result = cli("doctor", url)
    assert result.returncode == 3
    assert ("GRANT PROCESS" if is_innodb(outside.engine) else "CREATEROLE") in " ".join(
        result.stdout.split()
    )


def test_a_managed_server_with_no_superuser(outside, write):
    """On InnoDB this account cannot read performance_schema, so a metadata wait has no holder."""
    innodb = is_innodb(outside.engine)
    scenario = write(
        ACCOUNTS
        + """
steps:
  - other: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 30
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - b: {postgres: SELECT id FROM accounts WHERE id = 10 FOR SHARE, innodb: SELECT id FROM accounts WHERE id = 10 LOCK IN SHARE MODE}
  - a: COMMIT
  - ddl: ALTER TABLE accounts ADD note INT
"""
    )
    with account(outside, least_rights(outside)) as url:
        result = cli("run", scenario, "--db", url, *ONE_LEVEL, "--format", "json")
        checkup = cli("doctor", "--db", url)
    steps = cells(result)[0]["steps"]
    assert [(wait["blocker"], wait["blocker_step"]) for wait in steps[2]["waits"]] == [("a", 2)]
    assert (steps[4]["outcome"], result.returncode) == (
        ("unknown", 3) if innodb else ("blocked", 0)
    )
    assert not innodb or "GRANT SELECT ON performance_schema.*" in steps[4]["reason"]
    assert checkup.returncode == 0
    assert ("performance_schema" if innodb else "cannot set") in " ".join(checkup.stdout.split())
    assert outside.leftovers() == []


@pytest.mark.on("mysql", "mariadb")
def test_a_metadata_wait_with_the_instrument_off_is_unknown(outside, write):
    switch = (
        "UPDATE performance_schema.setup_instruments SET enabled = '{}' WHERE name LIKE '%/mdl'"
    )
    scenario = write(
        ACCOUNTS
        + "steps:\n  - a: BEGIN; SELECT * FROM accounts\n  - b: DROP TABLE accounts\n  - a: COMMIT"
    )
    outside.query(switch.format("NO"))
    try:
        result = cli("run", scenario, "--db", outside.url(), *ONE_LEVEL)
    finally:
        outside.query(switch.format("YES"))
    assert result.returncode == 3
    assert "UNKNOWN" in result.stdout
    assert "wait/lock/metadata/sql/mdl=ON" in result.stdout
    assert "No wait" not in result.stdout


@pytest.mark.on("mysql", "mariadb")
def test_a_server_where_the_known_wait_is_not_seen_is_refused(outside, write):
    outside.query("SET GLOBAL default_storage_engine = MyISAM")
    try:
        result = cli("run", write(WAIT), "--db", outside.url(), "--format", "json")
    finally:
        outside.query("SET GLOBAL default_storage_engine = InnoDB")
    assert result.returncode == 3
    assert all("no wait between them was seen" in cell["reason"] for cell in cells(result))


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name
)
def test_a_signal_in_the_middle_of_a_wait(outside, write, number):
    with stuck_run(outside, write(STUCK)) as process:
        assert outside.leftovers()
        process.send_signal(number)
        _, errors = process.communicate(timeout=120)
    assert (process.returncode, errors.splitlines()[-1]) == (128 + number, "lockprobe: interrupted")
    assert outside.leftovers() == []


def test_clean_removes_a_killed_run_and_spares_a_live_one(outside, write, own_tmpdir):
    def clean():
        # Apart from what other tests leave on purpose.
        places = {"TMPDIR": own_tmpdir, "LOCKPROBE_CACHE": own_tmpdir}
        return cli("clean", outside.url(), DOCKER_HOST=f"unix://{own_tmpdir}/none", **places).stdout

    outside.query("CREATE DATABASE lockprobe_notes")
    try:
        with stuck_run(outside, write(STUCK)) as process:
            before = outside.leftovers()
            assert "removed database" not in clean()
            assert outside.leftovers() == before
            process.kill()
        assert "removed database lockprobe" in clean()
        assert outside.leftovers() == ["lockprobe_notes"]
    finally:
        outside.query("DROP DATABASE lockprobe_notes")


def test_two_runs_at_once(outside, write):
    scenario = write(
        WAIT
        + """  - c: &take {postgres: SELECT pg_advisory_lock(1), innodb: "SELECT GET_LOCK('x', 60)"}
  - d: *take
"""
    )
    run = command(
        "run", scenario, "--db", outside.url(), *ONE_LEVEL, "--repeat", "10", "--format", "json"
    )
    processes = [subprocess.Popen(run, stdout=subprocess.PIPE, env=environment()) for _ in range(2)]
    for process in processes:
        [cell] = json.loads(process.communicate(timeout=600)[0])["scenarios"][0]["cells"]
        assert (process.returncode, cell["runs"]) == (0, 10)
        assert [[wait["blocker"] for wait in step["waits"]] for step in cell["steps"]] == [
            [],
            ["a"],
            [],
            ["c"],
        ]
    assert outside.leftovers() == []


def test_a_server_killed_in_the_middle_of_a_run(target, write):
    quick = write("steps:\n  - a: SELECT 1", "quick.yaml")
    ours = set(psutil.Process().children())
    with (
        Outside.start(target) as doomed,
        stuck_run(doomed, quick, write(STUCK), write(WAIT, "late.yaml")) as process,
    ):
        [server] = set(psutil.Process().children()) - ours - {psutil.Process(process.pid)}
        server.send_signal(signal.SIGKILL if is_innodb(doomed.engine) else signal.SIGQUIT)
        output, errors = process.communicate(timeout=120)
    statuses = [each["cells"][0]["status"] for each in json.loads(output)["scenarios"]]
    assert (process.returncode, statuses) == (3, ["ran", "failed", "failed"])
    assert "lockprobe clean" in errors
    assert "Traceback" not in errors
