-- The rows of each table, by the statistics. One that has never been counted is left out, unless
-- its file is empty.
SELECT name, rows::bigint
FROM (
    SELECT
        c.oid,
        concat(nullif(n.nspname, 'public') || '.', c.relname) AS name,
        greatest(c.reltuples, pg_stat_get_live_tuples(c.oid)) AS rows
    FROM pg_catalog.pg_class AS c
    JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
    WHERE c.oid >= 16384 AND c.relkind IN ('r', 'm') AND c.relpersistence <> 't'
) AS counted
WHERE CASE WHEN rows > 0 THEN true ELSE pg_relation_size(oid) = 0 END
