title: A row that moves to another partition deadlocks with their clean-up
about: |
  Symptom: an UPDATE of one row, or the job that empties the partitions, fails as a deadlock on
  table locks. No order of the steps shows it: `lockprobe explore` has to race them.
  Cause: the UPDATE locks the row's partition when it is planned, and the new one only when the row
  moves. The job locks the same two the other way round.
  Remedy: have the job go through the parent, which every statement locks before any partition.
engines: [postgres]
params:
  truncate:
    partitions: carts_paid, carts_open
    parent: carts
setup:
  - CREATE TABLE carts (id INT, state TEXT) PARTITION BY LIST (state)
  - CREATE TABLE carts_open PARTITION OF carts FOR VALUES IN ('open')
  - CREATE TABLE carts_paid PARTITION OF carts FOR VALUES IN ('paid')
  - INSERT INTO carts VALUES (1, 'open')
steps:
  - checkout: UPDATE carts SET state = 'paid' WHERE id = 1 AND state = 'open'
  - cleanup: TRUNCATE ${truncate}
