"""Lays out a wait-for graph in one column, which fits a phone and a printed page alike.

Each waiter stands above its blocker where it can. Any other arrow goes round by the left margin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from lockprobe.diagnosis.locks import place
from lockprobe.model.locks import Lock
from lockprobe.report.html.lettering import wrap

_WIDTH = 360
_LETTER, _LINE = 7.4, 16
_PADDING, _TRACK, _STEM = 10, 12, 18
_MOST_TRACKS = 8


@dataclass(frozen=True)
class Node:
    id: str
    title: str
    detail: str = ""
    is_victim: bool = False
    is_known: bool = True


@dataclass(frozen=True)
class Edge:
    waiter: str
    blocker: str
    lock: Lock
    indirect: bool = False
    """Others that the evidence leaves out may stand between the two."""


@dataclass(frozen=True)
class PlacedText:
    x: int
    y: int
    text: str
    style: str = ""


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    width: int
    height: int
    style: str


@dataclass(frozen=True)
class Arrow:
    path: str
    queued: bool


@dataclass(frozen=True)
class Graph:
    caption: str
    description: str
    """For a reader who cannot see it."""
    width: int
    height: int
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]
    lines: Sequence[PlacedText]


def draw_graph(caption: str, nodes: Sequence[Node], edges: Sequence[Edge]) -> Graph:
    by_id = {node.id: node for node in nodes}
    order = _waiters_first(list(by_id), edges)
    below = dict(pairwise(order))
    detours = [edge.blocker for edge in edges if below.get(edge.waiter) != edge.blocker]
    # Arrows to one blocker share a track, and no others do.
    tracks = {id: 2 + _TRACK * at for at, id in enumerate(dict.fromkeys(detours))}
    width = _WIDTH + _TRACK * max(len(tracks) - _MOST_TRACKS, 0)
    column = _Column(left=2 + (_TRACK * (len(tracks) + 1) if tracks else 0), width=width)
    boxes: dict[str, Box] = {}
    turns: list[tuple[Edge, int]] = []
    for id in order:
        own = sorted(
            (edge for edge in edges if edge.waiter == id),
            key=lambda edge: edge.blocker == below.get(id),
        )
        boxes[id] = column.box(by_id[id], is_waiting=bool(own))
        turns += [(edge, column.label(edge, by_id[edge.blocker])) for edge in own]
        column.y += _LINE

    def arrow(edge: Edge, turn: int) -> Arrow:
        start, end = boxes[edge.waiter], boxes[edge.blocker]
        route = (
            f"V{end.y - 2}"
            if below.get(edge.waiter) == edge.blocker
            else f"V{turn} H{tracks[edge.blocker]} V{end.y + end.height // 2} H{end.x - 2}"
        )
        return Arrow(f"M{start.x + _STEM} {start.y + start.height} {route}", edge.lock.queued)

    description = "; ".join(
        f"{by_id[edge.waiter].title} waits for {by_id[edge.blocker].title}" for edge in edges
    )
    arrows = [arrow(edge, turn) for edge, turn in turns]
    height = column.y - _LINE + 4
    return Graph(caption, description, width, height, list(boxes.values()), arrows, column.lines)


def lock_name(lock: Lock) -> str:
    return f"{lock.kind} lock on {place(lock)}" if place(lock) else f"{lock.kind} lock"


class _Column:
    def __init__(self, left: int, width: int) -> None:
        self.lines: list[PlacedText] = []
        self.y = 2
        self._left, self._width = left, width

    def box(self, node: Node, *, is_waiting: bool) -> Box:
        top, x = self.y, self._left + _PADDING
        self.y += _PADDING // 2
        self._write(f"{node.title} (the victim)" if node.is_victim else node.title, x, "name")
        self._write(node.detail, x)
        self.y += _PADDING
        style = "victim" if node.is_victim else "waiter" if is_waiting else "holder"
        style = style if node.is_known else "unknown"
        return Box(self._left, top, self._width - self._left - 2, self.y - top, style)

    def label(self, edge: Edge, blocker: Node) -> int:
        """Returns the height at which its arrow may turn aside."""
        lock, x = edge.lock, self._left + _STEM + _PADDING
        self.y += _PADDING // 2
        verb = "queues behind" if lock.queued else "waits for"
        self._write(f"{verb} {blocker.title}", x, "verb")
        if edge.indirect:
            self._write("directly or through others", x, "verb")
        self._write(lock_name(lock), x)
        if lock.wanted_mode:
            self._write(f"wants {lock.wanted_mode}", x, "mode")
        if lock.held_mode:
            self._write(f"{'behind' if lock.queued else 'held as'} {lock.held_mode}", x, "mode")
        return self.y

    def _write(self, text: str, x: int, style: str = "") -> None:
        for line in wrap(text, int((self._width - x - _PADDING) / _LETTER), most_lines=4):
            self.y += _LINE
            self.lines.append(PlacedText(x, self.y, line, style))


def _waiters_first(ids: Sequence[str], edges: Sequence[Edge]) -> list[str]:
    """A blocker comes as soon as all its waiters have. A cycle is entered at its first member."""
    left = list(ids)
    order: list[str] = []
    while left:
        onward = [each.blocker for each in edges if [each.waiter] == order[-1:]]
        candidates = [id for id in onward if id in left] + left
        awaited = {edge.blocker for edge in edges if edge.waiter in left}
        order.append(next((id for id in candidates if id not in awaited), candidates[0]))
        left.remove(order[-1])
    return order
