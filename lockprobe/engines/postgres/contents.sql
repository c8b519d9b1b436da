-- What to drop between cells, and a digest of what would outlive dropping every schema.
SELECT
    ARRAY(
        SELECT quote_ident(nspname) FROM pg_namespace
        WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
    ) AS schemas,
    -- What `public` holds: the names of its tables, and a NULL for anything else.
    ARRAY(
        SELECT (
            SELECT oid::regclass::text FROM pg_class
            WHERE classid = 'pg_class'::regclass AND oid = objid AND relkind = 'r'
        )
        FROM pg_depend
        WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('public')
            -- A sequence that a column owns goes with its table.
            AND NOT EXISTS (
                SELECT FROM pg_sequence
                JOIN pg_depend AS owned ON owned.classid = 'pg_class'::regclass AND owned.objid = seqrelid
                WHERE seqrelid = pg_depend.objid AND owned.deptype IN ('a', 'i')
            )
    ) AS tables,
    (SELECT (nspowner, nspacl)::text FROM pg_namespace WHERE nspname = 'public') AS rights,
    (
        (SELECT count(*) FROM pg_event_trigger),
        (SELECT count(*) FROM pg_publication),
        (SELECT count(*) FROM pg_largeobject_metadata),
        (SELECT count(*) FROM pg_foreign_data_wrapper),
        (SELECT count(*) FROM pg_default_acl),
        (SELECT count(*) FROM pg_extension WHERE extnamespace = 'pg_catalog'::regnamespace),
        -- Other people make roles on a borrowed server, where the scenario's own role cannot.
        (SELECT count(*) FROM pg_roles WHERE current_setting('is_superuser')::bool),
        ARRAY(
            SELECT setconfig::text FROM pg_db_role_setting
            WHERE setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
                OR setrole = (SELECT oid FROM pg_roles WHERE rolname = current_user)
            ORDER BY 1
        )
    )::text AS residue
