"""Lays a report out for a terminal."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from textwrap import indent

from wcwidth import ljust, wcswidth, wrap

from lockprobe.report.blocks import Block, Callout, Heading, Paragraph, TableBlock, Tone, Verbatim
from lockprobe.report.grid import Grid
from lockprobe.report.text import one_line, printable

_BOLD = "1"
_COLOURS = {Tone.GOOD: "32", Tone.WARNING: "1;33", Tone.BAD: "1;31", Tone.FAINT: "2"}
_WIDEST_PROSE = 100
_LABEL_WIDTHS = (40, 28, 18)
# A key such as (NULL, '2026-01-01 00:00:05', 5) is easier to read on one line.
_KEY = re.compile(r"\([^()]{1,56}\)")
# One column wide, like the space it stands for, and never left in text by `printable`.
_GLUE = "\uffff"
_WIDEST_LABEL = 32


@dataclass(frozen=True)
class Terminal:
    width: int = 80
    colour: bool = False

    def render(self, blocks: Iterable[Block]) -> str:
        return "\n\n".join(map(self._block, blocks)) + "\n"

    def _block(self, block: Block) -> str:
        match block:
            case Heading():
                return self._bold(self._wrap(block.text))
            case Paragraph():
                return self._tone(self._wrap(block.text), block.tone)
            case Verbatim():
                # An indented diff would not apply.
                return indent(printable(block.text), "" if block.language == "diff" else "    ")
            case Callout():
                return self._callout(block)
            case TableBlock():
                return self._table(block)

    def _callout(self, callout: Callout) -> str:
        lines = [self._paint(self._wrap(f"{callout.place}:"), _COLOURS.get(callout.tone, _BOLD))]
        lines += [self._wrap(callout.headline)] if callout.headline else []
        widths = (wcswidth(one_line(label)) for label, _ in callout.facts)
        widest = max((width for width in widths if width <= _WIDEST_LABEL), default=0)
        for label, text in callout.facts:
            lead = f"  {ljust(one_line(label), widest)}  "
            if wcswidth(one_line(label)) > widest:
                lines.append(lead.rstrip())
                lead = " " * (widest + 4)
            # A command must stay in one piece to be pasted.
            lines.append(lead + one_line(text) if label == "rerun" else self._wrap(text, lead))
        return "\n".join(lines)

    def _wrap(self, text: str, lead: str = "") -> str:
        glued = _KEY.sub(lambda key: key[0].replace(" ", _GLUE), one_line(text))
        lines = wrap(
            glued,
            min(self.width, _WIDEST_PROSE),
            initial_indent=lead,
            subsequent_indent=" " * wcswidth(lead),
            line_break="ascii",
            break_on_hyphens=False,
            break_long_words=False,
        )
        return "\n".join(lines).replace(_GLUE, " ") or lead.rstrip()

    def _table(self, table: TableBlock) -> str:
        """Shortens the titles until the table fits, or else splits it, first between groups."""
        places = range(len(table.columns))
        groups = [list(group) for _, group in groupby(places, lambda at: table.columns[at].group)]
        groups = [part for group in groups for part in _parts_that_fit(table, group, self.width)]
        grids = []
        while groups:
            grids.append(_widest_that_fits(table, groups, self.width))
            groups = groups[len(grids[-1].groups) :]
        legend = ", ".join(dict.fromkeys(entry for grid in grids for entry in grid.legend()))
        text = "\n\n".join(grid.render(self._tone, self._bold) for grid in grids)
        return f"{text}\n{self._tone(self._wrap(f'({legend})'), Tone.FAINT)}" if legend else text

    def _tone(self, text: str, tone: Tone) -> str:
        return self._paint(text, _COLOURS.get(tone))

    def _bold(self, text: str) -> str:
        return self._paint(text, _BOLD)

    def _paint(self, text: str, code: str | None) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if code and self.colour else text


def _parts_that_fit(table: TableBlock, group: list[int], width: int) -> list[list[int]]:
    if len(group) == 1 or _widest_that_fits(table, [group], width).width <= width:
        return [group]
    halves = group[: len(group) // 2], group[len(group) // 2 :]
    return [part for half in halves for part in _parts_that_fit(table, half, width)]


def _widest_that_fits(table: TableBlock, groups: list[list[int]], width: int) -> Grid:
    forms = range(max(len(column.names) for column in table.columns))
    grids = (
        Grid(table, groups[:count], form, label_width)
        for count in range(len(groups), 0, -1)
        for label_width in _LABEL_WIDTHS
        for form in forms
    )
    narrowest = Grid(table, groups[:1], forms[-1], _LABEL_WIDTHS[-1])
    return next((grid for grid in grids if grid.width <= width), narrowest)
