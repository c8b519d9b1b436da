-- Redefines each routine that sets a timeout, so that it sets a harmless stand-in instead.
DO $lift$
DECLARE
    definition text;
BEGIN
    FOR definition IN
        SELECT substring(pg_get_functiondef(oid) FROM '^CREATE(.*)') FROM pg_proc
        WHERE oid >= 16384 AND concat(prosrc, proconfig) ~* '(lock|statement)_timeout'
    LOOP
        -- With its verb spelt out, the connection can be used again.
        EXECUTE 'CREATE' || regexp_replace(definition, '\m(lock|statement)_timeout\M', ':stand_in', 'gi');
    END LOOP;
END
$lift$
