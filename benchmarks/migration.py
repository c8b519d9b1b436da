"""Times `lockprobe migration` on a schema of 60 tables, and shows that it grows in a line.

python benchmarks/migration.py [DB...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import lockprobe

TABLES = 60
# Each round is five statements on one table: three cheap ones, an index and a batch.
ROUND = """
ALTER TABLE t{n} ADD COLUMN extra int;
ALTER TABLE t{n} ALTER COLUMN note SET DEFAULT 'none';
CREATE INDEX t{n}_amount ON t{n} (amount);
UPDATE t{n} SET extra = 0 WHERE id BETWEEN 1 AND 100;
CREATE TABLE t{n}_log (id int PRIMARY KEY, note varchar(40));
"""


def write_files(folder: Path, statements: int) -> None:
    columns = "id int PRIMARY KEY, owner int, amount int, note varchar(40), made date"
    tables = (
        f"CREATE TABLE t{n} ({columns}, FOREIGN KEY (owner) REFERENCES t{n - n % 6} (id));"
        for n in range(TABLES)
    )
    (folder / "schema.sql").write_text("\n".join(tables))
    (folder / "up.sql").write_text("".join(ROUND.format(n=n) for n in range(statements // 5)))


def seconds(databases: lockprobe.Databases, statements: int, transaction: str) -> float:
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder, statements)
        started = perf_counter()
        (cell,) = lockprobe.migration(
            folder / "up.sql", schema=folder / "schema.sql", db=databases, transaction=transaction
        ).cells
    if cell.reason or any(each.error for each in cell.statements):
        sys.exit(f"{cell.server}: the rehearsal did not finish. {cell.reason or ''}")
    return perf_counter() - started


def main() -> None:
    for name in sys.argv[1:] or ("postgres", "mariadb"):
        with lockprobe.Databases(name) as databases:
            seconds(databases, 5, "none")  # Starts the server.
            for transaction in ("none", "file"):
                times = (f"{n}: {seconds(databases, n, transaction):.1f} s" for n in (50, 100, 200))
                print(f"{name}, --transaction {transaction}", *times, sep="   ", flush=True)


if __name__ == "__main__":
    main()
