-- Statements for what a copy of this database would lack: its stored settings and its grants.
-- FROM CURRENT takes a value as it is stored, where a literal would turn a list into one name.
SELECT format(
    'SELECT set_config(%L, %L, true); ALTER %s SET %I FROM CURRENT',
    split_part(setting, '=', 1),
    substr(setting, strpos(setting, '=') + 1),
    CASE
        WHEN setrole = 0 THEN format('DATABASE %I', datname)
        WHEN setdatabase = 0 THEN 'ROLE SESSION_USER'
        ELSE format('ROLE %s IN DATABASE %I', setrole::regrole, datname)
    END,
    split_part(setting, '=', 1)
) AS sql
FROM pg_database, pg_db_role_setting, unnest(setconfig) AS setting
WHERE datname = current_database()
    AND (setdatabase = pg_database.oid OR setdatabase = 0 AND pg_get_userbyid(setrole) = session_user)
UNION ALL
SELECT format(
    'GRANT %s ON DATABASE %I TO %s',
    privilege_type, datname, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
)
FROM pg_database, aclexplode(datacl)
WHERE datname = current_database() AND grantee <> datdba
