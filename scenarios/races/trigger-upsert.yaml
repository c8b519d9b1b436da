title: Two INSERTs of new rows deadlock in a trigger that keeps totals
about: |
  Symptom: INSERTs that share no key fail as deadlocks. No order of the steps shows it: `lockprobe
  explore` has to race them.
  Cause: for each row, a trigger upserts its product's total. Two INSERTs that list the same
  products in different orders lock those totals in different orders.
  Remedy: sort each INSERT's rows by the key of the upsert.
params:
  rows:
    as-scanned: (21, 'tea'), (22, 'jam')
    sorted: (22, 'jam'), (21, 'tea')
setup:
  - CREATE TABLE sales (id INT PRIMARY KEY, product VARCHAR(20))
  - CREATE TABLE totals (product VARCHAR(20) PRIMARY KEY, sold INT)
  - INSERT INTO totals VALUES ('jam', 0), ('tea', 0)
  - postgres: |
      CREATE FUNCTION count_sale() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO totals VALUES (NEW.product, 1)
          ON CONFLICT (product) DO UPDATE SET sold = totals.sold + 1;
        RETURN NULL;
      END $$;
      CREATE TRIGGER count_sale AFTER INSERT ON sales FOR EACH ROW EXECUTE PROCEDURE count_sale()
    innodb: |
      CREATE TRIGGER count_sale AFTER INSERT ON sales FOR EACH ROW
        INSERT INTO totals VALUES (NEW.product, 1) ON DUPLICATE KEY UPDATE sold = sold + 1
steps:
  - till_1: INSERT INTO sales VALUES (11, 'jam'), (12, 'tea')
  - till_2: INSERT INTO sales VALUES ${rows}
