-- Through what a statement on one table can reach another. Oids from 16384 up are the user's.
SELECT
    relname::text,
    relkind = 'r'
        AND NOT (relhasrules OR relrowsecurity)
        AND NOT EXISTS (SELECT FROM pg_inherits WHERE pg_class.oid IN (inhrelid, inhparent))
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = pg_class.oid AND NOT tgisinternal)
        -- A deferred unique key is checked at the commit of whoever came second.
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND NOT indimmediate)
        -- A default, check, cast or operator that calls the user's code could be behind anything.
        AND NOT EXISTS (
            SELECT FROM pg_depend
            JOIN pg_proc ON refclassid = 'pg_proc'::regclass AND pg_proc.oid = refobjid
            JOIN pg_language ON pg_language.oid = prolang
            WHERE refobjid >= 16384 AND lanname NOT IN ('c', 'internal')
                AND classid NOT IN ('pg_trigger'::regclass, 'pg_rewrite'::regclass)
        ),
    NULL
FROM pg_class
WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
UNION ALL
-- The functions that may do more than compute a value.
SELECT DISTINCT proname::text, false, NULL
FROM pg_proc
JOIN pg_language ON pg_language.oid = prolang
WHERE CASE WHEN pg_proc.oid >= 16384 THEN provolatile <> 'i' OR lanname NOT IN ('c', 'internal')
        ELSE provolatile = 'v' OR proname ~ '_to_xml|^txid_' END
    AND proname !~ '^(random|gen_random_uuid|uuidv.|uuid_generate_v.|clock_timestamp|timeofday)$'
UNION ALL
SELECT child.relname::text, true, parent.relname::text
FROM pg_constraint
JOIN pg_class AS child ON child.oid = conrelid
JOIN pg_class AS parent ON parent.oid = confrelid
UNION ALL
-- Tables that draw on one sequence.
SELECT relname::text, true, 'sequence ' || refobjid
FROM pg_depend
JOIN pg_attrdef ON classid = 'pg_attrdef'::regclass AND pg_attrdef.oid = objid
JOIN pg_sequence ON refclassid = 'pg_class'::regclass AND seqrelid = refobjid
JOIN pg_class ON pg_class.oid = adrelid
