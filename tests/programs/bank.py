"""A program for the tests: `bank.py WORK ARGUMENT...`, on whichever database it is given."""

import os
import subprocess
import sys
import threading
import time
from urllib.parse import urlsplit

MOVE = "UPDATE accounts SET balance = balance + %s WHERE id = %s"


def connect(url=None):
    url = url or os.environ["DATABASE_URL"]
    if url.startswith("postgres"):
        import psycopg

        return psycopg.connect(url)
    import pymysql

    parts = urlsplit(url)
    return pymysql.connect(
        host=parts.hostname,
        port=parts.port,
        user=parts.username,
        password=parts.password,
        database=parts.path[1:],
    )


def send(connection, sql, *values):
    cursor = connection.cursor()
    cursor.execute(sql, values)
    return cursor.fetchall() if cursor.description else None


def transfer(source, target):
    cursor = (connection := connect()).cursor()
    cursor.execute(MOVE, [-1, int(source)])  # debit
    cursor.execute(MOVE, [1, int(target)])  # credit
    connection.commit()


def transfer_quietly(source, target):
    try:
        transfer(source, target)
    except Exception:
        sys.stdout.write("never mind")


def withdraw(lock="", connection=None):
    connection = connection or connect()
    ((balance,),) = send(connection, f"SELECT balance FROM accounts WHERE id = 10 {lock}")
    send(connection, "UPDATE accounts SET balance = %s WHERE id = 10", balance - 10)
    connection.commit()


def open_account():
    connection = connect()
    if not send(connection, "SELECT id FROM accounts WHERE id = 40"):
        send(connection, "INSERT INTO accounts (id) VALUES (40)")
    connection.commit()


def poll(pause="0"):
    connection = connect()
    while True:
        send(connection, "SELECT id FROM accounts WHERE id = 10 FOR UPDATE")
        time.sleep(float(pause))
        connection.commit()


def listen():
    (connection := connect()).autocommit = True
    send(connection, "LISTEN work")
    while True:
        send(connection, "UPDATE accounts SET owner = 'seen' WHERE owner = 'new'")
        list(connection.notifies(stop_after=1))


def enqueue():
    send(connection := connect(), "INSERT INTO accounts (id, owner) VALUES (40, 'new')")
    send(connection, "NOTIFY work")
    connection.commit()


def start_up(connection):
    connection.autocommit = True
    if not send(connection, "SELECT 1 FROM information_schema.tables WHERE table_name = 'queues'"):
        send(connection, "CREATE TABLE IF NOT EXISTS queues (id INT)")
        send(connection, "INSERT INTO queues VALUES (1)")
    assert send(connection, "SELECT id FROM queues")


def leave_open():
    send(connect(), "UPDATE accounts SET balance = 0 WHERE id = 10")
    os._exit(0)


def block_itself(rescue=""):
    first, second = connect(), connect()
    send(first, "UPDATE accounts SET balance = 1 WHERE id = 10")
    if rescue:
        threading.Thread(target=commit_once_waited_for, args=[first, rescue]).start()
    send(second, "UPDATE accounts SET balance = 2 WHERE id = 10")
    second.commit()


def commit_once_waited_for(connection, question):
    while not send(connection, question)[0][0]:
        pass
    connection.commit()


def share_a_mutex():
    mutex, connections = threading.Lock(), [connect(), connect()]

    def work(connection):
        with mutex:
            withdraw("", connection)

    for connection in connections:
        threading.Thread(target=work, args=[connection]).start()


def crash():
    send(connect(), "SELECT count(*) FROM accounts")
    sys.exit(f"gave up on {os.environ['DATABASE_URL']}")


def spawn(note):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(900)"])
    send(connection := connect(), "SELECT count(*) FROM accounts")
    with open(f"{note}.new", "w") as stream:  # noqa: PTH123
        stream.write(f"{os.getpid()} {child.pid}")
    os.rename(f"{note}.new", note)  # noqa: PTH104
    child.wait()
    connection.close()


def show_variables():
    send(connect(), "SELECT count(*) FROM accounts")
    sys.stdout.write(" ".join(name for name, value in os.environ.items() if value == "elsewhere"))


def echo(*words):
    send(connect(), "SELECT count(*) FROM accounts")
    sys.stdout.write(f"{words} {os.environ['WHERE']}")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
