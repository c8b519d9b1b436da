"""Publishes the events in the outbox. Several workers may run at once."""

import sys
import time

import db

CLAIM = """
    SELECT id, event FROM outbox WHERE published = FALSE
    ORDER BY id LIMIT 100 FOR UPDATE SKIP LOCKED
"""


def publish(event):
    """A real one waits for a message broker here, with the claim's locks held."""
    sys.stdout.write(f"{event}\n")


def publish_batch(connection):
    with connection.cursor() as cursor:
        # cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        cursor.execute(CLAIM)
        batch = cursor.fetchall()
        for key, event in batch:
            publish(event)
            cursor.execute("UPDATE outbox SET published = TRUE WHERE id = %s", [key])
    connection.commit()
    return len(batch)


if __name__ == "__main__":
    with db.connect() as connection:
        while True:
            published = publish_batch(connection)
            if "--once" in sys.argv:
                break
            if not published:
                time.sleep(1)
