"""Connects to DATABASE_URL, which may be PostgreSQL, MySQL or MariaDB."""

import os
from urllib.parse import unquote, urlsplit

URL = urlsplit(os.environ["DATABASE_URL"])
IS_MYSQL = URL.scheme == "mysql"


def connect():
    """With either driver, the first statement begins a transaction."""
    if IS_MYSQL:
        import pymysql

        return pymysql.connect(
            host=URL.hostname,
            port=URL.port,
            user=unquote(URL.username),
            password=unquote(URL.password),
            database=URL.path.lstrip("/"),
        )
    import psycopg

    return psycopg.connect(URL.geturl())
