-- What a statement may run without naming it: kind, name, table, the events that set it off, the
-- columns of which an UPDATE must change one, and SQL. A partition goes by its topmost parent.
WITH RECURSIVE tables (oid, name) AS (
    SELECT oid, relname::text FROM pg_class WHERE oid >= 16384 AND NOT relispartition
    UNION ALL
    SELECT inhrelid, name FROM tables JOIN pg_inherits ON inhparent = tables.oid
), routines AS (
    SELECT pg_proc.oid, proname::text AS name, coalesce(nullif(prosrc, ''), pg_get_functiondef(pg_proc.oid)) AS body
    FROM pg_proc
    JOIN pg_language ON pg_language.oid = prolang
    WHERE pg_proc.oid >= 16384 AND lanname NOT IN ('c', 'internal')
), foreign_keys AS (
    SELECT
        conname::text AS name, child.name AS child, parent.name AS parent, confdeltype, confupdtype,
        (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey)) AS child_key,
        (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey)) AS parent_key
    FROM pg_constraint
    JOIN tables AS child ON child.oid = conrelid
    JOIN tables AS parent ON parent.oid = confrelid
    WHERE conislocal
)
SELECT 'routine', name, NULL, '', '', body FROM routines
UNION ALL
SELECT
    'trigger', tgname::text, tables.name,
    concat(CASE WHEN tgtype & 4 > 0 THEN 'INSERT ' END, CASE WHEN tgtype & 8 > 0 THEN 'DELETE ' END, CASE WHEN tgtype & 16 > 0 THEN 'UPDATE' END),
    '', body
FROM pg_trigger
JOIN tables ON tables.oid = tgrelid
JOIN routines ON routines.oid = tgfoid
UNION ALL
SELECT 'check', name, child, 'INSERT UPDATE', child_key, format('SELECT FROM %I', parent) FROM foreign_keys
UNION ALL
SELECT
    CASE WHEN action IN ('a', 'r') THEN 'check' ELSE 'cascade' END, name, parent, event, parent_key,
    format(
        CASE WHEN action IN ('a', 'r') THEN 'SELECT FROM %I'
            WHEN action = 'c' AND event = 'DELETE' THEN 'DELETE FROM %I'
            ELSE 'UPDATE %I SET %s' END,
        child, child_key
    )
FROM foreign_keys, LATERAL (VALUES ('DELETE', confdeltype), ('UPDATE', confupdtype)) AS rule (event, action)
