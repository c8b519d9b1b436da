title: With innodb_snapshot_isolation on, MariaDB refuses an UPDATE that MySQL allows
about: |
  Symptom: on MariaDB, an UPDATE fails with 1020 without having waited for anyone.
  Cause: with this setting, REPEATABLE READ refuses to write a row that has changed since the
  snapshot, even in another column. It is on by default from 11.6.2. PostgreSQL does the same, with
  40001.
  Remedy: run the transaction at READ COMMITTED. Both changes are kept.
params:
  level: [default, read-committed]
setup:
  - CREATE TABLE customers (id INT PRIMARY KEY, email VARCHAR(50) NOT NULL, fax VARCHAR(20))
  - INSERT INTO customers VALUES (1, 'ann@example.com', NULL)
sessions:
  app:
    isolation: ${level}
steps:
  - app: {mariadb: SET innodb_snapshot_isolation = ON, default: ""}
  - app: BEGIN
  - app: SELECT email FROM customers WHERE id = 1
  - support: UPDATE customers SET fax = '555-0100' WHERE id = 1
  - app: UPDATE customers SET email = 'ann@example.org' WHERE id = 1
    name: change the email
    expect:
      postgres/repeatable-read/level=default: serialization
      mariadb/repeatable-read/level=default: serialization
  - app: COMMIT
  - app: SELECT email, fax FROM customers
    name: customer
    rows:
      default: [[ann@example.org, 555-0100]]
      postgres/repeatable-read/level=default: [[ann@example.com, 555-0100]]
      mariadb/repeatable-read/level=default: [[ann@example.com, 555-0100]]
