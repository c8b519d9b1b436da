title: Three sessions insert one key, and the first rolls back
about: |
  Symptom: on InnoDB, a lone INSERT fails with 1213 where a duplicate key was the worst expected.
  Cause: two sessions wait to learn whether the first one's key will stay. Its rollback leaves both
  with a lock on the gap, and each blocks the other's insert. On PostgreSQL one gets 23505.
  Remedy: insert a contended key in a transaction of its own. The others are refused at once.
params:
  first:
    in-transaction: BEGIN
    autocommit: ""
setup:
  - CREATE TABLE cities (name VARCHAR(20) PRIMARY KEY)
steps:
  - alice: ${first}
  - alice: &insert INSERT INTO cities VALUES ('Oslo')
  - bob: *insert
    name: second insert
    expect: &either  # both wake at once: either may win, and may have to wait for the other too
      first=autocommit: duplicate_key
      postgres/first=in-transaction: [blocked by alice on transaction, duplicate_key on transaction]
      innodb/first=in-transaction: [blocked, deadlock]
  - carol: *insert
    name: third insert
    expect: *either
  - alice: ROLLBACK
  - alice: SELECT name FROM cities
    rows: [Oslo]
together:
  - exactly_one_deadlocks: [second insert, third insert]
    when: innodb/first=in-transaction
