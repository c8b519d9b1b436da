"""Each case has tables of its own. Those of the safe ones start with `safe`."""

from django.db import models


def model(name, parent=None):
    fields = {
        "name": models.CharField(max_length=40, unique=True),
        "label": models.CharField(max_length=40, default=""),
        "n": models.IntegerField(default=0),
        "made": models.DateTimeField(auto_now_add=True),
        "Meta": type("Meta", (), {"db_table": name}),
        "__module__": __name__,
    }
    if parent:
        fields["parent"] = models.ForeignKey(parent, models.CASCADE)
    return type(name, (models.Model,), fields)


Account, Stock, Invoice, Tag, Quota, Cart, Author, Counter = map(
    model, ["accounts", "stock", "invoices", "tags", "quotas", "carts", "authors", "counters"]
)
Line, Book = model("cart_lines", Cart), model("books", Author)
Sorted, SortedTag, Labelled, Team, Job, Log, Left, Right = (
    model(f"safe_{name}")
    for name in ["sorted", "tags", "labelled", "teams", "jobs", "logs", "left", "right"]
)
Member = model("safe_members", Team)
