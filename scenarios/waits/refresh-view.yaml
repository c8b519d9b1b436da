title: Nobody can read a materialized view while it is refreshed
about: |
  Symptom: a page that only reads a materialized view hangs whenever the job that refreshes it runs.
  Cause: REFRESH replaces the view's storage, so it holds ACCESS EXCLUSIVE until its transaction
  ends.
  Remedy: refresh CONCURRENTLY, which needs a unique index on the view. It takes longer, and readers
  get the old rows until it commits.
engines: [postgres]
params:
  refresh:
    plain: ""
    concurrent: CONCURRENTLY
setup:
  - CREATE TABLE results (round INT, team TEXT, points INT NOT NULL, PRIMARY KEY (round, team))
  - INSERT INTO results VALUES (1, 'otters', 3), (1, 'herons', 0)
  - CREATE MATERIALIZED VIEW standings AS SELECT team, sum(points) AS points FROM results GROUP BY team
  - CREATE UNIQUE INDEX standings_team ON standings (team)
steps:
  - scorer: BEGIN
  - scorer: INSERT INTO results VALUES (2, 'otters', 1), (2, 'herons', 1)
  - scorer: REFRESH MATERIALIZED VIEW ${refresh} standings
  - page: SELECT points FROM standings WHERE team = 'otters'
    name: points
    expect:
      refresh=plain: blocked by scorer on table
    rows:
      refresh=plain: [4]
      refresh=concurrent: [3]
  - scorer: COMMIT
