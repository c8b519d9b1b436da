"""Decides, on the server's word alone, when every statement in flight is truly stuck."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from time import monotonic

from lockprobe.engines.cycles import on_cycles
from lockprobe.engines.protocol import OUTSIDER, Block
from lockprobe.runner.stage import Stage

# How long to wait for evidence that may never come: a notice that the scenario has silenced, or
# the holder of a lock that the server does not show. It never turns a step into `blocked`.
PATIENCE = 1.0


class Lookout:
    def __init__(self, stage: Stage) -> None:
        self.glimpses: dict[int, list[Block]] = {}
        """Each waiter's latest waits that two looks agreed on, even if they could not last."""
        self._stage = stage
        self._fingerprint: Hashable = None
        self._since = 0.0
        self._blocks: list[Block] | None = None

    def look(self, sent: Hashable, unseen: Collection[int] = ()) -> list[Block] | None:
        """The waits, or None if anything can still move. `sent` stands for the steps so far.

        A wait of an `unseen` session is worth a glimpse even while other statements still run.
        """
        observer, sessions = self._stage.engine.observer, list(self._stage.sessions.values())
        flying = {self._stage.sessions[name].id for name in self._stage.flights}
        glance = observer.glance(sessions)
        if glance.fingerprint != self._fingerprint:
            self._fingerprint, self._since, self._blocks = glance.fingerprint, monotonic(), None
        patience_is_out = monotonic() - self._since > PATIENCE
        # Any statement that still runs may free the others: a deadlock victim rolling back, say.
        all_wait = flying <= glance.waiting
        if not all_wait and glance.waiting.isdisjoint(set(unseen) - self.glimpses.keys()):
            return None
        # Until a waiter's deadlock check has passed, the next step could make it the victim.
        if not (glance.checked or patience_is_out):
            return None
        blocks = self._blocks or self._stage.known_blocks.get((sent, glance.shape))
        blocks = blocks or [each for each in observer.blocks(sessions) if each.waiter in flying]
        # No view of the locks is a snapshot. The same picture twice, with no statement ending in
        # between, cannot be pieced together from different moments.
        if observer.glance(sessions).fingerprint != glance.fingerprint or self._stage.has_landed():
            return None
        ours = {session.id for session in sessions}
        blocks = [_inside(block, ours) for block in blocks]
        waiters = {block.waiter for block in blocks}
        self.glimpses |= {id: [each for each in blocks if each.waiter == id] for id in waiters}
        # An outsider such as purge lets go unasked.
        if waiters != flying or any(block.blocker == OUTSIDER for block in blocks):
            return None
        if (cycle := on_cycles(blocks)) and observer.will_break(cycle):
            return None
        if any(block.blind_spot for block in blocks) and not patience_is_out:
            return None
        self._blocks = blocks
        if glance.shape:
            self._stage.known_blocks[sent, glance.shape] = blocks
        return blocks


def _inside(block: Block, ours: set[int]) -> Block:
    """Keeps nothing about connections that are not the scenario's."""
    if block.blind_spot or block.blocker in ours:
        return block
    if block.suspects & ours:
        return replace(block, suspects=block.suspects & ours)
    return Block(block.waiter, replace(block.lock, evidence=""), OUTSIDER)
