title: Two SELECTs FOR UPDATE lock the same rows in the orders of their plans
about: |
  Symptom: the first locking statement of a transaction fails as a deadlock. No order of the steps
  shows it: `lockprobe explore` has to race them.
  Cause: rows are locked as the plan finds them. One query walks the primary key, and the other an
  index that runs the opposite way.
  Remedy: give both the same ORDER BY. PostgreSQL sorts before it locks. InnoDB locks as it reads,
  so there both must go by the same index, as in `two-indexes`.
engines: [postgres]
params:
  order:
    none: ""
    by-id: ORDER BY id
setup:
  - CREATE TABLE invoices (id INT PRIMARY KEY, days_overdue INT)
  - fill: {table: invoices, rows: 2000, columns: {id: n, days_overdue: 2000 - n}}
  - CREATE INDEX ON invoices (days_overdue)
steps:
  - billing: SELECT id FROM invoices WHERE id BETWEEN 1970 AND 1972 ${order} FOR UPDATE
  - reminders: SELECT id FROM invoices WHERE days_overdue BETWEEN 28 AND 30 ${order} FOR UPDATE
