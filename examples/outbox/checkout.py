"""Places an order, and queues its event in the same transaction."""

import sys

import db


def place_order(connection, number, email):
    event = f"order {number} placed"
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO orders (number, email) VALUES (%s, %s)", [number, email])
        cursor.execute("INSERT INTO outbox (event) VALUES (%s)", [event])
    connection.commit()


if __name__ == "__main__":
    with db.connect() as connection:
        place_order(connection, int(sys.argv[1]), sys.argv[2])
