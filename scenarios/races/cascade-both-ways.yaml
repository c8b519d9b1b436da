title: Deleting two people who follow each other deadlocks in the cascade
about: |
  Symptom: a DELETE of one row now and then fails as a deadlock, and names a table that it does not
  mention. No order of the steps shows it: `lockprobe explore` has to race them.
  Cause: each cascade goes through one foreign key and then the other. So each DELETE takes first
  the link that the other takes second.
  Remedy: lock all of a person's links first, in one order.
engines: [postgres, mariadb]
params:
  links:
    left-to-cascade: ""
    locked-first: FOR UPDATE
setup:
  - CREATE TABLE people (id INT PRIMARY KEY)
  - |
    CREATE TABLE follows (
      follower INT, followed INT, PRIMARY KEY (follower, followed),
      FOREIGN KEY (follower) REFERENCES people (id) ON DELETE CASCADE,
      FOREIGN KEY (followed) REFERENCES people (id) ON DELETE CASCADE)
  - INSERT INTO people VALUES (1), (2)
  - INSERT INTO follows VALUES (1, 2), (2, 1)
steps:
  - ann: BEGIN
  - ann: SELECT * FROM follows WHERE 1 IN (follower, followed) ORDER BY follower, followed ${links}
  - ann: DELETE FROM people WHERE id = 1
  - ann: COMMIT
  - bob: BEGIN
  - bob: SELECT * FROM follows WHERE 2 IN (follower, followed) ORDER BY follower, followed ${links}
  - bob: DELETE FROM people WHERE id = 2
  - bob: COMMIT
