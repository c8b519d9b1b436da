from django.db import connection
from django.db.models import F
from django.db.transaction import atomic

from shop import models


def bump(model, id):
    model.objects.filter(pk=id).update(n=F("n") + 1)


@atomic
def transfer(source, target):
    bump(models.Account, source)
    bump(models.Account, target)


@atomic
def sell(stock, invoice):
    bump(models.Stock, stock)
    bump(models.Invoice, invoice)


@atomic
def refund(stock, invoice):
    bump(models.Invoice, invoice)
    bump(models.Stock, stock)


@atomic
def tag(*names):
    for name in names:
        models.Tag.objects.create(name=name)


@atomic
def spend(quota):
    share = "FOR SHARE" if connection.vendor == "postgresql" else "LOCK IN SHARE MODE"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT n FROM quotas WHERE id = %s {share}", [quota])
    bump(models.Quota, quota)


def abandon(cart):
    models.Cart.objects.get(pk=cart).delete()


@atomic
def add_one(cart, line):
    bump(models.Cart, cart)
    bump(models.Line, line)


@atomic
def publish(author, counter):
    bump(models.Counter, counter)
    book = models.Book.objects.create(name="new", parent_id=author)
    bump(models.Book, book.pk)


@atomic
def review(author, counter):
    models.Author.objects.select_for_update().get(pk=author)
    bump(models.Counter, counter)


# The safe ones


@atomic
def transfer_sorted(*ids):
    for id in sorted(ids):
        bump(models.Sorted, id)


@atomic
def tag_sorted(*names):
    for name in sorted(names):
        models.SortedTag.objects.create(name=name)


def transfer_by_label(*ids):
    rows = sorted(models.Labelled.objects.filter(pk__in=ids), key=lambda row: row.label)
    with atomic():
        for row in rows:
            bump(models.Labelled, row.pk)


@atomic
def swap_members(team, *members):
    models.Team.objects.select_for_update().get(pk=team)
    for member in members:
        bump(models.Member, member)


@atomic
def work(log):
    job = models.Job.objects.select_for_update(skip_locked=True).order_by("pk").first()
    bump(models.Log, log)
    bump(models.Job, job.pk)


@atomic
def audit(log):
    bump(models.Log, log)
    if job := models.Job.objects.select_for_update(skip_locked=True).order_by("pk").first():
        bump(models.Job, job.pk)


@atomic
def left_then_right(left, right):
    bump(models.Left, left)
    bump(models.Right, right)


def right_then_left_apart(left, right):
    bump(models.Right, right)
    bump(models.Left, left)
