"""Who is let in to MySQL or MariaDB, as whom, and what a session then starts with."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from getpass import getuser
from pathlib import Path

import pymysql
import pytest
from pymysql import _auth
from pymysql.constants import CLIENT, COMMAND

from lockprobe.engines import accepts_queries, gateway_for, open_engine
from lockprobe.engines.relay import LOOPBACK, ClientError
from lockprobe.model.endpoint import Endpoint
from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName, Isolation
from lockprobe.model.script import Guards
from lockprobe.servers.innodb import recipe
from tests.support import Outside, until
from tests.wire.innodb_bench import COM_RESET_CONNECTION, SETTINGS, Bench
from tests.wire.stepping import step, steps_of, texts

pytestmark = pytest.mark.on("mariadb", "mysql")


@pytest.fixture
def bench(lab):
    with Bench.on(lab.databases.servers.handles[0].engine()) as bench:
        yield bench


def who(client):
    return client.rows("SELECT SUBSTRING_INDEX(CURRENT_USER(), '@', 1), DATABASE()")[0]


def change_user(client, user=None, password=None, database=None):
    password = password or client.password
    plugin = client._auth_plugin_name
    is_sha2 = plugin == "caching_sha2_password"
    proof = (_auth.scramble_caching_sha2 if is_sha2 else _auth.scramble_native_password)(
        password, client.salt
    )
    names = (user or client.user, bytes([len(proof)]) + proof + (database or client.db))
    client.tell(COMMAND.COM_CHANGE_USER, b"%s\0%s\0\x2d\0%s\0\0" % (*names, plugin.encode()))
    answer, client.password = client._read_packet(), password
    if answer.is_auth_switch_request():
        answer.read_uint8()
        client._process_auth(answer.read_string(), answer)
    elif answer.is_extra_auth_data():
        _auth.caching_sha2_password_auth(client, answer)


def reset(client):
    client.ask(COM_RESET_CONNECTION)


@contextmanager
def borrow(outside, options=None, **choices):
    endpoint = replace(outside.endpoint, borrowed=True, options=options or outside.endpoint.options)
    with open_engine(endpoint, Guards(), **choices) as engine:
        yield engine


def test_a_program_reaches_only_the_scratch_database(bench):
    statements = ("SET GLOBAL max_connections = 9", "CREATE DATABASE other", "CREATE USER other")
    statements += ("SELECT * FROM mysql.user", "USE mysql", "DO 1")

    def work(client):
        return who(client), [bool(client.error_of(sql)) for sql in statements]

    name = bench.engine.scratch.name
    assert bench.run(work)[1] == ((name, name), [True] * 5 + [False])


def test_the_account_outlasts_a_scenario_that_reached_out(bench):
    bench.rows("CREATE USER visitor")
    bench.engine.empty()
    assert bench.rows("SELECT user FROM mysql.user WHERE user = 'visitor'") == []
    assert bench.run(who)[1][0] == bench.address.user


def test_what_a_program_defines_runs_for_a_session_too(bench):
    definitions = (
        "CREATE VIEW rich AS SELECT id FROM accounts WHERE balance > 100",
        "CREATE TRIGGER gift BEFORE INSERT ON accounts FOR EACH ROW SET NEW.balance = 101",
    )
    bench.run_unheld(lambda client: [client.query(sql) for sql in definitions])
    assert bench.rows("INSERT INTO accounts (id) VALUES (1); SELECT * FROM rich") == [(1,)]


def test_a_programs_visit_leaves_the_checkpoint_good(bench):
    def work(client):
        client.rows("SELECT DATABASE(), USER(), @@global.sql_mode")
        client.ping()
        client.error_of("INSERT INTO accounts (id) VALUES (10)")
        client.execute(client.prepare("UPDATE accounts SET balance = 0"))
        reset(client)

    def play():
        bench.gateway = gateway_for(bench.engine)
        bench.run(work)

    setup = bench.engine.open_setup()
    bench.engine.finish_setup(setup)
    bench.engine.release(setup)
    assert bench.engine.save()
    for _ in range(2):
        play()
        assert bench.rows("SELECT SUM(balance) FROM accounts") == [(0,)]
        assert bench.engine.restore()
        assert bench.rows("SELECT SUM(balance) FROM accounts") == [(300,)]


@pytest.mark.parametrize(("sql", "notes"), [("DELETE FROM accounts", 1), ("DO 'DELETE'", 0)])
def test_a_setup_program_that_deletes_is_noted_and_leaves_nothing(outside, sql, notes):
    with borrow(outside) as engine, Bench.on(engine) as bench:
        bench.run_unheld(lambda client: client.query(sql))
        assert len(engine.finish_setup(bench.session())) == notes
    assert outside.leftovers() == []


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"user": "root"}, "not 'root'.*MYSQL_USER"),
        ({"database": "mysql"}, "not 'mysql'.*MYSQL_DATABASE"),
        ({"password": "guess"}, "password is wrong.*MYSQL_PWD"),
        ({"password": ""}, "password is wrong"),
        ({"client_flag": CLIENT.SSL}, "TLS.*ssl-mode"),
        ({"client_flag": CLIENT.COMPRESS}, "compression.*`compress`"),
    ],
)
def test_a_client_that_cannot_be_served_is_told_what_to_change(bench, options, named):
    result = bench.submit(who, **options)
    with pytest.raises(ClientError, match=named):
        bench.accept()
    with pytest.raises(pymysql.Error, match=named):
        result.result()


def test_the_greeting_offers_no_tls_and_no_compression(bench):
    capabilities = bench.run(lambda client: client.server_capabilities)[1]
    assert capabilities & CLIENT.PLUGIN_AUTH
    assert not capabilities & (CLIENT.SSL | CLIENT.COMPRESS | CLIENT.DEPRECATE_EOF)


def test_a_probe_of_the_port_is_no_session(bench):
    bench.dial().close()
    assert bench.accept() is None


def test_no_other_database_can_be_chosen_later(bench):
    def work(client):
        with pytest.raises(pymysql.Error, match="MYSQL_DATABASE"):
            client.select_db("information_schema")
        client.select_db(bench.address.name)
        return who(client)[1]

    assert bench.run(work, database=None)[1] == bench.address.name


@pytest.mark.parametrize(
    "change", [{"user": b"root"}, {"database": b"mysql"}, {"password": b"guess"}], ids=str
)
def test_no_other_login_can_be_changed_to(bench, change):
    relay, result = bench.start(lambda client: change_user(client, **change))
    with pytest.raises(ClientError):
        step(relay)
    assert result.exception().args[0] in (1044, 1045)
    assert not relay.receive()


@pytest.mark.parametrize("start_afresh", [reset, change_user])
def test_a_reset_is_a_step_and_the_cells_settings_are_put_back(bench, start_afresh):
    def settings(client):
        return client.rows(
            "SHOW VARIABLES WHERE Variable_name REGEXP 'wait_timeout|(tx|transaction)_isolation'"
        )

    def work(client):
        first = settings(client)
        client.query("SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE")
        client.query("SET autocommit = 0, lock_wait_timeout = 1")
        client.query("DELETE FROM accounts")
        start_afresh(client)
        return first, settings(client)

    relay, result = bench.start(work)
    for _ in range(4):
        step(relay)
    assert relay.receive()
    assert relay.statement == (
        "ROLLBACK; SET SESSION autocommit = 1; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
    )
    assert not relay.forward().error
    assert (relay.in_transaction, relay.isolation) == (False, Isolation.READ_COMMITTED)
    assert len(texts(steps_of(relay))) == 1
    first, last = result.result()
    assert first == last
    assert ("innodb_lock_wait_timeout", str(SETTINGS.lock_timeout)) in last


def test_the_variables_lead_to_the_proxy(bench):
    given = bench.gateway.variables(bench.address)
    assert given["DATABASE_URL"] == bench.address.url
    assert (given["MYSQL_HOST"], given["MYSQL_TCP_PORT"]) == (LOOPBACK, str(bench.address.port))


@pytest.mark.on("mysql")
def test_a_login_works_after_the_server_has_forgotten_the_password(bench):
    bench.rows("FLUSH PRIVILEGES")
    assert bench.run(who)[1][0] == bench.address.user


def test_the_urls_account_is_not_lent_where_no_password_may_be_asked(outside):
    with borrow(outside, own_account=False) as engine, pytest.raises(InputError, match="socket"):
        gateway_for(engine)


@contextmanager
def networked(engine, folder):
    """A server that is not lockprobe's, on a loopback port with TLS."""

    def find(name):
        path = os.pathsep.join((os.environ["PATH"], *recipe.FOLDERS))
        return Path(shutil.which(name, path=path)).resolve()

    def run(*command):
        subprocess.run(command, check=True, capture_output=True)

    # While it is bound and not listening, only one who asks for this very port can have it.
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind((LOOPBACK, 0))
    port = reserved.getsockname()[1]
    key, certificate, script = (Path(folder, name) for name in ("key", "certificate", "init.sql"))
    new_key = ("-newkey", "rsa:2048", "-nodes", "-keyout", key)
    run("openssl", "req", "-x509", *new_key, "-subj", "/CN=test", "-out", certificate)
    script.write_text(
        f"CREATE USER admin@'{LOOPBACK}' IDENTIFIED BY 'secret';\n"
        f"GRANT ALL ON *.* TO admin@'{LOOPBACK}' WITH GRANT OPTION;\n"
    )
    flags = ["--no-defaults", f"--datadir={folder}/data", "--innodb-flush-method=nosync"]
    server = find("mariadbd" if engine == "mariadb" else "mysqld")
    if engine == "mariadb":
        run(find("mariadb-install-db"), *flags, "--skip-test-db", "--force")
    flags += [f"--user={getuser()}", "--loose-mysqlx=OFF", "--secure-file-priv="]
    if engine == "mysql":
        run(server, *flags, "--initialize-insecure")
    flags += [f"--bind-address={LOOPBACK}", f"--port={port}", f"--socket={folder}/socket"]
    flags += [f"--ssl-key={key}", f"--ssl-cert={certificate}", f"--init-file={script}"]
    flags += [f"--pid-file={folder}/pid", f"--log-error={folder}/log", "--skip-name-resolve"]
    login = {"host": LOOPBACK, "port": port, "user": "admin", "password": "secret"}
    endpoint = Endpoint(EngineName(engine), "a port", login)
    with reserved, subprocess.Popen([server, *flags]) as process:
        try:
            until(lambda: process.poll() is not None or accepts_queries(endpoint))
            assert process.poll() is None, Path(folder, "log").read_text()
            yield Outside(endpoint)
        finally:
            process.kill()


def test_the_server_behind_may_be_on_a_port_with_tls_or_without(target, own_tmpdir):
    def cipher(client):
        change_user(client)
        return client.rows("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0][1]

    with networked(target.split(":")[0], own_tmpdir) as outside:
        in_the_clear = outside.endpoint.options | {"ssl_disabled": True}
        with borrow(outside, in_the_clear) as engine, Bench.on(engine) as bench:
            assert not bench.run(cipher)[1]
        outside.query("SET GLOBAL require_secure_transport = ON")
        for own_account in (True, False):
            with borrow(outside, own_account=own_account) as engine, Bench.on(engine) as bench:
                assert (bench.address.user != "admin") == own_account
                assert bench.run(cipher)[1]
