"""Makes the tables, with a history of published events and three that wait."""

import db

ID = "BIGINT AUTO_INCREMENT" if db.IS_MYSQL else "BIGSERIAL"

with db.connect() as connection, connection.cursor() as cursor:
    cursor.execute("CREATE TABLE orders (number INT PRIMARY KEY, email VARCHAR(200) NOT NULL)")
    cursor.execute(
        f"CREATE TABLE outbox (id {ID} PRIMARY KEY, event TEXT NOT NULL,"
        " published BOOLEAN NOT NULL DEFAULT FALSE)"
    )
    cursor.execute("CREATE INDEX outbox_due ON outbox (published, id)")
    cursor.executemany(
        "INSERT INTO outbox (event, published) VALUES (%s, %s)",
        [(f"order {number} placed", number <= 497) for number in range(1, 501)],
    )
    connection.commit()
