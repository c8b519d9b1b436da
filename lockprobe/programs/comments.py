"""Reads a source line from the comment that a framework puts before or after a statement."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from lockprobe.model.scenario import Location

# Rails calls it `source_location`, marginalia `line`, and sqlcommenter's libraries `file`.
_TAG = re.compile(
    r"(?:^|,)\s*(?P<key>source_location|line|file)"
    r"(?:='(?P<encoded>(?:\\.|[^'\\])*)'|:(?P<plain>[^,]*))"
)
# A column may follow, or Ruby's "in 'method'".
_PLACE = re.compile(r"(?:file://)?(?P<file>[^\x00-\x1f\x7f]+?):(?P<line>[1-9][0-9]{0,8})(?::|$)")


def commented_location(sql: str) -> Location | None:
    for comment in _outer_comments(sql):
        for tag in _TAG.finditer(comment):
            value = tag["plain"] or unquote((tag["encoded"] or "").replace("\\'", "'"))
            if place := _PLACE.match(value.strip()):
                file = place["file"]
                # marginalia cuts the application's root off the path, and leaves the slash.
                if tag["key"] == "line" and not os.path.exists(file):  # noqa: PTH110 (Path's can raise)
                    file = file.lstrip("/")
                return Location(file, int(place["line"]))
    return None


def _outer_comments(sql: str) -> Iterator[str]:
    """Those at either end. They cannot be inside a string, whatever the engine's quoting."""
    sql = sql.strip().rstrip("; \t\r\n")
    while sql.endswith("*/") and (start := sql.rfind("/*")) >= 0:
        yield sql[start + 2 : -2]
        sql = sql[:start].rstrip("; \t\r\n")
    while sql.startswith("/*") and (end := sql.find("*/", 2)) >= 0:
        yield sql[2:end]
        sql = sql[end + 2 :].lstrip()
