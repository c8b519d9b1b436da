title: SKIP LOCKED fails on a job that was finished after the snapshot
about: |
  Symptom: on PostgreSQL at REPEATABLE READ, a claim with SKIP LOCKED fails with 40001. On MariaDB
  from 11.6.2 it fails with 1020: see `snapshot-isolation`.
  Cause: the worker's snapshot still shows a job as free that another has since finished. The row is
  no longer locked, so it is not skipped, and it has changed, so it cannot be locked.
  Remedy: claim at READ COMMITTED.
params:
  worker_level: [default, read-committed]
setup:
  - CREATE TABLE jobs (id INT PRIMARY KEY, runs INT NOT NULL)
  - fill: {table: jobs, rows: 100, columns: {id: n, runs: 0}}
sessions:
  worker2:
    isolation: ${worker_level}
steps:
  - worker2: BEGIN
  - worker2: SELECT COUNT(*) FROM jobs WHERE runs = 0
    name: take the snapshot
  - worker1: UPDATE jobs SET runs = 1 WHERE id = 1
    name: finish job 1
  - worker2: SELECT id FROM jobs WHERE runs = 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
    name: claim
    expect:
      postgres/repeatable-read/worker_level=default: serialization
      mariadb:11.6.2+/repeatable-read/worker_level=default: serialization
    rows: [2]
  - worker2: COMMIT
