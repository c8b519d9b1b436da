title: One session goes from a child row to its parent, another from the parent down
about: |
  Symptom: scanning a parcel deadlocks with a change to its shipment, with 40P01 (1213 on InnoDB).
  Cause: the scanner updates the parcel and then the shipment's count. The dispatcher updates the
  shipment and then all its parcels.
  Remedy: lock the parent before any of its children, everywhere. Only the scanner has to change. On
  PostgreSQL at REPEATABLE READ the dispatcher then fails with 40001, and must be retried.
params:
  scanner:
    child-first: ""
    parent-first: SELECT id FROM shipments WHERE id = 1 FOR UPDATE
setup:
  - CREATE TABLE shipments (id INT PRIMARY KEY, depot VARCHAR(20) NOT NULL, scanned INT NOT NULL)
  - |
    CREATE TABLE parcels (
      id INT PRIMARY KEY, shipment INT NOT NULL, state VARCHAR(20) NOT NULL,
      FOREIGN KEY (shipment) REFERENCES shipments (id)
    )
  - INSERT INTO shipments VALUES (1, 'north', 0)
  - INSERT INTO parcels VALUES (1, 1, 'packed'), (2, 1, 'packed')
steps:
  - scanner: BEGIN; ${scanner}
  - scanner: UPDATE parcels SET state = 'loaded' WHERE id = 1
  - dispatcher: BEGIN
  - dispatcher: UPDATE shipments SET depot = 'south' WHERE id = 1
    name: reroute
    expect:
      scanner=parent-first: blocked by scanner on row
      postgres/repeatable-read/scanner=parent-first: serialization by scanner on row
  - dispatcher: UPDATE parcels SET state = 'relabel' WHERE shipment = 1
    name: mark its parcels
    expect:
      scanner=child-first: blocked by scanner on row
      postgres/repeatable-read/scanner=parent-first: aborted
  - scanner: UPDATE shipments SET scanned = scanned + 1 WHERE id = 1
    name: count the parcel
    expect:
      scanner=child-first: deadlock by dispatcher on row
  - scanner: COMMIT
  - dispatcher: COMMIT
