-- What it takes to fill each table again, and what would keep it from being just as it was.
SELECT table_name AS name, 'column' AS kind, column_name AS fact
FROM information_schema.columns
WHERE table_schema = DATABASE() AND COALESCE(generation_expression, '') = ''
UNION ALL
SELECT referenced_table_name, 'referrer', table_name
FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()
UNION ALL
SELECT event_object_table, 'obstacle', 'a trigger'
FROM information_schema.triggers WHERE trigger_schema = DATABASE() AND event_manipulation = 'INSERT'
UNION ALL
-- Every page ends in a gap of its own, and a second filling may split them elsewhere.
SELECT
    table_name,
    IF(stat_name = 'size' AND stat_value > 1, 'obstacle', 'statistic'),
    CONCAT_WS(' ', index_name, stat_name, stat_value)
FROM mysql.innodb_index_stats WHERE database_name = DATABASE()
