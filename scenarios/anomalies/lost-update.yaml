title: Two sessions read, add and write back, and one deposit is lost
about: |
  Symptom: deposits of 10 and 20 into a balance of 100 both commit, and leave 120.
  Cause: each writes a sum worked out from its own earlier read. At REPEATABLE READ, PostgreSQL
  refuses the second with 40001, and MariaDB from 11.6.2 with 1020: see `snapshot-isolation`. MySQL
  and older MariaDB let it through.
  Remedy: read with FOR UPDATE. The second session waits and gets the new balance, or that 40001.
params:
  read:
    plain: ""
    locking: FOR UPDATE
setup:
  - CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL)
  - INSERT INTO accounts VALUES (1, 100), (2, 100)
steps:
  - alice: BEGIN
  - alice: SELECT balance FROM accounts WHERE id = 1 ${read}
    save: alice_saw
  - bob: BEGIN
  - bob: SELECT balance FROM accounts WHERE id = 1 ${read}
    name: read
    save: bob_saw
    expect:
      read=locking: blocked by alice on row
      postgres/repeatable-read/read=locking: serialization by alice on row
  - alice: UPDATE accounts SET balance = ${alice_saw} + 10 WHERE id = 1
  - alice: COMMIT
  - bob: UPDATE accounts SET balance = ${bob_saw} + 20 WHERE id = 1
    name: write back
    expect:
      postgres/repeatable-read/read=plain: serialization
      mariadb:11.6.2+/repeatable-read/read=plain: serialization
      postgres/repeatable-read/read=locking: aborted
  - bob: COMMIT
  - audit: SELECT balance FROM accounts WHERE id = 1
    name: balance
    rows:
      read=plain: [120]
      read=locking: [130]
      postgres/repeatable-read: [110]
      mariadb:11.6.2+/repeatable-read/read=plain: [110]
