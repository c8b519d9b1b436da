"""Each test's session joins a transaction that is rolled back, so its commits send nothing."""

import os

import pytest
import shop
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

both_ways = pytest.mark.parametrize("way", [1, -1])


@pytest.fixture(scope="session")
def engine():
    url = os.environ["DATABASE_URL"].replace("mysql:", "mysql+pymysql:")
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg2:"))
    shop.Base.metadata.create_all(engine)
    return engine


@pytest.fixture
def session(engine):
    with engine.connect() as connection, connection.begin() as outer:
        with Session(connection) as session:
            yield session
        outer.rollback()


@pytest.fixture
def new(session):
    def new(model, **values):
        session.add(row := model(**values))
        session.flush()
        return row.id

    return new


@both_ways
def test_transfer(session, new, way):
    shop.commit_bumps(session, *[(shop.Account, new(shop.Account)) for _ in range(2)][::way])


@both_ways
def test_sell_and_refund(session, new, way):
    shop.commit_bumps(session, *[(each, new(each)) for each in (shop.Stock, shop.Invoice)][::way])


@both_ways
def test_tags(session, way):
    shop.tag(session, shop.Tag, ["blue", "red"][::way])
    shop.tag(session, shop.SortedTag, sorted(["blue", "red"][::way]))


def test_spend(session, new):
    shop.spend(session, shop.Quota, new(shop.Quota), read=True)
    shop.spend(session, shop.SafeQuota, new(shop.SafeQuota), read=False)


def test_abandon(session, new):
    new(shop.Line, parent_id=(cart := new(shop.Cart)))
    shop.abandon(session, cart)


def test_add_one(session, new):
    line = new(shop.Line, parent_id=(cart := new(shop.Cart)))
    shop.commit_bumps(session, (shop.Line, line), (shop.Cart, cart))


def test_publish(session, new):
    shop.publish(session, new(shop.Author))


@both_ways
def test_sorted(session, new, way):
    shop.transfer_sorted(session, *[new(shop.Sorted), new(shop.Sorted)][::way])


@both_ways
def test_labels(session, new, way):
    shop.transfer_by_label(session, *[new(shop.Labelled, label=each) for each in "ab"[::way]])


@both_ways
def test_members(session, new, way):
    team = new(shop.Team)
    shop.swap_members(session, team, *[new(shop.Member, parent_id=team) for _ in range(2)][::way])


def test_left_and_right(session, new):
    left, right = new(shop.Left), new(shop.Right)
    shop.commit_bumps(session, (shop.Left, left), (shop.Right, right))
    shop.right_then_left_apart(session, left, right)
