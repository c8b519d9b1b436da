import psycopg2

with psycopg2.connect("") as connection, connection.cursor() as cursor:
    cursor.execute("UPDATE accounts SET balance = balance - %s WHERE id = %s", [7, 10])
    cursor.execute("SELECT balance FROM accounts WHERE id = %s", [10])
    print(*cursor.fetchone())
