"""Under GitHub Actions: annotations, the job summary, and output that cannot pass for a command."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from lockprobe.model.errors import file_errors
from lockprobe.report.blocks import Block, Callout, Tone
from lockprobe.report.text import one_line

# The runner obeys a line that starts with two colons, and `##[` anywhere in a line.
_COMMAND = re.compile(r"(?m)^[^\S\n]*:(?=:)|#(?=#\[)")
_ESCAPES = {"json": "\\u{:04x}", "junit": "&#{};", "html": "&#{};"}
_PLACE = re.compile(r"(?P<file>.+):(?P<line>\d+)")


def is_active() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def defused(text: str, form: str = "table") -> str:
    """The same text to a reader or a parser, but with no workflow command in it."""

    def escape(found: re.Match[str]) -> str:
        lead, sign = found[0][:-1], found[0][-1]
        return lead + _ESCAPES.get(form, "{:c}\u200b").format(ord(sign))

    return _COMMAND.sub(escape, text) if is_active() else text


def annotations(blocks: Iterable[Block]) -> str:
    """An error for each bad finding, on its line where it has one."""
    lines = []
    for block in blocks:
        if isinstance(block, Callout) and block.tone is Tone.BAD:
            properties = {"title": f"lockprobe: {block.place}"}
            if place := _PLACE.fullmatch(block.place):
                file = os.path.relpath(place["file"], os.environ.get("GITHUB_WORKSPACE"))
                properties = {"file": file, "line": place["line"], "title": "lockprobe"}
            listed = ",".join(
                f"{name}={_escape(one_line(text), ':,')}" for name, text in properties.items()
            )
            texts = [block.headline, *(f"{label}: {text}" for label, text in block.facts)]
            lines.append(
                f"::error {listed}::{'%0A'.join(_escape(one_line(text)) for text in texts)}\n"
            )
    return "".join(lines)


def add_to_summary(markdown: str) -> None:
    if name := os.environ.get("GITHUB_STEP_SUMMARY"):
        problem = f"cannot write the job summary to {name}"
        with file_errors(problem), Path(name).open("a", encoding="utf-8") as stream:
            stream.write(f"\n{markdown}")


def _escape(text: str, also: str = "") -> str:
    return "".join(f"%{ord(each):02X}" if each in f"%{also}" else each for each in text)
