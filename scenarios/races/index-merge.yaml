title: Two UPDATEs of different rows deadlock through an index merge
about: |
  Symptom: UPDATEs that each match one row, and not the same one, fail as deadlocks, at READ
  COMMITTED. No order of the steps shows it: `lockprobe explore` has to race them.
  Cause: with an index on each column of the WHERE clause, the server walks both and intersects
  them. It locks the entries that it passes, so one UPDATE reaches a row by one index while the
  other reaches it by the second.
  Remedy: add an index on both columns.
engines: [mysql]
sessions:
  maths: {isolation: read-committed}
  music: {isolation: read-committed}
params:
  indexes:
    separate: KEY by_course (course), KEY by_student (student)
    composite: KEY by_course (course), KEY by_student_and_course (student, course)
setup:
  - CREATE TABLE marks (id INT PRIMARY KEY, course INT, student INT, mark INT, ${indexes})
  - fill: {table: marks, rows: 2500, columns: {id: n, course: n % 50, student: n DIV 50, mark: 0}}
steps:
  - maths: UPDATE marks SET mark = 70 WHERE course = 3 AND student = 12
  - music: UPDATE marks SET mark = 80 WHERE course = 4 AND student = 12
