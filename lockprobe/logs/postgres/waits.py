"""Works out whom a logged wait is for.

PostgreSQL lists all who hold the lock in any mode. They need not be in the waiter's way: a SELECT
that is queued behind an ALTER has the reader that stops the ALTER as its only "holder".
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from lockprobe.logs.lock_lists import MOST_NAMED
from lockprobe.logs.postgres.locks import conflict, is_owned, stopped_by_any_holder
from lockprobe.logs.postgres.messages import parse_tag
from lockprobe.model.incidents import Incident, Participant
from lockprobe.model.locks import Lock
from lockprobe.model.relations import reached

_LISTS = re.compile(r"Process(?:es)? holding the lock: ([\d, ]*)[.,] Wait queue: ([\d, ]*)\.")


@dataclass
class OpenWait:
    """One whose end has not been logged yet."""

    mode: str
    tag: str
    incident: Incident
    """The waiter comes first, then those that it is behind."""
    in_deadlock: bool = False

    @property
    def waiter(self) -> Participant:
        return self.incident.transactions[0]

    def update(self, waiter: Participant) -> None:
        others = self.incident.transactions[1:]
        self.incident = replace(self.incident, transactions=(waiter, *others))


def blame(
    waiter: Participant, lock: Lock, mode: str, tag: str, detail: str, waits: Mapping[str, OpenWait]
) -> tuple[list[Participant], list[str]]:
    """The waiter, all that it is behind, and what the log does not show of them."""
    lists = _LISTS.match(detail)
    if not lists:
        return [replace(waiter, waits_for=lock)], ["This message does not name the holder."]
    holders, queue = (re.findall(r"\d{1,10}", each) for each in lists.groups())
    ahead = queue[: queue.index(waiter.id)] if waiter.id in queue else queue
    known = [waits[pid] for pid in ahead if pid in waits and waits[pid].tag == tag]
    # A request waits behind an earlier one that conflicts, even if no holder's lock does.
    queued = [wait for wait in known if conflict(wait.mode, mode)]
    target = parse_tag(tag)
    only_holders_matter = is_owned(target) or (len(known) == len(ahead) and not queued)
    blockers: list[str] = []
    suspects: list[str] = []
    others: dict[str, Participant] = {}
    if stopped_by_any_holder(target, mode) or (only_holders_matter and len(holders) == 1):
        blockers = holders
        for pid in holders:
            if (
                pid in waits
                and not waits[pid].incident.ending
                and _is_first_for_row(waits[pid].waiter, lock)
            ):
                others[pid] = waits[pid].waiter
    elif queued:
        blockers = [wait.waiter.id for wait in queued]
        lock = replace(lock, queued=True, held_mode=queued[0].mode)
        others = {wait.waiter.id: _as_of_now(wait, holders, ahead) for wait in known[:MOST_NAMED]}
    else:
        suspects = holders if only_holders_matter else [*holders, *ahead]
    notes = ["The log does not show what a holder was doing, or which statement took its lock."]
    if suspects:
        notes.append("It gives no holder's mode, so it cannot tell which is in the way.")
    if len(blockers) + len(suspects) > MOST_NAMED:
        notes.append(f"Only {MOST_NAMED} of them are listed here.")
    waiter = replace(
        waiter,
        waits_for=lock,
        blocked_by=tuple(blockers[:MOST_NAMED]),
        suspects=tuple(suspects[:MOST_NAMED]),
    )
    return _chain(waiter, others), notes


def _is_first_for_row(holder: Participant, wanted: Lock) -> bool:
    """Whoever has a row's tuple lock is waiting for that row."""
    theirs = holder.waits_for
    return bool(
        wanted.queued
        and theirs
        and not theirs.queued
        and theirs.position == wanted.position
        and wanted.table in (None, theirs.table)
    )


def _as_of_now(wait: OpenWait, holders: list[str], ahead: list[str]) -> Participant:
    """Those that it was behind when it was logged may have gone since."""
    if stopped_by_any_holder(parse_tag(wait.tag), wait.mode):
        return replace(wait.waiter, blocked_by=tuple(holders[:MOST_NAMED]))
    present = {*holders, *ahead}
    return replace(
        wait.waiter,
        blocked_by=tuple(pid for pid in wait.waiter.blocked_by if pid in present),
        suspects=tuple(pid for pid in wait.waiter.suspects if pid in present),
    )


def _chain(waiter: Participant, others: Mapping[str, Participant]) -> list[Participant]:
    known = {**others, waiter.id: waiter}
    ahead = {pid: (*each.blocked_by, *each.suspects) for pid, each in known.items()}
    pids = reached([waiter.id], lambda pid: ahead.get(pid, ()))
    return [known.get(pid) or Participant(pid, int(pid)) for pid in pids]
