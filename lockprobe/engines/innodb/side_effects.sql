-- What a statement may run without naming it: kind, name, table, the events that set it off, SQL.
WITH foreign_keys AS (
    SELECT
        constraint_name AS name, table_name AS child, referenced_table_name AS parent, delete_rule, update_rule,
        CONCAT('`', REPLACE(table_name, '`', '``'), '`') AS quoted_child,
        CONCAT('`', REPLACE(referenced_table_name, '`', '``'), '`') AS quoted_parent
    FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()
), rules AS (
    SELECT name, parent, quoted_child, 'DELETE' AS event, CONCAT(delete_rule) AS action FROM foreign_keys
    UNION ALL
    SELECT name, parent, quoted_child, 'UPDATE', CONCAT(update_rule) FROM foreign_keys
)
SELECT 'routine', routine_name, NULL, '', routine_definition
FROM information_schema.routines WHERE routine_schema = DATABASE()
UNION ALL
SELECT 'trigger', trigger_name, event_object_table, CONCAT(event_manipulation), action_statement
FROM information_schema.triggers WHERE trigger_schema = DATABASE()
UNION ALL
SELECT 'check', name, child, 'INSERT UPDATE', CONCAT('SELECT FROM ', quoted_parent) FROM foreign_keys
UNION ALL
SELECT
    IF(action IN ('RESTRICT', 'NO ACTION'), 'check', 'cascade'),
    name,
    parent,
    event,
    CONCAT(
        CASE WHEN action IN ('RESTRICT', 'NO ACTION') THEN 'SELECT FROM '
            WHEN action = 'CASCADE' AND event = 'DELETE' THEN 'DELETE FROM '
            ELSE 'UPDATE ' END,
        quoted_child
    )
FROM rules
