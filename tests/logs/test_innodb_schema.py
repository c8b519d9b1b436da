import pytest

from lockprobe import InputError
from lockprobe.logs.innodb.keys import KeyColumn
from lockprobe.logs.innodb.schema import read_schema


def layouts(tmp_path, sql):
    (tmp_path / "schema.sql").write_text(sql)
    schema = read_schema(tmp_path / "schema.sql")
    return {
        index: " ".join(column.name for column in columns) for (_, index), columns in schema.items()
    }


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "CREATE TABLE t (a INT PRIMARY KEY, b INT UNIQUE, c TEXT, KEY (b, a), KEY k (c(5) DESC))",
            {"primary": "a", "b": "b a", "b_2": "b a", "k": "c a"},
        ),
        (
            "CREATE TABLE t (a INT); CREATE INDEX i ON t (a)",
            {"gen_clust_index": "DB_ROW_ID", "i": "a DB_ROW_ID"},
        ),
        (
            "CREATE TABLE t (a INT NOT NULL, b INT, UNIQUE KEY u (a), KEY k (b))",
            {"u": "a", "k": "b a"},
        ),
        (
            "CREATE TABLE t (a INT, b INT, CONSTRAINT fk FOREIGN KEY (b) REFERENCES p (id));"
            "ALTER TABLE t ADD PRIMARY KEY (a), ADD KEY k (b, a)",
            {"primary": "a", "fk": "b a", "k": "b a"},
        ),
        (
            "CREATE TABLE `t` (\n  `a` int NOT NULL,\n  PRIMARY KEY (`a`) USING BTREE\n) `PAGE_COMPRESSED`='ON' WITH SYSTEM VERSIONING",
            {"primary": "a"},
        ),
    ],
)
def test_layouts(tmp_path, sql, expected):
    assert layouts(tmp_path, sql) == expected


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("INTEGER UNSIGNED", KeyColumn("c", "int", unsigned=True)),
        ("INT(4) ZEROFILL", KeyColumn("c", "int", unsigned=True)),
        ("INT AS (CAST(1 AS UNSIGNED))", KeyColumn("c", "int")),
        ("NUMERIC(8, 2)", KeyColumn("c", "decimal", precision=8, scale=2)),
        ("DATETIME(3)", KeyColumn("c", "datetime", scale=3)),
        ("CHARACTER VARYING(5)", KeyColumn("c", "varchar", charset="latin1")),
        ("CHAR(3) COLLATE ascii_bin", KeyColumn("c", "char", charset="ascii")),
        ("ENUM('a', 'it''s')", KeyColumn("c", "enum", members=("a", "it's"))),
        (r"ENUM('a\\b')", KeyColumn("c", "enum", members=(r"a\b",))),
    ],
)
def test_types(tmp_path, declared, expected):
    sql = f"CREATE TABLE t (c {declared}, KEY k (c)) CHARSET=latin1 PARTITION BY KEY (c)"
    (tmp_path / "schema.sql").write_text(sql)
    assert read_schema(tmp_path / "schema.sql")["t", "k"][0] == expected


def test_a_file_with_no_table_is_refused(tmp_path):
    with pytest.raises(InputError, match="no CREATE TABLE"):
        layouts(tmp_path, "SELECT 1")
