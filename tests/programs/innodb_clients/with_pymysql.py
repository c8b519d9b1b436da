import os

import pymysql

connection = pymysql.connect(
    host=os.environ["MYSQL_HOST"],
    port=int(os.environ["MYSQL_PORT"]),
    user=os.environ["MYSQL_USER"],
    password=os.environ["MYSQL_PASSWORD"],
    database=os.environ["MYSQL_DATABASE"],
)
with connection, connection.cursor() as cursor:
    cursor.execute("SELECT balance FROM accounts WHERE id = %s FOR UPDATE", [10])
    (balance,) = cursor.fetchone()
    cursor.execute("UPDATE accounts SET balance = %s WHERE id = %s", [balance - 1, 10])
    connection.commit()
