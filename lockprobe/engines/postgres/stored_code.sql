-- What a step can run without spelling it out. Expressions are stored as trees, and to write one
-- out as SQL would lock its tables, so only its call of set_config is given.
SELECT concat_ws(' SET ', prosrc, array_to_string(proconfig, ' SET ')) FROM pg_proc WHERE oid >= 16384
UNION ALL
SELECT 'set_config(...)'
FROM (
    -- Whole rows, since the columns that hold trees differ between versions.
    SELECT r::text FROM pg_proc AS r WHERE oid >= 16384
    UNION ALL SELECT r::text FROM pg_rewrite AS r WHERE oid >= 16384
    UNION ALL SELECT r::text FROM pg_attrdef AS r WHERE oid >= 16384
    UNION ALL SELECT r::text FROM pg_constraint AS r WHERE oid >= 16384
    UNION ALL SELECT r::text FROM pg_policy AS r WHERE oid >= 16384
    UNION ALL SELECT r::text FROM pg_trigger AS r WHERE oid >= 16384
) AS stored (definition)
WHERE strpos(definition, ':funcid ' || 'pg_catalog.set_config'::regproc::oid || ' ') > 0
