"""URLs, tried on servers that have TLS and an account with an awkward password."""

import datetime
import socket
import threading
from contextlib import closing
from dataclasses import replace
from urllib.parse import quote

import psycopg
import pymysql
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from server_helpers import ask, serve

from lockprobe.engines.innodb.connection import Connection
from lockprobe.servers import SourceOptions, parse_target, provide
from lockprobe.servers.innodb import recipe as innodb

PASSWORD = "p@ss:w/rd?#%+é"
ENCODED = quote(PASSWORD, safe="")


@pytest.fixture(autouse=True)
def no_ambient_password(monkeypatch, tmp_path):
    for name in ("PGPASSWORD", "PGSERVICE", "MYSQL_PWD"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))


def borrowed(url):
    with provide(parse_target(url), SourceOptions(), threading.Event(), print) as endpoint:
        return endpoint


def self_signed(folder, name):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string("CN=localhost")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / name).write_bytes(certificate.public_bytes(pem) + private)
    return folder / name


@pytest.fixture(scope="module")
def postgres_socket():
    with serve("postgres") as endpoint:
        ask(endpoint, f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'")
        ask(endpoint, "CREATE DATABASE shop")
        yield endpoint.options["host"]


@pytest.fixture(scope="module")
def mariadb(tmp_path_factory):
    """What a URL's template can refer to."""
    folder = tmp_path_factory.mktemp("tls")
    ca, stranger = self_signed(folder, "server.pem"), self_signed(folder, "stranger.pem")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--skip-networking=0", "--bind-address=127.0.0.1", f"--port={port}"]
    flags += [f"--ssl-cert={ca}", f"--ssl-key={ca}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(innodb, "server_flags", lambda *_: flags)
        with serve("mariadb") as endpoint:
            patch.undo()
            ask(endpoint, f"CREATE USER app@'%' IDENTIFIED BY '{PASSWORD}'")
            path = endpoint.options["unix_socket"]
            yield {"port": port, "socket": path, "ca": ca, "stranger": stranger}


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://app:{password}@/shop?host={socket}",
        "postgresql+psycopg://app:{password}@{encoded_socket}:5432/shop?sslmode=disable",
        "postgres://?user=app&password={password}&host={socket}&dbname=shop&schema=public",
        "postgres://app:{password}@{encoded_socket}%2Fgone,{encoded_socket}/shop",
    ],
)
def test_postgres_urls(postgres_socket, template):
    encoded = quote(postgres_socket, safe="")
    url = template.format(password=ENCODED, socket=postgres_socket, encoded_socket=encoded)
    endpoint = borrowed(url)
    assert ask(endpoint, "SELECT current_user, current_database()") == ("app", "shop")
    assert endpoint.borrowed
    assert "p%40ss" not in repr(endpoint)


def test_pgpassword(postgres_socket, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    endpoint = borrowed(f"postgres://app@/shop?host={postgres_socket}")
    assert ask(endpoint, "SELECT current_user") == ("app",)


def test_a_pgpass_line_for_one_database_serves_for_the_scratch_one(postgres_socket, tmp_path):
    file, escaped = tmp_path / "pgpass", PASSWORD.replace(":", r"\:")
    file.write_text(f"# note\n*:*:*:other:wrong\n{postgres_socket}:5432:shop:app:{escaped}\n")
    url = f"postgres://app@/shop?host={postgres_socket}"
    file.chmod(0o600)
    assert ask(borrowed(url), "SELECT current_user", dbname="postgres") == ("app",)
    file.chmod(0o644)
    with pytest.raises(psycopg.OperationalError, match="no password"):
        ask(borrowed(url), "SELECT 1")


def test_an_ipv6_host_loses_its_brackets():
    endpoint = borrowed("mysql://app@[::1]:3307/shop")
    assert endpoint.options == {"host": "::1", "port": 3307, "user": "app"}
    assert endpoint.origin == "mysql://app@[::1]:3307/shop"


@pytest.mark.parametrize(
    ("rest", "encrypted"),
    [
        ("localhost/shop?unix_socket={socket}&charset=utf8&ssl_disabled=true", False),
        ("/?socket={socket}&useSSL=false", False),
        ("127.0.0.1:{port}", True),
        ("127.0.0.1:{port}?ssl-mode=DISABLED", False),
        ("127.0.0.1:{port}?ssl-mode=REQUIRED&ssl-ca={stranger}", True),
        ("127.0.0.1:{port}?sslmode=verify-ca&sslrootcert={ca}", True),
        ("127.0.0.1:{port}?ssl_ca={ca}&ssl_check_hostname=false", True),
        ("localhost:{port}?sslMode=VERIFY_IDENTITY&ssl-ca={ca}", True),
    ],
)
def test_mysql_urls(mariadb, rest, encrypted):
    endpoint = borrowed(f"mysql+pymysql://app:{ENCODED}@{rest.format(**mariadb)}")
    assert bool(ask(endpoint, "SHOW STATUS LIKE 'Ssl_cipher'")[1]) == encrypted
    # Sessions share the first connection's TLS context.
    with closing(Connection(endpoint.options)) as first:
        session = replace(endpoint, options=first.with_same_tls(endpoint.options))
    assert bool(ask(session, "SHOW STATUS LIKE 'Ssl_cipher'")[1]) == encrypted


@pytest.mark.parametrize(
    "rest",
    [
        "localhost:{port}?ssl-ca={stranger}",
        "localhost:{port}?ssl-mode=VERIFY_CA&ssl-ca={stranger}",
        "127.0.0.1:{port}?ssl-mode=VERIFY_IDENTITY&ssl-ca={ca}",
        "127.0.0.1:{port}?ssl_verify_identity=true",
    ],
)
def test_a_certificate_that_does_not_verify_is_refused(mariadb, rest, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(mariadb["ca"]))
    endpoint = borrowed(f"mysql://app:{ENCODED}@{rest.format(**mariadb)}")
    with pytest.raises(pymysql.OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
        ask(endpoint, "SELECT 1")


def test_required_tls_does_not_fall_back_to_none():
    with serve("mariadb") as plain:
        url = f"mariadb://root@/?socket={plain.options['unix_socket']}&sslmode=require"
        with pytest.raises(pymysql.OperationalError, match="SSL is required"):
            ask(borrowed(url), "SELECT 1")


def test_mysql_pwd(mariadb, monkeypatch):
    monkeypatch.setenv("MYSQL_PWD", PASSWORD)
    endpoint = borrowed(f"mariadb://app@{quote(mariadb['socket'], safe='')}")
    assert ask(endpoint, "SELECT CURRENT_USER()") == ("app@%",)
