"""Each case has tables of its own. Those of the safe ones start with `safe`."""

from sqlalchemy import Column, ForeignKey, Integer, String, delete, select, update
from sqlalchemy.orm import declarative_base

Base = declarative_base()


def model(name, parent=None):
    columns = {
        "__tablename__": name,
        "id": Column(Integer, primary_key=True),
        "name": Column(String(40), unique=True),
        "label": Column(String(40)),
        "n": Column(Integer, default=0),
    }
    if parent:
        columns["parent_id"] = Column(ForeignKey(parent.id, ondelete="CASCADE"))
    return type(name, (Base,), columns)


Account, Stock, Invoice, Tag, Quota, Cart, Author = map(
    model, ["accounts", "stock", "invoices", "tags", "quotas", "carts", "authors"]
)
Line, Book = model("cart_lines", Cart), model("books", Author)
Sorted, SortedTag, Labelled, Team, SafeQuota, Left, Right = (
    model(f"safe_{name}")
    for name in ["sorted", "tags", "labelled", "teams", "quotas", "left", "right"]
)
Member = model("safe_members", Team)


def bump(session, *rows):
    for model, id in rows:
        session.execute(update(model).where(model.id == id).values(n=model.n + 1))


def lock(session, model, id, **how):
    return session.scalars(select(model).where(model.id == id).with_for_update(**how)).one()


def commit_bumps(session, *rows):
    bump(session, *rows)
    session.commit()


def tag(session, model, names):
    for name in names:
        session.add(model(name=name))
        session.flush()
    session.commit()


def spend(session, model, id, *, read):
    lock(session, model, id, read=read).n += 1
    session.commit()


def abandon(session, cart):
    session.execute(delete(Cart).where(Cart.id == cart))
    session.commit()


def publish(session, author):
    session.add(Book(parent_id=author))
    session.flush()
    lock(session, Author, author).n += 1
    session.commit()


def transfer_sorted(session, *ids):
    commit_bumps(session, *((Sorted, id) for id in sorted(ids)))


def transfer_by_label(session, *ids):
    rows = session.scalars(select(Labelled).where(Labelled.id.in_(ids)).order_by(Labelled.label))
    commit_bumps(session, *[(Labelled, row.id) for row in rows])


def swap_members(session, team, *members):
    lock(session, Team, team)
    commit_bumps(session, *((Member, id) for id in members))


def right_then_left_apart(session, left, right):
    commit_bumps(session, (Right, right))
    commit_bumps(session, (Left, left))
