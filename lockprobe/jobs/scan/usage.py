"""The rows and the key values that a sample has to do with."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from linecache import getlines

from lockprobe.jobs.scan.schema import Domain
from lockprobe.jobs.scan.transactions import Sample, Sent
from lockprobe.jobs.scan.values import is_number, is_random, plain
from lockprobe.model.relations import reached

RowId = tuple[str, int]
"""A table, and a place among its rows."""


class Usage:
    def __init__(self, sample: Sample) -> None:
        self.sample, self.schema = sample, sample.schema
        self.rows = {
            table: [
                dict(zip(self.schema.columns[table], map(plain, row), strict=True))
                for row in sample.data.get(table, ())
            ]
            for table in self.schema.tables
        }
        self.stored: dict[Domain, dict[str, str]] = defaultdict(dict)
        """The values that the data has, each as it is spelt there."""
        self._owners: dict[tuple[Domain, str | None], RowId] = {}
        self._index()
        self.parents = cache(lambda id: dict(self._parents(id)))
        """By the columns that refer to each."""
        self.mentioned: dict[Domain, set[str]] = defaultdict(set)
        self.brought: dict[Domain, set[str]] = defaultdict(set)
        """Those that it writes or looks for in vain. Any other that no row had, SQL worked out."""
        self.locked: dict[Domain, set[str]] = defaultdict(set)
        """Those that its locking statements name or return."""
        self.hot: set[RowId] = set()
        """The rows that it may lock."""
        used = [row for sent in sample.mentions for row in self._note(sent)]
        self.used = set(reached(used, lambda row: self.parents(row).values()))
        """With every row that they refer to."""

    @cached_property
    def names(self) -> list[tuple[Domain, str, bool]]:
        """Its keys that are no numbers or tokens, each with whether the source spells it out."""
        names = []
        for sent, mentions in self.sample.mentions.items():
            code = "".join(getlines(sent.source.file)) if sent.source else ""
            for each in mentions.values:
                if each.domain and not (is_number(each.value) or is_random(each.value)):
                    is_spelt = f"'{each.value}'" in code or f'"{each.value}"' in code
                    names.append((each.domain, each.value, is_spelt))
        return names

    def row(self, id: RowId) -> dict[str, str | None]:
        return self.rows[id[0]][id[1]]

    def _parents(self, id: RowId) -> Iterator[tuple[tuple[str, ...], RowId]]:
        row = self.row(id)
        for own, parent, theirs in self.schema.foreign_keys[id[0]]:
            if None not in (key := [row[column] for column in own]):
                for at, other in enumerate(self.rows[parent]):
                    if [other.get(column) for column in theirs] == key:
                        yield own, (parent, at)
                        break

    def _index(self) -> None:
        for table, rows in self.rows.items():
            for column, domain in self.schema.domains[table].items():
                place = self.schema.columns[table][column]
                is_owner = domain == (table, column) and (column,) in self.schema.unique_keys[table]
                for at, row in enumerate(rows):
                    if (value := row[column]) is not None:
                        self.stored[domain][value] = self.sample.data[table][at][place] or ""
                        if is_owner:
                            self._owners[domain, value] = (table, at)

    def _note(self, sent: Sent) -> set[RowId]:
        mentions = self.sample.mentions[sent]
        keys = [(each.domain, each.value) for each in mentions.values if each.domain]
        for domain, value in keys:
            self.mentioned[domain].add(value)
        for each in mentions.values:
            if each.domain and not (each.selects and sent.count):
                self.brought[each.domain].add(each.value)
        domains = mentions.of_answer(sent.reply.columns) if sent.reply.rows else []
        for row in sent.reply.rows or ():
            returned = zip(domains, map(plain, row), strict=False)
            keys += ((domain, value) for domain, value in returned if domain and value)
        rows = {self._owners[key] for key in keys if key in self._owners}
        if sent.count and sent.statement.verb != "INSERT":
            has_keys = any(domain and domain[0] in mentions.tables for domain in domains)
            rows.update(() if has_keys else self._matching(sent))
        elif sent.statement.verb == "INSERT":
            rows.update(self._colliding(sent))
        if sent.locks:
            self.hot |= rows
            for domain, value in keys:
                self.locked[domain].add(value)
        return rows

    def _matching(self, sent: Sent) -> Iterator[RowId]:
        """Going by its equalities alone."""
        mentions = self.sample.mentions[sent]
        for table in mentions.tables:
            wanted = defaultdict(set)
            for each in mentions.values:
                if each.selects and each.table == table:
                    wanted[each.column].add(each.value)
            if wanted or table == mentions.tables[0]:
                for at, row in enumerate(self.rows[table]):
                    if all(row[column] in values for column, values in wanted.items()):
                        yield table, at

    def _colliding(self, sent: Sent) -> Iterator[RowId]:
        """Those that have a key of a row that it inserts."""
        mentions = self.sample.mentions[sent]
        given = {(each.column, each.value) for each in mentions.values}
        for table in mentions.tables[:1]:
            for at, row in enumerate(self.rows[table]):
                keys = self.schema.unique_keys[table]
                if any(all((column, row[column]) in given for column in key) for key in keys):
                    yield table, at
