-- Every lock that these sessions hold or want. Rows with the same tag are on the same thing.
-- A prepared transaction has no process. Its rows come too, with its id.
WITH locks AS (SELECT * FROM pg_locks WHERE mode <> 'SIReadLock')
SELECT
    pid,
    locktype,
    mode,
    granted,
    relation,
    relation::regclass::text AS relation_name,
    '(' || page || ',' || tuple || ')' AS ctid,
    coalesce(transactionid::text, virtualxid) AS transaction,
    classid,
    objid,
    objsubid,
    (locktype, database, relation, page, tuple, virtualxid, transactionid, classid, objid, objsubid)::text AS tag,
    CASE WHEN pid IS NULL THEN ARRAY(
        SELECT own.transactionid::text FROM locks AS own
        WHERE own.virtualtransaction = locks.virtualtransaction AND own.transactionid IS NOT NULL
    ) END AS prepared
FROM locks
WHERE pid = ANY (%s::int[]) OR pid IS NULL
ORDER BY pid, granted, locktype, relation, mode
