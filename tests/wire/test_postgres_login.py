"""Who is let in, and how the server behind is reached."""

import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import psycopg
import pytest

from lockprobe.engines import gateway_for, open_engine
from lockprobe.engines.postgres.wire.messages import CANCEL_REQUEST, GSS_REQUEST, sized
from lockprobe.engines.relay import ClientError
from lockprobe.model.errors import ServerError
from lockprobe.model.script import Guards
from lockprobe.servers import SourceOptions, parse_target, provide
from lockprobe.servers.postgres import recipe
from tests.servers.borrowed import endpoint_of
from tests.support import Outside, until
from tests.wire.postgres_bench import Bench, all_received, bench, sent

pytestmark = pytest.mark.on("postgres")
__all__ = ["bench"]


def refusal(bench, **options):
    """What lockprobe is told, and what the client is."""
    attempt = bench.threads.submit(bench.connect, **options)
    with pytest.raises(ClientError) as error:
        bench.accept()
    return str(error.value), str(attempt.exception())


@pytest.mark.parametrize(
    ("options", "setting"),
    [
        ({"dbname": "postgres"}, "PGDATABASE"),
        ({"user": "postgres"}, "PGUSER"),
        ({"replication": "database"}, "`replication`"),
    ],
)
def test_only_the_scratch_database_can_be_reached(bench, options, setting):
    ours, theirs = refusal(bench, **options)
    assert setting in ours
    assert f"lockprobe: cannot serve this client: {ours}" in theirs


@pytest.mark.parametrize("negotiation", ["postgres", "direct"])
def test_a_client_that_insists_on_tls_is_told_the_setting(bench, negotiation):
    assert "sslmode=disable" in refusal(bench, sslmode="require", sslnegotiation=negotiation)[0]


def test_a_client_that_insists_on_gssapi_is_told_the_setting(bench):
    client = bench.dial()
    client.sendall(sized(GSS_REQUEST.to_bytes(4)))
    client.shutdown(socket.SHUT_WR)
    with pytest.raises(ClientError, match="gssencmode=disable"):
        bench.accept()
    assert all_received(client) == b"N"


def test_a_wrong_password_or_setting_is_refused_in_the_servers_words(bench):
    assert "PGPASSWORD" in refusal(bench, password="wrong")[0]
    assert all('"no_such"' in each for each in refusal(bench, options="-c no_such=1"))


def test_a_probe_of_the_port_is_no_session(bench):
    bench.dial().close()
    assert bench.accept() is None


def test_the_variables_lead_to_the_proxy(bench):
    given = bench.gateway.variables(bench.address)
    assert (given["PGSSLMODE"], given["DATABASE_URL"]) == ("disable", bench.address.url)


@pytest.mark.parametrize("version", ["3.0", "latest"])
def test_a_client_can_cancel_its_own_statement(bench, version):
    bench.session().execute("BEGIN; LOCK accounts")
    connecting = bench.threads.submit(bench.connect, max_protocol_version=version)
    relay = bench.accept()
    with connecting.result() as connection:
        bench.threads.submit(connection.execute, "TABLE accounts")
        assert relay.receive()
        reply, _ = bench.forward_until_it_waits(relay)
        bench.threads.submit(connection.cancel_safe, timeout=300)
        assert bench.accept() is None
        assert reply.result().error.code == "57014"


def test_a_cancel_for_a_backend_of_another_is_not_passed_on(bench):
    holder = bench.session()
    holder.execute("BEGIN; LOCK accounts")
    client, relay = bench.raw()
    received = b""
    while b"Z\0\0\0\5I" not in received:
        received += client.recv(4096)
    key = received.split(b"K\0\0\0\x0c")[1][:8]
    client.sendall(sent("Q", "TABLE accounts"))
    assert relay.receive()
    reply, _ = bench.forward_until_it_waits(relay)
    bench.gateway = gateway_for(bench.engine)
    bench.dial().sendall(sized(CANCEL_REQUEST.to_bytes(4) + key))
    assert bench.accept() is None
    holder.execute("COMMIT")
    assert reply.result().error is None


class Networked(Outside):
    """It also listens on a loopback port, with TLS."""

    def admit_by(self, rule):
        [(file, loaded)] = self.query("SELECT current_setting('hba_file'), pg_conf_load_time()")
        Path(file).write_text(f"local all all password\n{rule}\n")
        self.query("SELECT pg_reload_conf()")
        until(lambda: self.query("SELECT pg_conf_load_time()") != [(loaded,)])

    @contextmanager
    def bench(self, own_account=True, **options):
        port = self.endpoint.options["port"]
        url = f"postgresql://postgres:{self.password}@localhost:{port}/postgres"
        query = urlencode({"hostaddr": "127.0.0.1"} | options)
        with (
            open_engine(endpoint_of(f"{url}?{query}"), Guards(), own_account=own_account) as engine,
            Bench.on(engine) as bench,
        ):
            yield bench


def certify(file, name):
    """A key and its certificate, which is its own authority."""
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    places = ["-keyout", file, "-out", file]
    openssl = ["openssl", "req", "-x509", *new_key, "-subj", f"/CN={name}", *places]
    subprocess.run(openssl, check=True, capture_output=True)
    file.chmod(0o600)


@pytest.fixture(scope="module")
def networked(target, tmp_path_factory):
    listening = replace(parse_target(target), settings=(("listen_addresses", "127.0.0.1"),))
    with ExitStack() as stack:
        # While it is bound, the port goes to nobody else. The server can still listen on it.
        with socket.socket() as reserved, pytest.MonkeyPatch.context() as patch:
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", 0))
            patch.setattr(recipe, "PORT", reserved.getsockname()[1])
            patch.setattr(recipe, "SOCKET", f".s.PGSQL.{recipe.PORT}")
            starting = provide(listening, SourceOptions(), threading.Event(), lambda text: None)
            server = Networked(stack.enter_context(starting))
        server.own, server.client = (tmp_path_factory.mktemp("tls") / "pem" for _ in range(2))
        certify(server.own, "localhost")
        certify(server.client, "postgres")
        data = Path(server.query("SHOW data_directory")[0][0])
        for setting, source in (("cert", server.own), ("key", server.own), ("ca", server.client)):
            copy = Path(shutil.copy(source, data / f"{setting}.pem"))
            shutil.chown(copy, data.stat().st_uid)
            server.query(f"ALTER SYSTEM SET ssl_{setting}_file = '{copy.name}'")
        server.query("ALTER SYSTEM SET ssl = on")
        yield server


def is_encrypted(bench):
    sql = "SELECT ssl, repeat('x', 100000) FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    [(_, reply)], row = bench.run(
        lambda db: db.execute(f"{sql} AND %s > ''", ["y" * 10**6]).fetchone()
    )
    assert reply.rows == (row,)
    return row[0]


@pytest.mark.parametrize("method", ["password", "md5", "scram-sha-256", "trust"])
@pytest.mark.parametrize("sslmode", ["disable", "require"])
def test_each_kind_of_login_needs_the_password(networked, method, sslmode):
    hashing = "md5" if method == "md5" else "scram-sha-256"
    networked.query(
        f"SET password_encryption = '{hashing}'",
        f"ALTER ROLE postgres PASSWORD '{networked.password}'",
    )
    networked.admit_by(f"host all all 127.0.0.1/32 {method}")
    with networked.bench(own_account=False, sslmode=sslmode) as bench:
        assert is_encrypted(bench) == (sslmode == "require")
        assert "PGPASSWORD" in refusal(bench, password="wrong")[0]


def test_the_urls_certificates_are_used(networked):
    networked.admit_by("hostssl all all 127.0.0.1/32 password clientcert=verify-ca")
    files = {"sslcert": networked.client, "sslkey": networked.client}
    with networked.bench(sslmode="verify-full", sslrootcert=networked.own, **files) as bench:
        assert is_encrypted(bench)


def test_a_server_that_the_urls_root_does_not_vouch_for_gets_no_client(networked, tmp_path):
    networked.admit_by("hostssl all all 127.0.0.1/32 password")
    (root := tmp_path / "root").write_text(networked.own.read_text())
    with networked.bench(sslmode="verify-ca", sslrootcert=root) as bench:
        root.write_text(networked.client.read_text())
        bench.gateway = gateway_for(bench.engine)
        root.write_text(networked.own.read_text())
        attempt = bench.threads.submit(bench.connect)
        with pytest.raises(ServerError, match="certificate verify failed"):
            bench.accept()
        assert isinstance(attempt.exception(), psycopg.OperationalError)


def test_a_url_that_requires_channel_binding_is_refused(networked):
    networked.query(
        "SET password_encryption = 'scram-sha-256'",
        f"ALTER ROLE postgres PASSWORD '{networked.password}'",
    )
    networked.admit_by("hostssl all all 127.0.0.1/32 scram-sha-256")
    with (
        pytest.raises(ServerError, match="channel_binding=require"),
        networked.bench(own_account=False, channel_binding="require"),
    ):
        pass
