-- What one session has locked, by table. Oids from 16384 up are the user's.
-- A predicate lock on a whole index stands for a read of the whole table.
SELECT
    tab.relname::text AS name,
    bool_or(mode NOT IN ('AccessShareLock', 'SIReadLock')) AS writes,
    bool_or(mode = 'SIReadLock') AS read_whole
FROM pg_locks
JOIN pg_class AS tab ON tab.oid = coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = relation), relation)
WHERE pid = %s AND locktype = 'relation' AND tab.oid >= 16384 AND tab.relkind NOT IN ('S', 't')
GROUP BY tab.relname
