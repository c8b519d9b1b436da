title: An INSERT ... SELECT that waits for one row stops every INSERT into its table
about: |
  Symptom: on MariaDB, INSERTs that share no row with anyone wait for a lock on the whole table.
  Cause: a statement that cannot tell how many ids it needs holds the AUTO-INC lock until it ends.
  Here its foreign key check waits for a parent row meanwhile. MySQL takes no such lock by default.
  Remedy: read the rows first and insert them as VALUES, whose ids are set aside at once. Or start
  the server with innodb_autoinc_lock_mode = 2, as MySQL does, if its binary log is not by statement.
engines: [innodb]
params:
  rows:
    selected: SELECT concert, fan FROM waiting_list ORDER BY id
    listed: VALUES (1, 'ann'), (2, 'bob')
setup:
  - CREATE TABLE concerts (id INT PRIMARY KEY, hall VARCHAR(20) NOT NULL)
  - CREATE TABLE waiting_list (id INT PRIMARY KEY, concert INT NOT NULL, fan VARCHAR(20) NOT NULL)
  - |
    CREATE TABLE tickets (
      id INT AUTO_INCREMENT PRIMARY KEY, concert INT NOT NULL, fan VARCHAR(20) NOT NULL,
      FOREIGN KEY (concert) REFERENCES concerts (id)
    )
  - INSERT INTO concerts VALUES (1, 'small'), (2, 'small'), (3, 'small')
  - INSERT INTO waiting_list VALUES (1, 1, 'ann'), (2, 2, 'bob')
steps:
  - planner: BEGIN
  - planner: SELECT hall FROM concerts WHERE id = 2 FOR UPDATE
  - batch: INSERT INTO tickets (concert, fan) ${rows}
    name: serve the waiting list
    expect: blocked by planner on row
  - shop: INSERT INTO tickets (concert, fan) VALUES (3, 'cy')
    name: sell a ticket
    expect:
      mariadb/rows=selected: blocked by batch on table
  - planner: COMMIT
