title: An UPDATE of one row stops every reader of another table
about: |
  Symptom: a one-row UPDATE waits for a table that it does not name, and plain reads of that table
  queue behind it.
  Cause: a trigger empties a cache with TRUNCATE. That needs ACCESS EXCLUSIVE, so it waits for every
  open transaction that has read the cache.
  Remedy: have the trigger DELETE the rows, which waits for no reader and stops none.
engines: [postgres]
params:
  clear:
    truncate: TRUNCATE cached_quotes
    delete: DELETE FROM cached_quotes
setup:
  - CREATE TABLE tariffs (zone INT PRIMARY KEY, per_kilo INT NOT NULL)
  - CREATE TABLE cached_quotes (zone INT, kilos INT, price INT NOT NULL, PRIMARY KEY (zone, kilos))
  - INSERT INTO tariffs VALUES (1, 4)
  - INSERT INTO cached_quotes VALUES (1, 2, 8), (1, 5, 20)
  - |
    CREATE FUNCTION forget_quotes() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      ${clear};
      RETURN NULL;
    END $$
  - CREATE TRIGGER forget_quotes AFTER UPDATE ON tariffs EXECUTE PROCEDURE forget_quotes()
steps:
  - checkout: BEGIN
  - checkout: SELECT price FROM cached_quotes WHERE zone = 1 AND kilos = 2
  - admin: UPDATE tariffs SET per_kilo = 5 WHERE zone = 1
    name: raise a tariff
    expect:
      clear=truncate: blocked by checkout on table
  - visitor: SELECT price FROM cached_quotes WHERE zone = 1 AND kilos = 5
    name: plain read
    expect:
      clear=truncate: blocked by admin on table
  - checkout: COMMIT
