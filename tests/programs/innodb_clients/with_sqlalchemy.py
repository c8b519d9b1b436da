import os

from sqlalchemy import MetaData, Table, create_engine, make_url, select, update

engine = create_engine(make_url(os.environ["DATABASE_URL"]).set(drivername="mysql+pymysql"))
accounts = Table("accounts", MetaData(), autoload_with=engine)
with engine.begin() as connection:
    ann = accounts.c.id == 10
    balance = connection.scalar(select(accounts.c.balance).where(ann).with_for_update())
    connection.execute(update(accounts).where(ann).values(balance=balance - 1))
