-- What a statement may run without naming it: kind, name, table, the events that set it off, the
-- columns of which an UPDATE must change one, and SQL.
WITH foreign_keys AS (
    SELECT
        constraint_name AS name, rule.table_name AS child, rule.referenced_table_name AS parent, delete_rule, update_rule,
        CONCAT('`', REPLACE(rule.table_name, '`', '``'), '`') AS quoted_child,
        CONCAT('`', REPLACE(rule.referenced_table_name, '`', '``'), '`') AS quoted_parent,
        GROUP_CONCAT(CONCAT('`', REPLACE(column_name, '`', '``'), '`')) AS child_key,
        GROUP_CONCAT(CONCAT('`', REPLACE(referenced_column_name, '`', '``'), '`')) AS parent_key
    FROM information_schema.referential_constraints AS rule
    JOIN information_schema.key_column_usage AS part USING (constraint_schema, constraint_name)
    WHERE constraint_schema = DATABASE() AND part.table_schema = DATABASE() AND referenced_column_name IS NOT NULL
    GROUP BY 1, 2, 3, 4, 5
), rules AS (
    SELECT foreign_keys.*, 'DELETE' AS event, CONCAT(delete_rule) AS action FROM foreign_keys
    UNION ALL
    SELECT foreign_keys.*, 'UPDATE', CONCAT(update_rule) FROM foreign_keys
)
SELECT 'routine', routine_name, NULL, '', '', routine_definition
FROM information_schema.routines WHERE routine_schema = DATABASE()
UNION ALL
SELECT 'trigger', trigger_name, event_object_table, CONCAT(event_manipulation), '', action_statement
FROM information_schema.triggers WHERE trigger_schema = DATABASE()
UNION ALL
SELECT 'check', name, child, 'INSERT UPDATE', child_key, CONCAT('SELECT FROM ', quoted_parent) FROM foreign_keys
UNION ALL
SELECT
    IF(action IN ('RESTRICT', 'NO ACTION'), 'check', 'cascade'), name, parent, event, parent_key,
    CASE WHEN action IN ('RESTRICT', 'NO ACTION') THEN CONCAT('SELECT FROM ', quoted_child)
        WHEN action = 'CASCADE' AND event = 'DELETE' THEN CONCAT('DELETE FROM ', quoted_child)
        ELSE CONCAT('UPDATE ', quoted_child, ' SET ', child_key) END
FROM rules
