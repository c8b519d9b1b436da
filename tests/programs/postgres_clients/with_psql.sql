BEGIN;
UPDATE accounts SET balance = balance - 7 WHERE id = 10;
SELECT balance FROM accounts WHERE id = 10;
COMMIT;
