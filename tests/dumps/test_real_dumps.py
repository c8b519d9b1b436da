"""Dumps that the real programs write, loaded with no edits."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from lockprobe import api
from lockprobe.model.results import Status
from tests.support import Lab, Outside, causes, cli, is_innodb, outcomes

HERE = Path(__file__).parent
NAMES = [("O'Brien; -- /* ${x} \\",), ("Zoë 🔒\n\\.\nDELIMITER ;;\r\nUSE shop;",)]
SCENARIO = """
setup:
  - file: {dump}
  - fill: {{table: payments, rows: 3, columns: {{cents: n}}}}
steps:
  - a: SELECT name FROM customers ORDER BY id
  - a: SELECT photo FROM customers WHERE id = 1
  - a: SELECT n FROM order_counts ORDER BY customer_id
  - a: SELECT COUNT(*) FROM payments
  - a: INSERT INTO orders (customer_id) VALUES (404)
  - a: BEGIN; INSERT INTO order_lines VALUES (2, 1, 2); SELECT stock FROM products
  - b: UPDATE products SET stock = 0 WHERE id = 1
  - a: ROLLBACK
"""


class Shop:
    """A server that holds the database `shop`, made by the engine's own client."""

    def __init__(self, outside):
        self.outside = outside
        self.options = outside.endpoint.options

    def run(self, program, *arguments, stdin=None):
        if is_innodb(self.outside.engine):
            login = ["--no-defaults", "-S", self.options["unix_socket"], "-u", self.options["user"]]
            login.append("--default-character-set=utf8mb4")
        else:
            keys = [key for key in ("host", "port", "user") if key in self.options]
            login = [f"--{key}={self.options[key]}" for key in keys]
        secrets = dict.fromkeys(("PGPASSWORD", "MYSQL_PWD"), self.outside.password)
        done = subprocess.run(
            [program, *login, *arguments],
            input=stdin,
            capture_output=True,
            env=os.environ | secrets,
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def dump(self, folder, *options):
        programs = {"postgres": "pg_dump", "mariadb": "mariadb-dump", "mysql": "mysqldump"}
        path = folder / "dump.sql"
        path.write_bytes(self.run(programs[self.outside.engine], *options, "shop"))
        return path

    def orders(self):
        return self.outside.query("SELECT COUNT(*) FROM orders", database="shop")[0][0]


@pytest.fixture
def shop(outside):
    shop = Shop(outside)
    outside.query("CREATE DATABASE shop")
    if is_innodb(outside.engine):
        shop.run("mariadb", "--comments", "shop", stdin=(HERE / "shop.innodb.sql").read_bytes())
    else:
        outside.query("CREATE ROLE shop_owner", "CREATE ROLE shop_app")
        script = (HERE / "shop.postgres.sql").read_bytes()
        shop.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "shop", stdin=script)
    yield shop
    outside.query("DROP DATABASE shop")
    if not is_innodb(outside.engine):
        outside.query("DROP ROLE shop_owner, shop_app")


@contextmanager
def borrowing(outside, **options):
    with api.Databases(outside.url(), **options) as databases:
        yield Lab(databases)


def assert_is_the_shop(lab, dump):
    cell = lab.cell(SCENARIO.format(dump=dump), "read-committed")
    assert cell.status is Status.RAN, cell.reason
    steps = {step.number: step for step in cell.steps}
    assert outcomes(steps) == {5: "foreign_key", 7: "blocked"}
    assert causes(steps[7]) == [("a", 6, "row")]
    assert list(steps[1].rows) == NAMES
    assert [steps[number].rows[0][0] for number in (2, 3, 4, 6)] == [b"\0\xff'\\;\n\x80", 2, 4, 5]
    return cell.notes


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ("", "grants"),
        ("--inserts", "owners"),
        ("--column-inserts --rows-per-insert=2 --quote-all-identifiers", "roles of policies"),
        ("--create", "database statements"),
        ("--clean", "--clean"),
        ("--clean --if-exists", "--clean"),
        ("--clean --create", "psql commands"),
        ("--use-set-session-authorization", "owners"),
        ("--schema=public --schema=audit --extension=citext", "CREATE SCHEMA public"),
    ],
)
def test_pg_dump(shop, lab, tmp_path, options, left_out):
    dump = shop.dump(tmp_path, *options.split())
    (note,) = assert_is_the_shop(lab, dump)
    assert left_out in note
    with borrowing(shop.outside) as borrowed:
        assert_is_the_shop(borrowed, dump)


@pytest.mark.on("mariadb", "mysql")
@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ("", "DEFINER"),
        ("--events --databases --add-drop-database", "database statements"),
        ("--skip-extended-insert --complete-insert --hex-blob --no-autocommit", "'shop.'"),
        ("--compact --databases", "DEFINER"),
    ],
)
def test_mysqldump_and_mariadb_dump(shop, tmp_path, options, left_out):
    dump = shop.dump(tmp_path, "--routines", *options.split())
    if "--compact" in options:  # It leaves this to the user, as it does for the mysql client.
        dump.write_bytes(b"SET FOREIGN_KEY_CHECKS = 0;\n" + dump.read_bytes())
    with borrowing(shop.outside) as borrowed:
        (note,) = assert_is_the_shop(borrowed, dump)
    assert left_out in note


def test_the_scripts_that_made_the_shop_load_too(lab, tmp_path):
    family = "innodb" if is_innodb(lab.engine) else "postgres"
    script = tmp_path / "script.sql"
    enter = b"USE shop\n" if is_innodb(lab.engine) else b"\\c shop\n"
    script.write_bytes(enter + (HERE / f"shop.{family}.sql").read_bytes())
    assert_is_the_shop(lab, script)


def test_from_a_schema_dump_to_a_comparison(shop, target, tmp_path):
    schema_only = ["--no-data", "--routines"] if is_innodb(shop.outside.engine) else ["-s"]
    shop.dump(tmp_path, *schema_only)
    (tmp_path / "cancel.yaml").write_text(
        "setup:\n"
        "  - file: dump.sql\n"
        "  - fill: {table: customers, rows: 50, columns: {id: n, name: n}}\n"
        "steps:\n"
        "  - a: BEGIN; DELETE FROM customers WHERE id = 7\n"
        "  - b: INSERT INTO orders (customer_id) VALUES (7)\n"
        "  - a: ROLLBACK\n"
    )
    done = cli("run", tmp_path / "cancel.yaml", "--db", shop.outside.url())
    assert done.returncode == 0, done.stdout + done.stderr
    assert "BLOCKED" in done.stdout
    assert done.stdout.count("Left out of") == 1


@pytest.mark.parametrize("use_url_account", [False, True])
def test_a_file_cannot_leave_the_scratch_database(shop, tmp_path, use_url_account):
    script = tmp_path / "reset.sql"
    if is_innodb(shop.outside.engine):
        script.write_text(
            "/*!40000 DROP DATABASE shop */; DROP SCHEMA shop; USE shop;\n"
            "SET FOREIGN_KEY_CHECKS = 0; DROP TABLE IF EXISTS shop.orders;\nDROP TABLE orders;"
        )
    else:
        script.write_text("DROP DATABASE shop;\n\\connect shop\nDROP TABLE orders CASCADE;")
    with borrowing(shop.outside, use_url_account=use_url_account) as borrowed:
        cell = borrowed.cell(f"setup: [file: {script}]\nsteps: [a: SELECT 1]")
    assert cell.reason.startswith(f"{script}:3: setup failed:")
    assert shop.orders() == 2


@pytest.mark.on("mariadb", "mysql")
def test_a_dump_of_two_databases_is_refused(shop, tmp_path):
    shop.outside.query("CREATE DATABASE second")
    try:
        dump = shop.dump(tmp_path, "--databases", "second")
    finally:
        shop.outside.query("DROP DATABASE second")
    done = cli("run", write_scenario(dump), "--db", shop.outside.url())
    assert done.returncode == 2
    assert "several databases ('second' and 'shop')" in " ".join(
        (done.stdout + done.stderr).split()
    )


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    ("option", "mend"), [("-Fc", "pg_restore"), ("-Ft", "pg_restore"), ("-Z9", "Unpack")]
)
def test_archives_are_refused(shop, tmp_path, option, mend):
    done = cli("run", write_scenario(shop.dump(tmp_path, option)), "--db", "postgres")
    assert (done.returncode, done.stdout) == (2, "")
    assert mend in done.stderr


@pytest.mark.mysql
@pytest.mark.on("mysql")
def test_mysql_8s_collation_on_mariadb_names_the_mend(shop, tmp_path):
    shop.outside.query("ALTER TABLE shop.customers COLLATE utf8mb4_0900_ai_ci")
    dump = shop.dump(tmp_path, "--routines")
    with Outside.start("mariadb") as mariadb, borrowing(mariadb) as borrowed:
        reason = borrowed.cell(SCENARIO.format(dump=dump)).reason
        assert "utf8mb4_0900_ai_ci" in reason
        assert "--db mysql" in reason
        mended = dump.read_bytes().replace(b"utf8mb4_0900_ai_ci", b"utf8mb4_unicode_520_ci")
        dump.write_bytes(mended)
        assert_is_the_shop(borrowed, dump)


def write_scenario(dump):
    path = dump.with_name("load.yaml")
    path.write_text(f"setup: [file: {dump.name}]\nsteps: [a: SELECT 1]")
    return path
