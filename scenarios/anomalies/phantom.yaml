title: A row appears between two reads in one transaction
about: |
  Symptom: a transaction asks the same question twice and gets an extra row.
  Cause: at READ COMMITTED each statement sees the latest commits. At REPEATABLE READ a plain read
  keeps its snapshot, but on InnoDB a locking read still finds the new row. MariaDB from 11.6.2
  refuses that read with 1020: see `snapshot-isolation`.
  Remedy: read at SERIALIZABLE. PostgreSQL keeps the row out of sight; InnoDB makes the INSERT wait.
params:
  level: [default, serializable]
setup:
  - CREATE TABLE orders (id INT PRIMARY KEY, total INT NOT NULL)
  - INSERT INTO orders VALUES (1, 500), (2, 20)
sessions:
  report:
    isolation: ${level}
steps:
  - report: BEGIN
  - report: SELECT id FROM orders WHERE total > 100 ORDER BY id
    rows: [1]
  - shop: INSERT INTO orders VALUES (3, 900)
    name: new order
    expect:
      innodb/level=serializable: blocked by report on gap
  - report: SELECT id FROM orders WHERE total > 100 ORDER BY id
    name: read again
    rows:
      default: [1]
      read-committed/level=default: [1, 3]
  - report: SELECT id FROM orders WHERE total > 100 ORDER BY id FOR UPDATE
    name: locking read
    expect:
      mariadb:11.6.2+/repeatable-read/level=default: serialization
    rows:
      level=default: [1, 3]
      level=serializable: [1]
      postgres/repeatable-read/level=default: [1]
  - report: COMMIT
