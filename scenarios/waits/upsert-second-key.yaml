title: An upsert of an existing row blocks the INSERT of a new one
about: |
  Symptom: on InnoDB, new rows wait for an upsert that only updated another row, even at READ
  COMMITTED.
  Cause: the table has a generated id, so the upsert meets its row by a second unique key. There
  the check for a duplicate locks the gap before the entry too. At REPEATABLE READ, MySQL also
  locks the end of the primary key, where every new id goes.
  Remedy: make the key that the upsert goes by the primary one. There it locks the row alone.
params:
  primary_key:
    id: PRIMARY KEY (id), UNIQUE (word)
    word: PRIMARY KEY (word), UNIQUE (id)
  id_type: {postgres: SERIAL, innodb: INT AUTO_INCREMENT}
  or_count:
    postgres: ON CONFLICT (word) DO UPDATE SET hits = searches.hits + 1
    innodb: ON DUPLICATE KEY UPDATE hits = hits + 1
setup:
  - CREATE TABLE searches (id ${id_type}, word VARCHAR(20) NOT NULL, hits INT NOT NULL, ${primary_key})
  - INSERT INTO searches (word, hits) VALUES ('kettle', 1), ('mirror', 1)
steps:
  - web1: BEGIN
  - web1: INSERT INTO searches (word, hits) VALUES ('mirror', 1) ${or_count}
  - web2: INSERT INTO searches (word, hits) VALUES ('ladder', 1) ${or_count}
    name: count a new word
    expect:
      innodb/primary_key=id: blocked by web1 on gap
  - web1: COMMIT
