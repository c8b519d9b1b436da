-- What has been done to each table, rolled back or not. The catalogs count as table 0.
SELECT
    CASE WHEN oid >= 16384 THEN oid ELSE 0 END AS oid,
    sum(pg_stat_get_tuples_inserted(oid))::bigint AS inserted,
    sum(pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid))::bigint AS changed,
    sum(
        pg_stat_get_vacuum_count(oid) + pg_stat_get_autovacuum_count(oid)
        + pg_stat_get_analyze_count(oid) + pg_stat_get_autoanalyze_count(oid)
    ) FILTER (WHERE oid >= 16384)::bigint AS maintained,
    -- A prepared transaction's writes are counted only when it ends.
    (SELECT count(*) FROM pg_prepared_xact() JOIN pg_database ON oid = dbid WHERE datname = current_database()) AS prepared
FROM pg_class
WHERE relkind IN ('r', 'p', 'm')
GROUP BY 1
