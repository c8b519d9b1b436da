"""Turns what PostgreSQL says a lock is on into a kind, a table and a key."""

import json
from dataclasses import replace

from psycopg.sql import Identifier

from lockprobe.engines.postgres.connection import Connection
from lockprobe.engines.protocol import Record, Refused
from lockprobe.engines.queries import query_file
from lockprobe.logs.postgres.locks import by_place
from lockprobe.logs.postgres.messages import Tag, TupleContext
from lockprobe.model.locks import TRANSACTION_END, UNIQUE_KEY, Keys, Lock, Partition
from lockprobe.model.names import LockKind
from lockprobe.model.values import literal

ON_A_TRANSACTION = ("transactionid", "spectoken")
"""Only the context of such a wait's notice says what it is for."""


def describe(connection: Connection, tag: Tag, context: TupleContext | None) -> Lock:
    if tag.locktype == "advisory":
        return Lock(LockKind.ADVISORY, name=tag.key)
    if tag.locktype == "virtualxid":
        return Lock(LockKind.TRANSACTION, name=TRANSACTION_END)
    if tag.locktype in ON_A_TRANSACTION:
        return _transaction_wait(connection, context)
    relation = _relation(connection, oid=tag.relation) if tag.relation else None
    if tag.locktype == "tuple" and tag.ctid:
        return _row(connection, relation, tag.ctid)
    if relation:
        return _on(connection, relation, LockKind.TABLE)
    return (
        Lock(LockKind.TABLE) if tag.relation else Lock(LockKind.METADATA, name="a catalog object")
    )


def describe_from_catalog(connection: Connection, tag: Tag, other_database: str | None) -> Lock:
    """Reads no table of the user's, so a row is known only by its place."""
    if not tag.relation:
        return describe(connection, tag, None)
    # In this database too a relation has no name yet if its CREATE is not committed.
    relation = None if other_database else _relation(connection, oid=tag.relation)
    name = f"relation {tag.relation}" + (f" of database {other_database}" if other_database else "")
    kind = LockKind.TABLE
    lock = _on(connection, relation, kind) if relation else Lock(kind, name=name)
    if tag.locktype == "tuple" and tag.ctid:
        return replace(lock, kind=LockKind.ROW, keys=by_place(tag.ctid), position=tag.ctid)
    return lock


def _on(connection: Connection, relation: Record, kind: LockKind) -> Lock:
    root = relation
    while root.parent and (parent := _relation(connection, oid=root.parent)):
        root = parent
    partition = None if root is relation else Partition(relation.bare_name, root.bare_name)
    return Lock(kind, relation.table_name, relation.index_name, partition=partition)


def _transaction_wait(connection: Connection, context: TupleContext | None) -> Lock:
    """With no tuple lock, as when a shared lock is being upgraded, only the context has the row."""
    relation = _relation(connection, name=context.relation) if context else None
    if not (context and relation):
        return Lock(LockKind.TRANSACTION)
    if context.is_key_check:
        return replace(_on(connection, relation, LockKind.TRANSACTION), name=UNIQUE_KEY)
    return _row(connection, relation, context.ctid)


def _row(connection: Connection, relation: Record | None, ctid: str) -> Lock:
    if relation is None:
        return Lock(LockKind.ROW, position=ctid)
    keys = _primary_key(connection, relation, ctid) or by_place(ctid)
    return replace(_on(connection, relation, LockKind.ROW), keys=keys, position=ctid)


def _primary_key(connection: Connection, relation: Record, ctid: str) -> Keys | None:
    if not relation.key_columns:
        return None
    columns = ", ".join(f"to_json({Identifier(name).as_string()})" for name in relation.key_columns)
    query = f"SELECT ARRAY[{columns}]::text[] AS key FROM ONLY {relation.quoted}"
    try:
        rows = connection.query(query.replace("%", "%%") + " WHERE ctid = %s", [ctid])
    except Refused:  # Behind an ALTER, say. The observer gives up rather than join the queue.
        return None
    if not rows:
        return None
    return Keys(tuple(relation.key_columns), tuple(map(_as_literal, rows[0].key)))


def _as_literal(json_text: str) -> str:
    return literal(json.loads(json_text)) if json_text.startswith('"') else json_text


def _relation(connection: Connection, oid: int | None = None, name: str | None = None) -> Record:
    """None if it is not committed yet, or if two schemas have the name."""
    rows = connection.query(query_file("postgres/relation"), [oid, name])
    return rows[0] if len(rows) == 1 else None
