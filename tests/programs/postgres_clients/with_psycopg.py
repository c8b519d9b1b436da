import psycopg

with psycopg.connect() as connection:
    update = "UPDATE accounts SET balance = balance - %s WHERE id = %s"
    connection.execute(update, [7, 10])
    connection.cursor().executemany(update, [(1, 20), (1, 30)])
    print(*connection.execute("SELECT balance FROM accounts WHERE id = %s", [10]).fetchone())
