"""Groups transactions that take the same locks in the same order, and keeps a few of each."""

import re
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import starmap
from threading import Lock

from lockprobe.jobs.scan.connection import NOT_THE_APPLICATIONS, REPEATED
from lockprobe.jobs.scan.mentions import Mentions
from lockprobe.jobs.scan.schema import Domain, Schema
from lockprobe.jobs.scan.transactions import RecordedTransaction, Sample, Sent, State
from lockprobe.jobs.scan.values import is_random, rank

_SAMPLES = 4
_LIKE_A_VALUE = re.compile(r"\b(TRUE|FALSE|NULL)\b|\?( :: \w+)?")


@dataclass(eq=False)
class TransactionShape:
    samples: list[Sample]


class Shapes:
    def __init__(self) -> None:
        self.transactions = 0
        self.left_out: Counter[str] = Counter()
        self._kept: dict[Hashable, list[tuple[RecordedTransaction, State]]] = defaultdict(list)
        self._lock = Lock()

    def all(self) -> list[TransactionShape]:
        in_order = sorted(self._kept.values(), key=lambda kept: _precedence(kept[0]))
        return [TransactionShape(list(starmap(Sample, kept))) for kept in in_order]

    def add(self, transaction: RecordedTransaction) -> None:
        locking = [each for each in transaction.statements if each.locks]
        # A named lock by itself is kept with the transactions that run under it.
        if not locking or (locking[0].named_lock and not (locking[1:] or transaction.flaw)):
            return
        with self._lock:
            if transaction.flaw or not (state := transaction.state):
                if transaction.flaw != NOT_THE_APPLICATIONS:
                    self.left_out[transaction.flaw or REPEATED] += 1
                return
            self.transactions += 1
            kept = self._kept[_key(transaction, locking, state.schema)]
            tests = [each.test for each, its in kept if its.schema is state.schema]
            if not (transaction.test and transaction.test in tests):
                insort(kept, (transaction, state), key=_precedence)
                del kept[_SAMPLES:]


def _precedence(kept: tuple[RecordedTransaction, State]) -> tuple[str, float]:
    """By the test's name, so that it does not matter in which order the tests run, or where."""
    return kept[0].test or "", kept[0].at


def fingerprint(sent: Sent) -> str:
    text = _LIKE_A_VALUE.sub("?", re.sub('["`]', "", sent.statement.fingerprint))
    return re.sub(r"(\([^()]*\))(?: , \1)+", r"\1", re.sub(r"\?( , \?)+", "?", text))


def _key(transaction: RecordedTransaction, locking: list[Sent], schema: Schema) -> Hashable:
    """With the order of its keys, or a transfer would pass for the opposite one."""
    keys: dict[Domain, list[str]] = defaultdict(list)
    for sent in locking:
        own: dict[Domain, list[str]] = defaultdict(list)
        for each in Mentions(sent.statement, schema).values:
            is_made_up = not each.selects and is_random(each.value)
            if each.domain and not (is_made_up and each.domain[0] == each.table):
                own[each.domain].append(each.value)
        for domain, values in own.items():
            if sent.statement.verb != "INSERT":  # The order of a list is not that of its locks.
                values.sort(key=rank)
            keys[domain] += dict.fromkeys((values[0], values[-1]))
    orders = {
        (domain, tuple(map(sorted(set(values), key=rank).index, values)))
        for domain, values in keys.items()
    }
    statements = (
        (fingerprint(each), each.source, min(each.count or 0, 2), bool(each.reply.error))
        for each in locking
    )
    guards = sum(each.locks for each in transaction.lead)
    manner = (transaction.level, transaction.is_explicit, transaction.doubt, guards)
    return (*manner, frozenset(orders), *statements)
