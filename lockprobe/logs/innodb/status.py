"""Parses `SHOW ENGINE INNODB STATUS` into transactions, their locks and the latest deadlock."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from os.path import commonprefix

from lockprobe.logs.innodb.transaction import THREAD, Transaction, parse_transaction

_LIST_HEADER = "\nLIST OF TRANSACTIONS FOR EACH SESSION:\n"
_DEADLOCK_HEADER = "\nLATEST DETECTED DEADLOCK\n"
_TRANSACTIONS_HEADER = "\n------------\nTRANSACTIONS\n"
_LIST_END = "\n--------\nFILE I/O\n"
_TRUNCATED = "... truncated...\n"
_LIST_ENTRY = re.compile(r"^(?=---TRANSACTION )", re.MULTILINE)
_DEADLOCK_ENTRY = re.compile(r"^\*\*\* (?:\((\d{1,9})\) )?TRANSACTION:\n", re.MULTILINE)
_DEADLOCK_END = re.compile(r"^\*\*\* WE ROLL BACK TRANSACTION \((\d{1,9})\)", re.MULTILINE)


@dataclass(frozen=True)
class Deadlock:
    transactions: tuple[Transaction, ...]
    """Each waits for the next, and the last for the first."""
    victim: Transaction | None
    numbers: tuple[int, ...] = ()
    """As printed. They count from 1, unless someone has cut the text."""
    is_whole: bool = True
    """It runs to the line that names the victim."""


@dataclass(frozen=True)
class InnodbStatus:
    transactions: tuple[Transaction, ...]
    truncated: bool
    """The server cut the text at 1 MB, so any transaction may be missing."""


def parse_status(text: str, sent: Mapping[int, str] | None = None) -> InnodbStatus:
    """`sent` has the statement that each known connection is running."""
    # The deadlock section comes first and keeps old waits, and old statements, of its own.
    _, header, listing = _flatten_statements(text, sent or {}).rpartition(_LIST_HEADER)
    truncated = not header
    if truncated:
        listing = listing.rpartition(_TRUNCATED)[2]
    return InnodbStatus(parse_list(listing.rsplit(_LIST_END, 1)[0]), truncated)


def parse_list(listing: str) -> tuple[Transaction, ...]:
    return tuple(map(parse_transaction, _LIST_ENTRY.split(listing)[1:]))


def deadlock_section(text: str) -> str:
    """Only before the transaction list, whose statements may quote anything."""
    section = text.partition(_TRANSACTIONS_HEADER)[0].partition(_DEADLOCK_HEADER)[2]
    return section.removeprefix("------------------------\n")


def parse_latest_deadlock(text: str, sent: Mapping[int, str] | None = None) -> Deadlock | None:
    section = deadlock_section(_flatten_statements(text, sent or {}))
    return parse_deadlock(section) if section else None


@lru_cache(maxsize=1)  # A live server shows the same one at every look.
def parse_deadlock(section: str) -> Deadlock:
    end = _DEADLOCK_END.search(section)
    _, *parts = _DEADLOCK_ENTRY.split(section[: end.start() if end else None])
    numbers = tuple(int(number or 1) for number in parts[::2])
    transactions = tuple(map(parse_transaction, parts[1::2]))
    victim = dict(zip(numbers, transactions, strict=True)).get(int(end[1])) if end else None
    return Deadlock(transactions, victim, numbers, is_whole=bool(end))


def _flatten_statements(text: str, sent: Mapping[int, str]) -> str:
    """Statements are printed raw, so a comment of several lines could pass for status lines."""
    kept = []
    position = 0
    while thread := THREAD.search(text, position):
        start = thread.end() + 1
        statement = sent.get(int(thread["id"]), "")
        # Only the start of a long statement is printed.
        printed = commonprefix([text[start : start + len(statement)], statement])  # noqa: RUF071
        kept += [text[position:start], printed.replace("\n", " ")]
        position = start + len(printed)
    return "".join([*kept, text[position:]])
