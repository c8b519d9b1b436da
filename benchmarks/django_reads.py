"""For speed.py: prints the median time of a read by primary key on each of Django's DATABASES."""

import json
import statistics
import sys
import time

import django
import pymysql
from django.conf import settings
from django.db import models

pymysql.install_as_MySQLdb()
settings.configure(DATABASES=json.load(sys.stdin))
django.setup()


class Account(models.Model):
    id = models.IntegerField(primary_key=True)
    balance = models.IntegerField()

    class Meta:
        app_label = "bank"
        db_table = "accounts"


def seconds_to_read(database: str) -> float:
    started = time.perf_counter()
    assert Account.objects.using(database).get(pk=10).balance == 100
    return time.perf_counter() - started


# Each read is timed by itself, since on a shared machine some are interrupted for far longer.
taken: dict[str, list[float]] = {database: [] for database in settings.DATABASES}
for _ in range(40):
    for database, seconds in taken.items():
        seconds += (seconds_to_read(database) for _ in range(50))
print(*map(statistics.median, taken.values()))
