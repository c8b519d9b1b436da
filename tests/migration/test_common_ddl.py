"""Common DDL, against what each engine's manual says of it.

PostgreSQL: "ALTER TABLE" and "Explicit Locking". MySQL: "Online DDL Operations". MariaDB: "InnoDB
Online DDL Operations with the INSTANT Alter Algorithm", and the same for NOCOPY and INPLACE.
Each table is one migration, so that a slow server sets up only once.
"""

import pytest

ACCESS_EXCLUSIVE, SHARE = "AccessExclusiveLock", "ShareLock"
SHARE_ROW, SHARE_UPDATE = "ShareRowExclusiveLock", "ShareUpdateExclusiveLock"

# The statement, its lock on the table, its work, and what it blocks.
POSTGRES = [
    ("ALTER TABLE t ADD COLUMN d int", ACCESS_EXCLUSIVE, None, "all"),
    ("ALTER TABLE t ADD COLUMN e int NOT NULL DEFAULT 0", ACCESS_EXCLUSIVE, None, "all"),
    ("ALTER TABLE t ADD COLUMN f float8 DEFAULT random()", ACCESS_EXCLUSIVE, "rewrite", "all"),
    ("ALTER TABLE t ADD COLUMN g int GENERATED ALWAYS AS (id + 1) STORED", ACCESS_EXCLUSIVE, "rewrite", "all"),
    ("ALTER TABLE t DROP COLUMN f", ACCESS_EXCLUSIVE, None, "all"),
    ("ALTER TABLE t RENAME COLUMN d TO h", ACCESS_EXCLUSIVE, None, "all"),
    ("ALTER TABLE t ALTER COLUMN c TYPE bigint", ACCESS_EXCLUSIVE, "rewrite", "all"),
    ("ALTER TABLE t ALTER COLUMN note TYPE varchar(40)", ACCESS_EXCLUSIVE, None, "all"),
    ("ALTER TABLE t ALTER COLUMN note TYPE text", ACCESS_EXCLUSIVE, None, "all"),
    ("ALTER TABLE t ALTER COLUMN c SET NOT NULL", ACCESS_EXCLUSIVE, "scan", "all"),
    ("ALTER TABLE t ALTER COLUMN c DROP NOT NULL", ACCESS_EXCLUSIVE, None, "all"),
    ("ALTER TABLE t ALTER COLUMN c SET DEFAULT 1", ACCESS_EXCLUSIVE, None, "all"),
    ("ALTER TABLE t ALTER COLUMN c SET STATISTICS 500", SHARE_UPDATE, None, None),
    ("ALTER TABLE t SET (fillfactor = 70)", SHARE_UPDATE, None, None),
    ("ALTER TABLE t ADD CONSTRAINT k1 CHECK (c > 0)", ACCESS_EXCLUSIVE, "scan", "all"),
    ("ALTER TABLE t ADD CONSTRAINT k2 CHECK (c > 0) NOT VALID", ACCESS_EXCLUSIVE, None, "all"),
    ("ALTER TABLE t VALIDATE CONSTRAINT k2", SHARE_UPDATE, "scan", None),
    ("ALTER TABLE t ADD CONSTRAINT k3 FOREIGN KEY (c) REFERENCES parent", SHARE_ROW, "scan", "writes"),
    ("ALTER TABLE t ADD CONSTRAINT k4 FOREIGN KEY (c) REFERENCES parent NOT VALID", SHARE_ROW, None, "writes"),
    ("ALTER TABLE t ADD CONSTRAINT k5 UNIQUE (note)", ACCESS_EXCLUSIVE, "scan", "all"),
    ("ALTER TABLE t DROP CONSTRAINT k1", ACCESS_EXCLUSIVE, None, "all"),
    ("ALTER TABLE t DISABLE TRIGGER USER", SHARE_ROW, None, "writes"),
    ("ALTER TABLE t OWNER TO nobody_here", ACCESS_EXCLUSIVE, None, "all"),
    ("CREATE INDEX i1 ON t (c)", SHARE, "scan", "writes"),
    ("CREATE INDEX CONCURRENTLY i2 ON t (c)", SHARE_UPDATE, "scan", None),
    ("REINDEX INDEX i1", SHARE, "scan", "all"),
    ("REINDEX INDEX CONCURRENTLY i1", SHARE_UPDATE, "scan", None),
    ("DROP INDEX i1", ACCESS_EXCLUSIVE, None, "all"),
    ("DROP INDEX CONCURRENTLY i2", SHARE_UPDATE, None, None),
    ("CLUSTER t USING t_pkey", ACCESS_EXCLUSIVE, "rewrite", "all"),
    ("VACUUM FULL t", ACCESS_EXCLUSIVE, "rewrite", "all"),
    ("COMMENT ON TABLE t IS 'x'", SHARE_UPDATE, None, None),
    ("TRUNCATE t", ACCESS_EXCLUSIVE, None, "all"),
    ("DROP TABLE t", ACCESS_EXCLUSIVE, None, "all"),
]  # fmt: skip

# The statement, its algorithm on MySQL and on MariaDB, its work, and what it blocks.
INNODB = [
    ("ALTER TABLE t ADD COLUMN d int", "INSTANT", "INSTANT", None, None),
    ("ALTER TABLE t ADD COLUMN e int NOT NULL DEFAULT 0 AFTER id", "INSTANT", "INSTANT", None, None),
    ("ALTER TABLE t DROP COLUMN e", "INSTANT", "INSTANT", None, None),
    ("ALTER TABLE t RENAME COLUMN d TO h", "INSTANT", "INSTANT", None, None),
    ("ALTER TABLE t ALTER COLUMN c SET DEFAULT 1", "INSTANT", "INSTANT", None, None),
    ("ALTER TABLE t ALTER COLUMN c DROP DEFAULT", "INSTANT", "INSTANT", None, None),
    ("ALTER TABLE t MODIFY note varchar(40)", "INPLACE", "INSTANT", None, None),
    ("ALTER TABLE t MODIFY note varchar(10)", "COPY", "COPY", "rewrite", "writes"),
    ("ALTER TABLE t MODIFY h bigint", "COPY", "COPY", "rewrite", "writes"),
    ("ALTER TABLE t MODIFY c int NOT NULL", "INPLACE", "INPLACE", "rewrite", None),
    ("ALTER TABLE t MODIFY c int NULL", "INPLACE", "INPLACE", "rewrite", None),
    ("CREATE INDEX i1 ON t (c)", "INPLACE", "NOCOPY", "scan", None),
    ("ALTER TABLE t ADD UNIQUE i2 (note)", "INPLACE", "NOCOPY", "scan", None),
    ("ALTER TABLE t RENAME INDEX i2 TO i3", "INPLACE", "INSTANT", None, None),
    ("DROP INDEX i3 ON t", "INPLACE", "NOCOPY", None, None),
    ("ALTER TABLE t ADD CONSTRAINT k1 FOREIGN KEY (c) REFERENCES parent (id)", "COPY", "COPY", "rewrite", "writes"),
    ("ALTER TABLE t DROP FOREIGN KEY k1", "INPLACE", "INSTANT", None, None),
    ("ALTER TABLE t ADD COLUMN v int AS (id + 1) VIRTUAL", "INSTANT", "INSTANT", None, None),
    ("ALTER TABLE t DROP COLUMN v", "INSTANT", "INSTANT", None, None),
    ("ALTER TABLE t ADD COLUMN s int AS (id + 1) STORED", "COPY", "COPY", "rewrite", "writes"),
    ("ALTER TABLE t ROW_FORMAT = COMPACT", "INPLACE", "INPLACE", "rewrite", None),
    ("ALTER TABLE t FORCE", "INPLACE", "INPLACE", "rewrite", None),
    ("OPTIMIZE TABLE t", "INPLACE", "INPLACE", "rewrite", None),
    ("ALTER TABLE t CONVERT TO CHARACTER SET latin1", "COPY", "COPY", "rewrite", "writes"),
    ("ALTER TABLE t ADD COLUMN w int, ALGORITHM=COPY", "COPY", "COPY", "rewrite", "writes"),
    ("ALTER TABLE t ADD INDEX i4 (w), LOCK=EXCLUSIVE", "INPLACE", "NOCOPY", "scan", "all"),
    ("ALTER TABLE t ADD FULLTEXT i5 (note)", "INPLACE", "INPLACE", "rewrite", "writes"),
    ("ALTER TABLE keyless ADD PRIMARY KEY (id)", "INPLACE", "INPLACE", "rewrite", None),
    ("ALTER TABLE keyless DROP PRIMARY KEY", "COPY", "COPY", "rewrite", "writes"),
    ("ALTER TABLE keyless ADD COLUMN n int AUTO_INCREMENT PRIMARY KEY", "INPLACE", "INPLACE", "rewrite", "writes"),
    ("ALTER TABLE keyless PARTITION BY HASH (n) PARTITIONS 2", "COPY", "COPY", "rewrite", "writes"),
    ("ALTER TABLE keyless ADD INDEX (c)", "INPLACE", "NOCOPY", "scan", None),
    ("TRUNCATE TABLE keyless", None, None, None, "all"),
    ("DROP TABLE keyless", None, None, None, "all"),
]  # fmt: skip


def work(statement):
    return "rewrite" if statement.rewrites else "scan" if statement.scans else None


def reach(stops, table):
    verbs = [stop.name.split()[0] for stop in stops if stop.name.endswith(f" {table}")]
    writes = ["insert", "update", "delete"]
    return {(): None, tuple(writes): "writes", ("read", *writes): "all"}.get(tuple(verbs), verbs)


@pytest.mark.on("postgres")
def test_postgres_agrees_with_its_manual(rehearse):
    cell = rehearse(";\n".join(row[0] for row in POSTGRES))
    for (sql, mode, doing, blocked), each in zip(POSTGRES, cell.statements, strict=True):
        modes = [lock.mode for lock in each.locks if (lock.table, lock.index) == ("t", None)]
        assert (modes, work(each), reach(each.blocks, "t")) == ([mode], doing, blocked), sql
        assert reach(each.queues, "t") == blocked, sql
        concerns = [doing] * bool(doing and blocked) + ["queue"] * bool(blocked)
        concerns += ["breakage"] * sql.startswith("DROP TABLE")
        assert [problem.concern for problem in each.problems] == concerns, sql


@pytest.mark.on("mysql", "mariadb")
def test_innodb_agrees_with_its_manual(rehearse, lab):
    cell = rehearse(";\n".join(row[0] for row in INNODB))
    for (sql, mysql, mariadb, doing, blocked), each in zip(INNODB, cell.statements, strict=True):
        table = "keyless" if "keyless" in sql else "t"
        expected = (mysql if lab.engine == "mysql" else mariadb, doing, blocked)
        assert (each.algorithm, work(each), reach(each.blocks, table)) == expected, sql
        # Even an instant change needs the exclusive metadata lock for a moment.
        assert reach(each.queues, table) == "all", sql
        concerns = [doing] * bool(doing and blocked) + ["queue"]
        concerns += ["breakage"] * sql.startswith("DROP TABLE")
        assert [problem.concern for problem in each.problems] == concerns, sql
