"""Usage: with_django.py withdraw | with_django.py enrol LEVEL"""

import os
import sys

import django
import pymysql
from django.conf import settings
from django.db import models, transaction

job, *level = sys.argv[1:]
pymysql.install_as_MySQLdb()
database = {name: os.environ[f"MYSQL_{name}"] for name in ("HOST", "PORT", "USER", "PASSWORD")}
database |= {"ENGINE": "django.db.backends.mysql", "NAME": os.environ["MYSQL_DATABASE"]}
database["OPTIONS"] = {"isolation_level": " ".join(level)} if level else {}
settings.configure(DATABASES={"default": database})
django.setup()


class Account(models.Model):
    owner = models.CharField(max_length=200)
    balance = models.IntegerField(default=0)

    class Meta:
        app_label = "bank"
        db_table = "accounts"


with transaction.atomic():
    if job == "enrol":
        _, is_new = Account.objects.get_or_create(id=40, defaults={"owner": "di"})
        sys.stdout.write("created" if is_new else "found")
    else:
        account = Account.objects.select_for_update().get(id=10)
        account.balance -= 1
        account.save()
