-- What has been done to each table, rolled back or not. The catalogs count as table 0: theirs is what
-- the tables leave of the totals for this database and for database 0, which has the shared ones.
WITH tables AS (
    SELECT
        oid,
        relkind,
        pg_stat_get_tuples_inserted(oid) AS inserted,
        pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid) AS changed,
        pg_stat_get_vacuum_count(oid) + pg_stat_get_autovacuum_count(oid)
            + pg_stat_get_analyze_count(oid) + pg_stat_get_autoanalyze_count(oid) AS other
    FROM pg_class
    WHERE oid >= 16384 AND relkind IN ('r', 'p', 'm', 't')
)
SELECT oid, inserted, changed, other FROM tables WHERE relkind <> 't'
UNION ALL
SELECT
    0,
    0,
    (
        sum(pg_stat_get_db_tuples_inserted(db) + pg_stat_get_db_tuples_updated(db) + pg_stat_get_db_tuples_deleted(db))
        - (SELECT coalesce(sum(inserted + changed), 0) FROM tables)
    )::bigint,
    -- A prepared transaction's writes are counted only when it ends.
    (SELECT count(*) FROM pg_prepared_xact() WHERE dbid = $1::oid)
FROM unnest(ARRAY[0, %s]::oid[]) AS db
