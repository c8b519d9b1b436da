-- Takes the locks of a transaction that has read and written every table, but no row's. A lock
-- that the migration has, or is waiting for, is passed over.
BEGIN;
SET LOCAL lock_timeout = '1ms';
DO $$
DECLARE
    each record;
BEGIN
    FOR each IN
        SELECT oid::regclass AS name, relkind FROM pg_class
        WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm') AND relpersistence <> 't'
            AND relispopulated
            -- Each of these would cost two timeouts, in every statement of a long transaction.
            AND oid NOT IN (
                SELECT relation FROM pg_locks
                WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock' AND database = (
                    SELECT oid FROM pg_database WHERE datname = current_database()
                )
            )
    LOOP
        BEGIN
            -- Planning locks the indexes too.
            EXECUTE format('SELECT FROM %s LIMIT 0', each.name);
        EXCEPTION WHEN OTHERS THEN
            NULL;
        END;
        CONTINUE WHEN each.relkind IN ('v', 'm');
        BEGIN
            EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', each.name);
        EXCEPTION WHEN lock_not_available OR insufficient_privilege THEN
            NULL;
        END;
    END LOOP;
END
$$
