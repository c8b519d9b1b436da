title: A forgotten transaction keeps its row locked
about: |
  Symptom: writes to one row hang while reads of it work, and no other statement is running.
  Cause: a session updated the row and never ended its transaction. Its latest statement is a
  harmless one, and the lock is from an earlier one.
  Remedy: commit before going idle.
params:
  ending:
    forgotten: ""
    commit: COMMIT
setup:
  - CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL)
  - INSERT INTO accounts VALUES (1, 100), (2, 100)
steps:
  - console: BEGIN
  - console: UPDATE accounts SET balance = 150 WHERE id = 1
  - console: SELECT COUNT(*) FROM accounts
  - console: ${ending}
  - app: SELECT balance FROM accounts WHERE id = 1
    name: read
    rows:
      ending=forgotten: [100]
      ending=commit: [150]
  - app: UPDATE accounts SET balance = balance - 10 WHERE id = 1
    name: write
    expect:
      ending=forgotten: blocked forever by console on row
