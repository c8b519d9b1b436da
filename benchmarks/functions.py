"""How long it takes to explore two Django functions. docs/speed.md has the method.

Usage: python benchmarks/functions.py [DB]...
"""

import sys
import time
from collections.abc import Callable
from functools import wraps

import django
import pymysql
from django.conf import settings
from django.db import connection, connections, models, transaction
from django.db.models import F, Sum
from django.db.utils import load_backend

import lockprobe

pymysql.install_as_MySQLdb()
settings.configure(DEFAULT_AUTO_FIELD="django.db.models.AutoField")
django.setup()


class Shop(models.Model):
    class Meta:
        abstract = True
        app_label = "shop"


class Customer(Shop):
    points = models.IntegerField(default=0)


class Product(Shop):
    price = models.IntegerField()
    stock = models.IntegerField()


class Order(Shop):
    customer = models.ForeignKey(Customer, models.CASCADE)
    state = models.CharField(max_length=10)
    total = models.IntegerField(default=0)


class Line(Shop):
    order = models.ForeignKey(Order, models.CASCADE)
    product = models.ForeignKey(Product, models.CASCADE)
    price = models.IntegerField()


class Event(Shop):
    text = models.CharField(max_length=50)


def on_django(function: Callable[[], None]) -> Callable[[lockprobe.Address], None]:
    @wraps(function)
    def run(address: lockprobe.Address) -> None:
        backend = "postgresql" if address.engine == "postgres" else "mysql"
        own = {key.upper(): value for key, value in vars(address).items()} | {
            "ENGINE": f"django.db.backends.{backend}",
            "OPTIONS": {"isolation_level": None} if backend == "mysql" else {},
        }
        wrapper = load_backend(own["ENGINE"]).DatabaseWrapper
        connections["default"] = wrapper(connections.settings["default"] | own)
        try:
            function()
        finally:
            connection.close()

    return run


@on_django
def migrate() -> None:
    with connection.schema_editor() as editor:
        for model in (Customer, Product, Order, Line, Event):
            editor.create_model(model)
    products = [Product.objects.create(price=price, stock=10) for price in (5, 7)]
    order = Order.objects.create(customer=Customer.objects.create(points=12), state="paid")
    for product in products:
        Line.objects.create(order=order, product=product, price=product.price)


@on_django
@transaction.atomic
def checkout() -> None:
    """Locks the products, and then the customer."""
    customer = Customer.objects.get(pk=1)
    products = [Product.objects.select_for_update().get(pk=key) for key in (1, 2)]
    order = Order.objects.create(customer=customer, state="new")
    for product in products:
        product.stock -= 1
        product.save()
        Line.objects.create(order=order, product=product, price=product.price)
    order.total = order.line_set.aggregate(total=Sum("price"))["total"]
    order.state = "paid"
    order.save()
    Customer.objects.filter(pk=customer.pk).update(points=F("points") + order.total)
    Event.objects.create(text="paid")
    Event.objects.create(text="send the receipt")


@on_django
@transaction.atomic
def refund() -> None:
    """Locks the customer, and then the products."""
    order = Order.objects.select_for_update().get(pk=1)
    customer = order.customer
    total = order.line_set.aggregate(total=Sum("price"))["total"]
    Customer.objects.filter(pk=customer.pk).update(points=F("points") - total)
    for line in order.line_set.order_by("product_id"):
        product = Product.objects.select_for_update().get(pk=line.product_id)
        product.stock += 1
        product.save()
    order.state = "refunded"
    order.save()
    Event.objects.create(text="refunded")
    Event.objects.create(text="return the payment")
    Event.objects.create(text="send the credit note")


def main() -> None:
    scenario = {"setup": [migrate], "sessions": {"checkout": checkout, "refund": refund}}
    for name in sys.argv[1:] or ("postgres", "mariadb"):
        with lockprobe.Databases(name) as databases:
            for level in ("read-committed", "repeatable-read"):
                started = time.perf_counter()
                result = lockprobe.explore(scenario, db=databases, isolation=level)
                seconds = time.perf_counter() - started
                [each] = result.scenarios[0].cells
                kinds = sorted({str(finding.kind) for finding in each.findings})
                assert each.is_complete, lockprobe.describe(result)
                assert "deadlock" in kinds, lockprobe.describe(result)
                print(
                    f"{each.cell.server}, {level}: {seconds:.1f} s (target 60),"
                    f" {each.runs} runs, found {', '.join(kinds)}"
                )


if __name__ == "__main__":
    main()
