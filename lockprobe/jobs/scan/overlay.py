"""Brings one sample, the guest, onto the data of another, its host.

The guest's rows are matched with the host's, along with the rows that they refer to, and its key
values change to suit. Rows without a match are added. The order of its keys is always kept, since
code that sorts its locks depends on it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property

from lockprobe.engines.suites import TextRow
from lockprobe.jobs.scan.schema import Data, Domain
from lockprobe.jobs.scan.transactions import Sent
from lockprobe.jobs.scan.usage import RowId, Usage
from lockprobe.jobs.scan.values import is_fleeting, is_random, plain, rank, unlike
from lockprobe.model.values import sql_literal
from lockprobe.scenario.splices import Splice, spliced

_MOST_ROWS = 40
Key = tuple[Domain, str]


class Fit(Enum):
    """Which of the guest's rows are matched."""

    LOCKED = auto()
    ALL = auto()
    NONE = auto()


class _Matching:
    def __init__(self, host: Usage, guest: Usage) -> None:
        self._host, self._guest = host, guest
        self.rows: dict[RowId, RowId] = {}
        self.keys: dict[Key, str] = {}
        self.taken: set[Key] = set()

    def bind(self, own: RowId, other: RowId, *, for_good: bool = True) -> bool:
        """Matches two rows and their parents, if that contradicts nothing so far."""
        rows: dict[RowId, RowId] = {}
        keys: dict[Key, str] = {}
        pending = [(own, other)]
        for mine, theirs in pending:
            if (known := self.rows.get(mine) or rows.get(mine)) is not None:
                if known != theirs:
                    return False
                continue
            if theirs in self.rows.values() or theirs in rows.values():
                return False
            rows[mine] = theirs
            for column, domain in self._guest.schema.domains[mine[0]].items():
                old, new = self._guest.row(mine)[column], self._host.row(theirs)[column]
                if old is not None and new is not None and not self._add(keys, domain, old, new):
                    return False
            ups, parents = self._guest.parents(mine), self._host.parents(theirs)
            pending += ((up, parents[by]) for by, up in ups.items() if by in parents)
        if for_good:
            self.rows |= rows
            for (domain, old), new in keys.items():
                self.set(domain, old, new)
        return True

    def set(self, domain: Domain, old: str, new: str) -> None:
        self.keys[domain, old] = new
        self.taken.add((domain, plain(new) or ""))

    def _add(self, keys: dict[Key, str], domain: Domain, old: str, new: str) -> bool:
        if (known := self.keys.get((domain, old), keys.get((domain, old)))) is not None:
            return known == new
        if (domain, new) in self.taken or any(k[0] == domain and v == new for k, v in keys.items()):
            return False
        keys[domain, old] = new
        return True


class Overlay:
    def __init__(self, host: Usage, guest: Usage, fit: Fit, *, shares_names: bool = True) -> None:
        """With `shares_names`, the new rows that the two bring have the same unique names."""
        self.host, self.guest, self.fit = host, guest, fit
        self.common_names: list[Key] = []
        """The guest's new names that could be the host's too."""
        self._shares_names = shares_names
        self._schema = schema = host.schema
        self._matching = _Matching(host, guest)
        if fit is not Fit.NONE:
            self._pin_constants()
        shared = {table for table, _ in host.hot} & {table for table, _ in guest.hot}
        # Children first: to match one is to match its parents.
        for table in sorted(
            {table for table, _ in guest.used},
            key=lambda table: (table not in shared, -len(schema.above([table])), table),
        ):
            self._align(table)
        self._added = sorted(guest.used - self._matching.rows.keys())
        self._settle_other_values()

    def translate(self, domain: Domain | None, value: str | None) -> str | None:
        """As the host's data spells it."""
        if domain is None or value is None or (domain, value) not in self._matching.keys:
            return value
        new = self._matching.keys[domain, value]
        return self.host.stored[domain].get(new, new)

    @cached_property
    def data(self) -> Data:
        tables = self.host.sample.tables | self.guest.sample.tables
        data = {table: list(self.host.sample.data.get(table, ())) for table in tables}
        for table, at in self._added:
            data.setdefault(table, []).append(self._translated_row(table, at))
        return data

    def sql(self, sent: Sent) -> str:
        """One of the guest's statements, with its new keys."""
        keys = []
        for each in self.guest.sample.mentions[sent].values:
            new = self.translate(each.domain, each.value) or ""
            if plain(new) != each.value:
                unquoted = sql_literal(new, sent.engine.traits.syntax)[1:-1]
                keys.append(Splice(each.start, each.end, unquoted))
        sql = spliced(sent.sql, keys)
        if sent.named_lock and not self.guest.sample.mentions[sent].tables:
            return re.sub(r"(?<![A-Za-z\d])\d+", lambda found: self._lock_key(found[0]), sql)
        return sql

    @cached_property
    def cost(self) -> tuple[bool, float]:
        """The lower, the likelier it is that both read what they did."""
        unlike = (1 - self._likeness(*rows) for rows in self._matching.rows.items())
        return bool(self.doubt), sum(unlike) + len(self._added) / 10

    @cached_property
    def reorders(self) -> bool:
        """The keys that the guest locks by would come in another order."""
        return any(self._is_reordered(*each) for each in self.guest.locked.items())

    @cached_property
    def doubt(self) -> str | None:
        """Why the guest's code might not send these statements, though its reads are the same."""
        if doubt := self.host.sample.transaction.doubt or self.guest.sample.transaction.doubt:
            return doubt
        for domain, name in () if self._shares_names else self.common_names:
            # A name that both tests have, or with a row's key in it, may be meant as a mutex.
            if name in _new(self.host, domain) or self._holds_a_key(domain, name):
                return f"they were given different {'.'.join(domain)}, which might be the same"
        hot: dict[Domain, set[str]] = defaultdict(set)
        for id in self.guest.hot:
            for column, domain in self._schema.domains[id[0]].items():
                hot[domain].update(filter(None, [self.guest.row(id)[column]]))
        for domain, values in sorted(hot.items()):
            if self._is_reordered(domain, values):
                return f"its rows are in another order by {'.'.join(domain)}"
        own = {self.sql(each) for each in self.guest.sample.mentions if each.named_lock}
        theirs = {each.sql for each in self.host.sample.mentions if each.named_lock}
        moved = {key[0] for key, new in self._matching.keys.items() if key[1] != new}
        if own and theirs and own != theirs and moved:
            return "the key of a named lock may stand for a row, and could not follow it"
        for sent, mentions in self.guest.sample.mentions.items():
            if sent.statement.verb == "INSERT" and not sent.statement.is_plain_insert:
                keys = {d for table in mentions.tables[:1] for d in self._foreign_domains(table)}
                if keys & moved - {each.domain for each in mentions.values}:
                    return "the keys in an INSERT ... SELECT could not follow their rows"
        return None

    def _holds_a_key(self, own: Domain, name: str) -> bool:
        keys = (key for domain, keys in self.guest.locked.items() if domain != own for key in keys)
        return any(re.search(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])", name) for key in keys)

    def _foreign_domains(self, table: str) -> Iterator[Domain]:
        return (each for each in self._schema.domains[table].values() if each[0] != table)

    def _is_reordered(self, domain: Domain, values: set[str]) -> bool:
        # A key that is made up on the spot is in no order that the code could count on.
        known = [
            each for each in values if each in self.guest.stored[domain] or not is_random(each)
        ]
        new = [rank(plain(self.translate(domain, each)) or "") for each in sorted(known, key=rank)]
        return new != sorted(new)

    def _lock_key(self, number: str) -> str:
        """A number in the name of a lock follows the one key that it can stand for."""
        domains = [domain for domain, values in self.guest.locked.items() if number in values]
        news = {self.translate(domain, number) for domain in domains}
        return news.pop() or number if len(news) == 1 else number

    def _pin_constants(self) -> None:
        """A name that both tests have, or that the code spells out, means that very row."""
        for domain, name, is_spelt in self.guest.names:
            if is_spelt or (name in self.host.stored[domain] and name in self.guest.stored[domain]):
                self._matching.set(domain, name, name)

    def _align(self, table: str) -> None:
        """The matching of most worth among those that keep the order of the rows."""
        own = self._in_order(self.guest, table, only_used=True)
        theirs = self._in_order(self.host, table, only_used=False)
        best: list[tuple[float, tuple[tuple[RowId, RowId], ...]]] = [(0, ())] * (len(theirs) + 1)
        for mine in own:
            before, best = best, [best[0]]
            for at, other in enumerate(theirs):
                choices = [before[at + 1], best[at]]
                if worth := self._worth(mine, other):
                    choices.append((before[at][0] + worth, (*before[at][1], (mine, other))))
                best.append(max(choices, key=lambda choice: choice[0]))
        for mine, other in best[-1][1]:
            self._matching.bind(mine, other)
        # A row that is bound to a name of its own cannot be added beside the one that has it.
        for mine in (each for each in own if each not in self._matching.rows):
            for other in (each for each in theirs if self._must_match(mine, each)):
                self._matching.bind(mine, other)

    def _must_match(self, mine: RowId, other: RowId) -> bool:
        own, theirs, domains = self.guest.row(mine), self.host.row(other), self._schema.domains
        return any(
            all(
                theirs[c]
                and self._matching.keys.get((domains[mine[0]][c], own[c] or "")) == theirs[c]
                for c in key
            )
            for key in self._schema.unique_keys[mine[0]]
        )

    def _in_order(self, usage: Usage, table: str, *, only_used: bool) -> list[RowId]:
        ids = [(table, at) for at in range(len(usage.rows[table]))]
        ids.sort(key=lambda id: (id not in usage.hot, id not in usage.used))
        ids = [id for id in ids[:_MOST_ROWS] if id in usage.used or not only_used]
        keys = self._schema.unique_keys[table]
        named = [
            key
            for key in keys
            if all(self.guest.locked.get(self._schema.domains[table][c]) for c in key)
        ]
        key = min(named or keys, key=lambda key: self._schema.columns[table][key[0]], default=())
        return sorted(ids, key=lambda id: ([rank(usage.row(id)[c] or "") for c in key], id))

    def _worth(self, mine: RowId, other: RowId) -> float:
        is_hot = mine in self.guest.hot, other in self.host.hot
        is_same = self.guest.row(mine) == self.host.row(other)
        wanted = {
            Fit.LOCKED: all(is_hot) or is_same,
            Fit.ALL: True,
            Fit.NONE: is_same and not any(is_hot),
        }
        if not (wanted[self.fit] and self._matching.bind(mine, other, for_good=False)):
            return 0
        return 1 + 10 * all(is_hot) + self._likeness(mine, other) + is_same / 2

    def _likeness(self, mine: RowId, match: RowId) -> float:
        own, theirs = self.guest.row(mine), self.host.row(match)
        keys = self._schema.domains[mine[0]]
        differences = sum(
            not (one and other and (name in keys or (is_fleeting(one) and is_fleeting(other))))
            for name in own
            if (one := own[name]) != (other := theirs[name])
        )
        return 1 / (1 + differences)

    def _settle_other_values(self) -> None:
        """Those of the added rows, and those that were in no row and must be in none here."""
        guest, values = self.guest, defaultdict[Domain, set[str]](set)
        for domain, named in guest.mentioned.items():
            values[domain] = named & {*guest.brought[domain], *guest.stored[domain]}
        for id in self._added:
            for column, domain in self._schema.domains[id[0]].items():
                values[domain].update(filter(None, [self.guest.row(id)[column]]))
        for domain, found in values.items():
            left = sorted((v for v in found if (domain, v) not in self._matching.keys), key=rank)
            is_generated = domain in self.guest.sample.generated | self.host.sample.generated
            if self.fit is not Fit.NONE and not is_generated:
                # Two requests may well bring the same new name.
                news = zip(_new(self.guest, domain), _new(self.host, domain), strict=False)
                for old, new in news:
                    if old in left and (domain, new) not in self._matching.taken:
                        self.common_names.append((domain, old))
                        if self._shares_names:
                            self._matching.set(domain, old, new)
                            left.remove(old)
            self._keep_apart(domain, left)

    def _keep_apart(self, domain: Domain, values: list[str]) -> None:
        taken: set[str | None] = {*self.host.stored[domain], *self.host.mentioned.get(domain, ())}
        taken |= {value for key, value in self._matching.taken if key == domain}
        is_whole_key = (domain[1],) in self._schema.unique_keys[domain[0]]
        if all(each.isdigit() for each in values):
            highest = max((int(each) for each in taken if each and each.isdigit()), default=0)
            if values and int(values[0]) <= highest and (is_whole_key or taken & set(values)):
                for at, old in enumerate(values, highest + 1):
                    self._matching.set(domain, old, str(at))
            return
        for old in (each for each in values if each in taken):
            spelt = self.guest.stored[domain].get(old, old)
            self._matching.set(domain, old, new := unlike(spelt, taken | set(values)))
            taken.add(plain(new))

    def _translated_row(self, table: str, at: int) -> TextRow:
        domains, row = self._schema.domains[table], self.guest.rows[table][at]
        news = (self.translate(domains.get(column), value) for column, value in row.items())
        olds = zip(self.guest.sample.data[table][at], row.values(), strict=True)
        return tuple(
            text if new == old else new for (text, old), new in zip(olds, news, strict=True)
        )


def _new(usage: Usage, domain: Domain) -> list[str]:
    values = usage.locked.get(domain, set()) & usage.brought.get(domain, set())
    return sorted((v for v in values - usage.stored[domain].keys() if not is_random(v)), key=rank)
