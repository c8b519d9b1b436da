-- Through what a statement on one table can reach another.
SELECT table_name, table_schema = DATABASE() AND table_type = 'BASE TABLE' AND engine <=> 'InnoDB', NULL
FROM information_schema.tables
WHERE table_schema NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')
UNION ALL
SELECT event_object_table, FALSE, NULL FROM information_schema.triggers WHERE trigger_schema = DATABASE()
UNION ALL
SELECT routine_name, FALSE, NULL FROM information_schema.routines WHERE routine_schema = DATABASE()
UNION ALL
-- The built-in functions through which sessions meet.
SELECT name, FALSE, NULL FROM (
    SELECT 'get_lock' AS name UNION SELECT 'release_lock' UNION SELECT 'release_all_locks'
    UNION SELECT 'is_free_lock' UNION SELECT 'is_used_lock' UNION SELECT 'uuid_short'
) AS built_in
UNION ALL
SELECT table_name, FALSE, NULL FROM information_schema.columns
WHERE table_schema = DATABASE() AND column_default LIKE '%nextval(%'
UNION ALL
SELECT table_name, TRUE, referenced_table_name
FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()
