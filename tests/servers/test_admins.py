"""Whatever a URL's account may and may not do, a run leaves nothing on its server."""

import re
from contextlib import closing, contextmanager

import pytest

from lockprobe.engines import remove_leftovers
from lockprobe.engines.innodb import scratch as innodb_scratch
from lockprobe.engines.innodb.connection import Connection as InnodbConnection
from lockprobe.engines.postgres import scratch as postgres_scratch
from lockprobe.engines.postgres.connection import Connection
from lockprobe.engines.protocol import Refused
from lockprobe.model.errors import ServerError
from tests.servers.borrowed import (
    SCRATCH_RIGHTS,
    WAIT,
    account,
    endpoint_of,
    least_rights,
    run_cells,
)
from tests.support import ACCOUNTS, is_innodb, outcomes, until

postgres = pytest.mark.on("postgres")
innodb = pytest.mark.on("mysql", "mariadb")


def blockers(cells):
    assert [cell.reason for cell in cells if cell.reason] == []
    return [wait.blocker for cell in cells for wait in cell.steps[1].waits]


@contextmanager
def meanwhile(outside, change, undo):
    outside.query(change)
    try:
        yield
    finally:
        outside.query(undo)


@postgres
@pytest.mark.parametrize("rights", ["NOINHERIT", "CONNECTION LIMIT 1"])
def test_an_admin_that_is_no_superuser(outside, rights):
    # A stored default makes the second cell drop the database and make it again.
    text = WAIT + (
        "  - c: ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC\n"
        "  - c: SELECT has_database_privilege('public', current_database(), 'CONNECT')\n"
    )
    with account(outside, ["CREATEDB", "CREATEROLE", rights]) as url:
        cells = run_cells(url, text, ["read-committed", "serializable"])
        assert outside.leftovers() == []
    assert blockers(cells) == ["a", "a"]
    assert [cell.steps[-1].rows for cell in cells] == [((False,),)] * 2


@postgres
@pytest.mark.parametrize("how", ["stored", "in the URL"])
def test_an_admin_that_has_its_rights_from_a_role_that_it_sets(outside, how):
    with (
        meanwhile(outside, "CREATE ROLE operators CREATEDB CREATEROLE", "DROP ROLE operators"),
        account(outside, ["NOINHERIT IN ROLE operators"]) as url,
    ):
        if how == "stored":
            outside.query("ALTER ROLE tenant SET role = operators")
        else:
            url += "&options=-crole%3Doperators"
        assert blockers(run_cells(url, WAIT)) == ["a"]
        assert outside.leftovers() == []


@postgres
def test_an_admin_that_is_read_only_by_default(outside):
    with account(outside, least_rights(outside)) as url:
        outside.query("ALTER ROLE tenant SET default_transaction_read_only = on")
        assert blockers(run_cells(url, WAIT)) == ["a"]
        assert outside.leftovers() == []


@postgres
def test_an_admin_that_can_make_the_role_but_no_database(outside):
    with account(outside, ["CREATEROLE", "NOINHERIT"]) as url:
        [cell] = run_cells(url, WAIT)
        assert outside.leftovers() == []
    assert 'ALTER ROLE "tenant" CREATEDB' in cell.reason


@postgres
@pytest.mark.parametrize("stage", ["CREATE ROLE", "GRANT", "CREATE DATABASE", "REVOKE", "SHOW"])
def test_a_connection_that_is_cut_at_any_stage(outside, monkeypatch, stage):
    query, cut = Connection.query, []

    def cut_after_the_stage(self, sql, params=None):
        rows = query(self, sql, params)
        if not cut and sql.startswith(stage):
            cut.append(stage)
            query(self, "RESET ROLE; SELECT pg_terminate_backend(pg_backend_pid())")
        return rows

    with account(outside, [*least_rights(outside), "NOINHERIT"]) as url:
        monkeypatch.setattr(Connection, "query", cut_after_the_stage)
        [cell] = run_cells(url, WAIT)
        assert outside.leftovers() == []
    assert "the server was lost" in cell.reason


@postgres
def test_a_server_that_takes_no_hashed_password(outside, monkeypatch):
    """Stands in for Neon, whose control plane refuses one as the statement commits."""
    query, refused = Connection.query, []

    def refuse_hashes(self, sql, params=None):
        if re.search(r"'(SCRAM-SHA-256\$|md5)", sql):
            refused.append(sql)
            raise Refused("XX000", "only plaintext passwords are supported")
        return query(self, sql, params)

    monkeypatch.setattr(Connection, "query", refuse_hashes)
    assert blockers(run_cells(outside.url(), WAIT)) == ["a"]
    assert (len(refused), outside.leftovers()) == (1, [])


@innodb
def test_an_account_that_defined_a_view_is_dropped(outside):
    with account(outside, SCRATCH_RIGHTS) as url:
        [cell] = run_cells(url, ACCOUNTS + "steps:\n  - a: CREATE VIEW v AS SELECT 1")
        assert (cell.steps[0].outcome, outside.leftovers()) == ("ok", [])


@innodb
def test_an_admin_that_can_make_the_account_but_grant_it_nothing(outside):
    with account(outside, ["ALL ON `lockprobe%`.* TO {}", SCRATCH_RIGHTS[1]]) as url:
        [cell] = run_cells(url, WAIT)
        assert outside.leftovers() == []
    assert "WITH GRANT OPTION" in cell.reason


@innodb
def test_an_admin_with_no_connection_to_spare(outside):
    with account(outside, SCRATCH_RIGHTS) as url:
        outside.query("ALTER USER tenant@localhost WITH MAX_USER_CONNECTIONS 2")
        assert blockers(run_cells(url, WAIT)) == ["a"]
        assert outside.leftovers() == []


@innodb
def test_clean_says_so_if_it_cannot_find_the_account_of_another_host(outside):
    name = "lockprobe0123456789abcdef"
    outside.query(f"CREATE DATABASE {name}", f"CREATE USER {name}@'%', {name}@build7")
    with account(outside, SCRATCH_RIGHTS) as url:
        with pytest.raises(ServerError, match="account for the host that it ran on was not found"):
            list(remove_leftovers(endpoint_of(url)))
        outside.query(f"DROP USER {name}@build7")
    assert outside.leftovers() == []


@innodb
def test_the_accounts_and_roles_of_one_cell_do_not_reach_the_next(lab):
    text = "steps:\n  - a: CREATE USER clerk\n  - a: CREATE ROLE auditors"
    assert [outcomes(lab.steps(text)) for _ in range(2)] == [{}, {}]


@pytest.mark.on("mysql")
def test_under_partial_revokes_the_grant_that_is_named_works(outside):
    with (
        meanwhile(outside, "SET GLOBAL partial_revokes = ON", "SET GLOBAL partial_revokes = OFF"),
        account(outside, SCRATCH_RIGHTS) as url,
    ):
        for _ in ("the database", "the account"):
            [cell] = run_cells(url, WAIT)
            outside.query(
                re.search(r"partial_revokes.*(GRANT S.*`( WITH GRANT OPTION)?)", cell.reason)[1]
            )
        outside.query("REVOKE SELECT, INSERT, UPDATE, DELETE, DROP ON shop.* FROM tenant@localhost")
        assert blockers(run_cells(url, WAIT)) == ["a"]
        assert outside.leftovers() == []


def test_the_admin_outlasts_a_connection_that_the_server_ends_for_idling(outside):
    if is_innodb(outside.engine):
        limit = meanwhile(
            outside, "SET GLOBAL wait_timeout = 1", "SET GLOBAL wait_timeout = DEFAULT"
        )
        listed = "SELECT 1 FROM information_schema.processlist WHERE id = {}"
    else:
        # Before PostgreSQL 14 only a transaction can idle for too long.
        names = "SELECT name FROM pg_settings WHERE name ~ '^(idle.*session|transaction)_timeout$'"
        settings = (f"ALTER ROLE tenant SET {name} = 1000" for (name,) in outside.query(names))
        limit = meanwhile(outside, ";".join(settings), "ALTER ROLE tenant RESET ALL")
        listed = "SELECT 1 FROM pg_stat_activity WHERE pid = {}"
    with account(outside, least_rights(outside)) as url, limit:
        endpoint = endpoint_of(url)
        if is_innodb(outside.engine):
            scratch, witness = innodb_scratch, InnodbConnection
        else:
            scratch, witness = postgres_scratch, Connection
        with scratch.open_scratch(endpoint, own_account=True) as made:
            with closing(witness(endpoint.options)) as idler:
                own_id = "CONNECTION_ID()" if is_innodb(outside.engine) else "pg_backend_pid()"
                number = idler.query(f"SELECT {own_id} AS id")[0].id
                idler.query("BEGIN")
                until(lambda: not outside.query(listed.format(number)))
            made.recreate()
        assert outside.leftovers() == []
