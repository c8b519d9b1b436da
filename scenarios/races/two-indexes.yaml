title: Two DELETEs reach one row by different indexes
about: |
  Symptom: two statements that touch a single row fail as a deadlock. No order of the steps shows
  it: `lockprobe explore` has to race them.
  Cause: each locks the entry of the index that it came by, then the row, then the row's entries in
  the other indexes. The one that gets the row needs the entry that the other holds.
  Remedy: look the id up with a plain SELECT, and lock or write the row by its primary key.
engines: [innodb]
params:
  lock:
    by-index: ""
    by-id-first: SELECT id FROM logins WHERE id = 7 FOR UPDATE
setup:
  - CREATE TABLE logins (id INT PRIMARY KEY, token INT, device INT, KEY (token), KEY (device))
  - fill: {table: logins, rows: 100, columns: {id: n, token: 1000 + n, device: 2000 + n}}
steps:
  - logout: BEGIN; ${lock}
  - logout: DELETE FROM logins WHERE token = 1007
  - logout: COMMIT
  - revoke: BEGIN; ${lock}
  - revoke: DELETE FROM logins WHERE device = 2007
  - revoke: COMMIT
