import os
from itertools import count

from django.db.transaction import atomic
from django.test import TestCase

from shop import models, services

numbers = count(100)


def new(model, **fields):
    return model.objects.create(name=f"row {next(numbers)}", **fields).pk


class Planted(TestCase):
    def test_transfer(self):
        one, other = new(models.Account), new(models.Account)
        with self.assertNumQueries(4):
            services.transfer(one, other)

    def test_transfer_back(self):
        one, other = new(models.Account), new(models.Account)
        services.transfer(other, one)

    def test_sell(self):
        services.sell(new(models.Stock), new(models.Invoice))

    def test_refund(self):
        services.refund(new(models.Stock), new(models.Invoice))

    def test_tag(self):
        services.tag("blue", "red")

    def test_tag_backwards(self):
        services.tag("tall", "short")

    def test_spend(self):
        services.spend(new(models.Quota))

    def test_abandon(self):
        cart = new(models.Cart)
        new(models.Line, parent_id=cart)
        services.abandon(cart)

    def test_add_one(self):
        cart = new(models.Cart)
        services.add_one(cart, new(models.Line, parent_id=cart))

    def test_publish(self):
        services.publish(new(models.Author), new(models.Counter))

    def test_review(self):
        services.review(new(models.Author), new(models.Counter))


class Safe(TestCase):
    def test_sorted(self):
        for way in (1, -1):
            services.transfer_sorted(*[new(models.Sorted), new(models.Sorted)][::way])

    def test_tags(self):
        services.tag_sorted("blue", "red")
        services.tag_sorted("tall", "short")

    def test_labels(self):
        services.transfer_by_label(*(new(models.Labelled, label=each) for each in "ab"))

    def test_labels_backwards(self):
        services.transfer_by_label(*(new(models.Labelled, label=each) for each in "ba"))

    def test_members(self):
        for way in (1, -1):
            team = new(models.Team)
            members = [new(models.Member, parent_id=team) for _ in range(2)]
            services.swap_members(team, *members[::way])

    def test_work(self):
        new(models.Job)
        services.work(new(models.Log))

    def test_audit(self):
        new(models.Job)
        services.audit(new(models.Log))

    def test_left_and_right(self):
        left, right = new(models.Left), new(models.Right)
        services.left_then_right(left, right)
        services.right_then_left_apart(left, right)
        with atomic():
            models.Right.objects.update(n=1)
            models.Left.objects.update(n=1)


# For the benchmark: more tests of the same shapes.
for copy in range(1, int(os.environ.get("TIMES", "1"))):
    globals().update(
        {f"{c.__name__}{copy}": type(f"{c.__name__}{copy}", (c,), {}) for c in (Planted, Safe)}
    )
