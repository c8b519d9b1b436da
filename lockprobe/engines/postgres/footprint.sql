-- Each table's files, and what this transaction has done to its rows. It locks none of them.
SELECT
    c.oid::bigint,
    concat(nullif(n.nspname, 'public') || '.', c.relname),
    c.relfilenode::bigint,
    coalesce(i.files, ''),
    (pg_stat_get_xact_numscans(c.oid) + coalesce(i.scans, 0))::bigint,
    pg_stat_get_xact_numscans(c.oid),
    -- An index also returns the entries of dead rows, so those count for little. They count at
    -- all because an index-only scan fetches no row.
    (pg_stat_get_xact_tuples_returned(c.oid) + pg_stat_get_xact_tuples_fetched(c.oid)
        + coalesce(greatest(i.fetched, i.entries / 10), 0))::bigint,
    pg_stat_get_xact_tuples_inserted(c.oid) + pg_stat_get_xact_tuples_updated(c.oid)
        + pg_stat_get_xact_tuples_deleted(c.oid)
FROM pg_catalog.pg_class AS c
JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
LEFT JOIN (
    SELECT
        indrelid,
        string_agg(relfilenode::text, ' ') AS files,
        sum(pg_stat_get_xact_numscans(indexrelid)) AS scans,
        sum(pg_stat_get_xact_tuples_fetched(indexrelid)) AS fetched,
        sum(pg_stat_get_xact_tuples_returned(indexrelid)) AS entries
    FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON pg_class.oid = indexrelid
    WHERE indrelid >= 16384
    GROUP BY indrelid
) AS i ON i.indrelid = c.oid
WHERE c.oid >= 16384 AND c.relkind IN ('r', 'm')
