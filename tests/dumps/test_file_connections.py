"""What a setup file shares with the entries around it."""

import pytest

from tests.support import ACCOUNTS, is_innodb


def test_a_files_settings_end_with_it(lab, tmp_path):
    script = tmp_path / "schema.sql"
    script.write_text(
        "CREATE TABLE notes (account_id INT, FOREIGN KEY (account_id) REFERENCES accounts (id));"
        + (
            "SET FOREIGN_KEY_CHECKS = 0; LOCK TABLES accounts WRITE;"
            if is_innodb(lab.engine)
            else "SET search_path = ''; SET session_replication_role = replica;"
        )
    )
    cell = lab.cell(
        f"{ACCOUNTS}  - file: {script}\n"
        "  - fill: {table: notes, rows: 1, columns: {account_id: 404}}\n"
        "steps: [a: SELECT 1]"
    )
    assert "foreign key constraint" in cell.reason


def test_an_open_transaction_is_committed_before_and_after_a_file(lab, tmp_path):
    script = tmp_path / "more.sql"
    script.write_text("BEGIN; UPDATE accounts SET balance = balance + 1")
    steps = lab.steps(
        f"{ACCOUNTS}  - BEGIN; UPDATE accounts SET balance = 1\n  - file: {script}\n"
        "steps: [a: SELECT DISTINCT balance FROM accounts]"
    )
    assert steps[1].rows == ((2,),)


@pytest.mark.on("postgres")
def test_a_bad_copy_row_is_reported_at_its_copy(lab, tmp_path):
    script = tmp_path / "rows.sql"
    script.write_text("CREATE TABLE t (n INT);\n\n-- rows\nCOPY t FROM stdin;\n1\nten\n\\.\n")
    reason = lab.cell(f"setup: [file: {script}]\nsteps: [a: SELECT 1]").reason
    assert reason.startswith(f"{script}:4: setup failed:")
    assert '"ten"' in reason
