-- What one session has locked, by table. An index goes by its table and a partition by its topmost
-- parent, so a predicate lock on all of either stands for a read of the whole table.
WITH RECURSIVE tables (oid, name) AS (
    SELECT oid, relname::text FROM pg_class WHERE oid >= 16384 AND NOT relispartition AND relkind NOT IN ('S', 't')
    UNION ALL
    SELECT inhrelid, name FROM tables JOIN pg_inherits ON inhparent = tables.oid
)
SELECT name, bool_or(mode NOT IN ('AccessShareLock', 'SIReadLock')) AS writes, bool_or(mode = 'SIReadLock') AS read_whole
FROM pg_locks
JOIN tables ON tables.oid = coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = relation), relation)
WHERE pid = %s AND locktype = 'relation'
GROUP BY name
