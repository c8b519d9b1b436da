"""Reading migrations and workloads. No server is needed."""

import pytest

from lockprobe import api
from lockprobe.jobs.migration.batches import read_batch
from lockprobe.jobs.migration.changes import read_changes
from lockprobe.jobs.migration.files import find_migrations
from lockprobe.jobs.migration.workload import read_workload
from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName
from lockprobe.model.tables import Column, Table
from lockprobe.sql.statement import Statement

POSTGRES = EngineName.POSTGRES
T = Table("t", "t", "t", (Column("id", "id", "int4"), Column("c", "c", "int4")), (("id",),))


@pytest.fixture
def write(tmp_path):
    def write(text, name="up.sql"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.mark.parametrize(
    ("ordered", "undoing"),
    [
        (["2_a.up.sql", "10_b.up.sql", "11_add_drop_down.sql"], ["2_a.down.sql"]),
        (["V1__a.sql", "V1_1__b.sql", "V1.2__c.sql", "V10__d.sql", "R__views.sql"], ["U1__a.sql"]),
        (["9_a/up.sql", "10_b/up.sql"], ["9_a/down.sql"]),
        (["step2_up.sql", "step10_up.sql"], ["step2_down.sql"]),
    ],
)
def test_a_folder_is_in_natural_order_without_its_down_files(write, tmp_path, ordered, undoing):
    for name in (*ordered, *undoing, "notes.txt"):
        write("", name)
    found = find_migrations([tmp_path], [write("", "schema.sql")])
    assert [str(file.path.relative_to(tmp_path)) for file in found.files] == ordered
    assert undoing[0] in found.notes[0]


@pytest.mark.parametrize("down", ["+goose Down", "migrate:down", "+migrate Down"])
def test_a_down_section_is_left_out(write, down):
    file = read_changes(write(f"CREATE TABLE a ();\n-- {down}\nDROP TABLE a;"), POSTGRES)
    assert [each.statement.verb for each in file.changes] == ["CREATE"]


@pytest.mark.parametrize(
    ("text", "accepted"),
    [
        ("SELECT 1; -- lockprobe: accept scan\nSELECT 2;", [{"scan"}, set()]),
        ("SELECT 1\n; -- lockprobe: accept scan\nSELECT 2;", [{"scan"}, set()]),
        ("SELECT 1;\n-- Lockprobe: accept scan, Queue - small\r\nSELECT 2;", [set(), {"scan", "queue"}]),
        ("SELECT\n/* lockprobe: accept scan */ 1;\nSELECT 2; -- lockprobe: accept queue", [{"scan"}, {"queue"}]),
        ("SELECT '\n-- lockprobe: accept scan\n';\nSELECT 2;", [set(), set()]),
        ("-- lockprobe: accept scan\nGRANT ALL ON t TO app;\nSELECT 2;", [set()]),
        ("-- lock order: parents first\n-- lockprobe found this\nSELECT 1;", [set()]),
        ("COPY t FROM stdin;\nit's\n\\.\n-- lockprobe: accept scan\nSELECT 2;", [set(), {"scan"}]),
    ],
)  # fmt: skip
def test_which_statement_a_comment_accepts(write, text, accepted):
    changes = read_changes(write(text), POSTGRES).changes
    assert [each.acceptance.concerns for each in changes] == accepted


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("-- lockprobe: accept qeue\nSELECT 1;", "up.sql:1: .*Did you mean 'queue'"),
        ("-- lockprobe: acept queue\nSELECT 1;", "accepts nothing"),
        ("-- lockprob: accept queue\nSELECT 1;", "accepts nothing"),
        ("-- lockprobe: accept\nSELECT 1;", "accepts nothing"),
        ("SELECT 1;\n-- lockprobe: accept queue", "up.sql:2: No statement follows"),
        (b"SELECT 'caf\xe9';", "not UTF-8"),
    ],
)
def test_mistakes_in_a_migration(write, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read_changes(write(text), POSTGRES)


def test_a_workload_is_grouped_by_name(write):
    path = write("SELECT 0;\n-- name: Get :one\nSELECT 1;\n\n--Name : pay up\nBEGIN;\nSELECT 2;\nSELECT 3;\nCOMMIT;")  # fmt: skip
    assert [(each.name, each.statements) for each in read_workload([path], POSTGRES)] == [
        (f"{path}:1", ("SELECT 0",)),
        ("Get", ("SELECT 1",)),
        ("pay up", ("SELECT 2", "SELECT 3")),
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("-- nothing", "no statement"),
        ("-- name: a\nSELECT 1;\n-- name: a\nSELECT 2;", "also the name"),
        ("-- name: a\nSELECT 1\n-- name: b\nSELECT 2", "needs a semicolon"),
        ("-- name: a\n-- name: b\nSELECT 2;", "a statement under it"),
        ("-- name: a\nTRUNCATE t;", "reads and writes"),
    ],
)
def test_mistakes_in_a_workload(write, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read_workload([write(text)], POSTGRES)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("UPDATE t SET c = 0 WHERE id = 5", True),
        ("UPDATE t SET c = 0 WHERE id >= 5000 AND id < 6000 AND c IS NULL", True),
        ("DELETE FROM t WHERE id IN (SELECT id FROM t WHERE c = 0 LIMIT 500)", True),
        (
            "WITH b AS (SELECT id FROM t LIMIT 500) UPDATE t SET c = 0 FROM b WHERE t.id = b.id",
            True,
        ),
        ("INSERT INTO t VALUES (1, 2)", True),
        ("UPDATE t SET c = 0 WHERE id = 5 OR c = 1", False),
        ("UPDATE t SET c = 0 WHERE id > 5", False),
        ("UPDATE t SET c = 0 WHERE id BETWEEN 1 AND 5000000", False),
        ("UPDATE t SET c = 0 WHERE id NOT IN (1, 2)", False),
        ("UPDATE t SET c = 0 WHERE c = 5", False),
        ("UPDATE t SET c = (SELECT c FROM u LIMIT 1)", False),
        ("UPDATE t SET c = 0 FROM u WHERE u.id = 5", False),
        ("WITH d AS (DELETE FROM t RETURNING id) SELECT * FROM d LIMIT 1", False),
    ],
)
def test_what_claims_to_be_a_batch(sql, expected):
    assert (read_batch(Statement(sql, POSTGRES), [T]) is not None) is expected


@pytest.mark.parametrize(
    ("sql", "narrowed"),
    [
        ("DELETE FROM t WHERE id < 900 AND c = 0", "DELETE FROM t WHERE t.id = 7"),
        (
            "UPDATE t AS a SET c = 0 FROM u WHERE a.id IN (1, 2) AND u.id = a.c",
            "UPDATE t AS a SET c = 0 FROM u WHERE a.id = 7 AND u.id = a.c",
        ),
        ("INSERT INTO u SELECT * FROM t LIMIT 50", "INSERT INTO u SELECT * FROM t LIMIT 1"),
    ],
)
def test_a_batch_narrowed_to_one_row(sql, narrowed):
    assert read_batch(Statement(sql, POSTGRES), [T]).narrowed(["7"]) == narrowed


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"schema": "missing.sql"}, "no such file"),
        ({"schema": ()}, "Give --schema"),
        ({"transaction": "fil"}, "Did you mean 'file'"),
        ({"rows": -1}, "--rows"),
        ({"lock_timeout": "soon"}, "such as 5s"),
        ({"lock_timeout": 0}, "above 0"),
        ({"after": "down"}, "No migration has this name"),
        ({"after": "up", "since": "main"}, "not both"),
        ({"sizes": "postgresql://localhost"}, "Name the database"),
        ({}, "no statement to rehearse"),
    ],
)
def test_mistakes_are_found_before_any_server_starts(write, changes, complaint):
    with pytest.raises(InputError, match=complaint):
        api.migration(write("BEGIN; COMMIT;"), **{"schema": write("", "schema.sql"), **changes})
