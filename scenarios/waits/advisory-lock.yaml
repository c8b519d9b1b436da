title: An advisory lock outlives its transaction
about: |
  Symptom: after one run of a job has failed, the next waits for a connection that is idle.
  Cause: pg_advisory_lock and GET_LOCK belong to the session. ROLLBACK does not release them.
  Remedy: release the lock on every way out, the failures included.
params:
  unlock:
    forgotten: ""
    always:
      postgres: SELECT pg_advisory_unlock(1)
      innodb: SELECT RELEASE_LOCK('billing')
steps:
  - first_run: BEGIN
  - first_run: &lock
      postgres: SELECT pg_advisory_lock(1)
      innodb: SELECT GET_LOCK('billing', 600)
  - first_run: ROLLBACK
  - first_run: ${unlock}
  - next_run: *lock
    name: take the lock
    expect:
      unlock=forgotten: blocked forever by first_run on advisory
