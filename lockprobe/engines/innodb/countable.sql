-- A row if the server counts every change that can come to this database.
SELECT 1 AS found
FROM performance_schema.setup_instruments
WHERE name = 'wait/io/table/sql/handler' AND enabled = 'YES'
    AND NOT EXISTS (
        SELECT 1 FROM performance_schema.global_status
        WHERE variable_name REGEXP '^PERFORMANCE_SCHEMA_(TABLE|THREAD).*_LOST$' AND variable_value <> '0'
    )
    -- Otherwise a TIMESTAMP takes the time of the setup, with nothing in its text to show it.
    AND @@explicit_defaults_for_timestamp
    AND NOT EXISTS (SELECT 1 FROM information_schema.events WHERE event_schema = DATABASE())
    AND NOT EXISTS (
        SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'SEQUENCE'
    )
