import os

import django
from django.conf import settings
from django.db import models, transaction

database = {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}
settings.configure(DATABASES={"default": database})
django.setup()


class Account(models.Model):
    id = models.IntegerField(primary_key=True)
    balance = models.IntegerField()

    class Meta:
        app_label = "bank"
        db_table = "accounts"


with transaction.atomic():
    Account.objects.filter(pk=10).update(balance=models.F("balance") - 7)
    print(Account.objects.get(pk=10).balance)
