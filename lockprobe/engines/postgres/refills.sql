-- The tables that can be filled again just as they were, how, and what a plan knows of each.
SELECT
    c.oid AS key,
    c.oid::regclass::text AS name,
    (
        SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    ) AS columns,
    ARRAY(SELECT conrelid FROM pg_constraint WHERE confrelid = c.oid ORDER BY 1) AS referrers,
    -- TRUNCATE forgets what the planner was told when an index was built. Only making it anew
    -- says that a partial index was empty. Those after it follow, since plans go by their order.
    string_agg(format('DROP INDEX %%s; %%s', i.name, i.definition), ';' ORDER BY i.oid)
        FILTER (WHERE c.reltuples < 0 AND i.follows_partial) AS before_rows,
    string_agg('REINDEX INDEX ' || i.name, ';' ORDER BY i.oid) FILTER (WHERE i.reltuples > 0) AS after_rows,
    (c.reltuples, c.relpages, c.relallvisible, pg_relation_size(c.oid), array_agg(i.facts ORDER BY i.oid))::text AS facts
FROM pg_class AS c
LEFT JOIN LATERAL (
    SELECT
        oid,
        oid::regclass::text AS name,
        pg_get_indexdef(oid) AS definition,
        reltuples,
        bool_or(indpred IS NOT NULL) OVER (ORDER BY oid) AS follows_partial,
        -- The planner reads an index's own figures only if it is partial.
        (relname, indisvalid, indisreplident, indisclustered, CASE WHEN indpred IS NOT NULL THEN (reltuples, relpages) END)::text AS facts
    FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = c.oid
) AS i ON true
WHERE c.oid = ANY (%s::oid[]) AND c.relkind = 'r' AND NOT (c.relhasrules OR c.relrowsecurity)
    -- 36 stands for INSERT or TRUNCATE.
    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal AND tgtype & 36 > 0)
GROUP BY c.oid
-- Copies stay small, and an index has one leaf: where a leaf splits decides what a read locks.
HAVING pg_table_size(c.oid) <= 131072 AND coalesce(max(pg_relation_size(i.oid)), 0) <= 16384
