-- Redefines each routine that sets a timeout, so that it sets a harmless stand-in instead.
DO $lift$
DECLARE
    definition text;
BEGIN
    FOR definition IN
        SELECT pg_get_functiondef(oid) FROM pg_proc
        WHERE oid >= 16384 AND concat(prosrc, proconfig) ~* '(lock|statement)_timeout'
    LOOP
        EXECUTE regexp_replace(definition, '\m(lock|statement)_timeout\M', ':stand_in', 'gi');
    END LOOP;
END
$lift$
