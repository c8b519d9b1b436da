-- The sessions that wait, and for whom. A wait for a safe snapshot is in neither
-- pg_blocking_pids nor pg_locks, and a wait for a buffer pin is in neither function.
-- This runs many times a second, so the dear parts are asked only where they can matter.
SELECT *
FROM (
    SELECT
        pid,
        blockers,
        pg_safe_snapshot_blocking_pids(pid) AS snapshot_blockers,
        blockers = '{}' AND (SELECT wait_event_type = 'BufferPin' FROM pg_stat_get_activity(pid)) AS pinned,
        -- The words in which the server's "still waiting" notice tells this wait from any other.
        CASE WHEN blockers <> '{}' THEN coalesce((
            SELECT jsonb_object_agg(pid, concat('for ', mode, ' on ', CASE locktype
                WHEN 'transactionid' THEN concat('transaction ', transactionid, ' ')
                WHEN 'virtualxid' THEN concat('virtual transaction ', virtualxid, ' ')
                WHEN 'tuple' THEN concat('tuple (', page, ',', tuple, ') of relation ', relation, ' ')
                WHEN 'relation' THEN concat('relation ', relation, ' ')
                WHEN 'advisory' THEN concat('advisory lock [', concat_ws(',', database, classid, objid, objsubid), ']')
                WHEN 'object' THEN concat('object ', objid, ' of class ', classid, ' ')
            END))
            FROM pg_locks WHERE NOT granted
        ) ->> pid::text, '') ELSE '' END AS token
    FROM unnest(%s::int[]) AS session (pid), pg_blocking_pids(session.pid) AS blockers
    OFFSET 0
) AS state
WHERE blockers <> '{}' OR snapshot_blockers <> '{}' OR pinned
ORDER BY pid
