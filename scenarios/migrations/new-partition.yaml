title: Adding an empty partition stops writes to all the others
about: |
  Symptom: INSERTs into a partitioned table hang when the job that adds next year's partition runs.
  Cause: CREATE TABLE ... PARTITION OF needs ACCESS EXCLUSIVE on the parent. It waits for an open
  transaction that has read the table, and whatever comes later queues behind it.
  Remedy: create the table by itself, then ATTACH it. That takes SHARE UPDATE EXCLUSIVE on the
  parent, which lets reads and writes through. A default partition would still be locked.
engines: [postgres]
params:
  partition:
    created-in-place: CREATE TABLE readings_2031 PARTITION OF readings FOR VALUES FROM (2031) TO (2032)
    attached: |
      CREATE TABLE readings_2031 (LIKE readings INCLUDING DEFAULTS INCLUDING CONSTRAINTS);
      ALTER TABLE readings ATTACH PARTITION readings_2031 FOR VALUES FROM (2031) TO (2032)
setup:
  - CREATE TABLE readings (meter INT NOT NULL, year INT NOT NULL, kwh INT NOT NULL) PARTITION BY RANGE (year)
  - CREATE TABLE readings_2030 PARTITION OF readings FOR VALUES FROM (2030) TO (2031)
  - INSERT INTO readings VALUES (1, 2030, 12)
steps:
  - billing: BEGIN
  - billing: SELECT sum(kwh) FROM readings WHERE year = 2030
  - upkeep: ${partition}
    name: add a partition
    expect:
      partition=created-in-place: blocked by billing on table
  - meter: INSERT INTO readings VALUES (2, 2030, 7)
    name: store a reading
    expect:
      partition=created-in-place: blocked by upkeep on table
  - billing: COMMIT
