"""Lays a report out as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable

from tabulate import tabulate

from lockprobe.report.blocks import (
    Block,
    Callout,
    Entry,
    Heading,
    Paragraph,
    TableBlock,
    Tone,
    Verbatim,
)
from lockprobe.report.text import one_line, printable

# An underscore inside a word is harmless, and table names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//)|(?<=\bwww)\.")
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"}


def render_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading():
            return f"### {_escape(block.text)}"
        case Paragraph():
            return _escape(block.text)
        case Verbatim():
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
            return f"{fence}{block.language}\n{printable(block.text)}\n{fence}"
        case Callout():
            facts = [f"- {_escape(label)}: {_escape(text)}" for label, text in block.facts]
            opening = f"**{_escape(block.place)}:** {_escape(block.headline)}".rstrip()
            return "\n\n".join(filter(None, [opening, "\n".join(facts)]))
        case TableBlock():
            titles = (f"{column.group} {column.names[0]}".strip() for column in block.columns)
            rows = [[*map(_escape, row.labels), *map(_entry, row.entries)] for row in block.rows]
            headers = [_escape(title) for title in (*block.labels, *titles)]
            return tabulate(rows, headers, tablefmt="github", disable_numparse=True)


def _entry(entry: Entry) -> str:
    text = _escape(entry.text)
    return f"**{text}**" if text and entry.tone in (Tone.WARNING, Tone.BAD) else text


def _escape(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(text).strip())
    return _LIST_NUMBER.sub(r"\1\\\2", escaped).translate(str.maketrans(_ENTITIES))
