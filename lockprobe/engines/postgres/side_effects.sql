-- What a statement may run without naming it: kind, name, table, the events that set it off, SQL.
WITH routines AS (
    SELECT pg_proc.oid, proname::text AS name, pg_get_functiondef(pg_proc.oid) AS definition, prosrc
    FROM pg_proc
    JOIN pg_language ON pg_language.oid = prolang
    WHERE pg_proc.oid >= 16384 AND lanname NOT IN ('c', 'internal')
), foreign_keys AS (
    SELECT conname::text AS name, child.relname::text AS child, parent.relname::text AS parent, confdeltype, confupdtype
    FROM pg_constraint
    JOIN pg_class AS child ON child.oid = conrelid
    JOIN pg_class AS parent ON parent.oid = confrelid
)
SELECT 'routine', name, NULL, '', coalesce(nullif(prosrc, ''), definition) FROM routines
UNION ALL
SELECT
    'trigger',
    tgname::text,
    relname::text,
    concat_ws(
        ' ',
        CASE WHEN tgtype & 4 > 0 THEN 'INSERT' END,
        CASE WHEN tgtype & 8 > 0 THEN 'DELETE' END,
        CASE WHEN tgtype & 16 > 0 THEN 'UPDATE' END
    ),
    prosrc
FROM pg_trigger
JOIN pg_class ON pg_class.oid = tgrelid
JOIN routines ON routines.oid = tgfoid
UNION ALL
SELECT 'check', name, child, 'INSERT UPDATE', format('SELECT FROM %I', parent) FROM foreign_keys
UNION ALL
SELECT
    CASE WHEN action IN ('a', 'r') THEN 'check' ELSE 'cascade' END,
    name,
    parent,
    event,
    format(
        CASE WHEN action IN ('a', 'r') THEN 'SELECT FROM %I'
            WHEN action = 'c' AND event = 'DELETE' THEN 'DELETE FROM %I'
            ELSE 'UPDATE %I' END,
        child
    )
FROM foreign_keys, LATERAL (VALUES ('DELETE', confdeltype), ('UPDATE', confupdtype)) AS rule (event, action)
