"""The terminal's layout, from blocks that are built by hand."""

import re

import pytest
from wcwidth import wcswidth

from lockprobe.report.blocks import (
    Callout,
    ColumnHead,
    Entry,
    Heading,
    Paragraph,
    Row,
    TableBlock,
    Tone,
    Verbatim,
)
from lockprobe.report.comparison import LEVEL_NAMES
from lockprobe.report.terminal import Terminal

SERVERS = ["PostgreSQL 15.20", "MySQL 8.4.2", "MariaDB 10.11.19"]
LEVELS = list(LEVEL_NAMES.values())


def table(levels, outcome="BLOCKED", label="7 app: new event", servers=SERVERS):
    columns = [ColumnHead(server, names) for server in servers for names in levels]
    rows = [
        Row([label], [Entry(outcome, Tone.BAD)] * len(columns)),
        Row(["8 app: COMMIT"], [Entry("ok", Tone.GOOD)] * len(columns)),
    ]
    return TableBlock(["step"], columns, rows)


def lines(*blocks):
    return Terminal(80).render(blocks).splitlines()


def starts(line, word):
    """The screen columns at which the word stands."""
    return [wcswidth(line[: found.start()]) for found in re.finditer(word, line)]


def test_six_cells_fit_in_one_table():
    assert lines(table(LEVELS[1:3])) == [
        "                  PostgreSQL 15.20  MySQL 8.4.2       MariaDB 10.11.19",
        "step              RC       RR       RC       RR       RC       RR",
        "----------------  -------  -------  -------  -------  -------  -------",
        "7 app: new event  BLOCKED  BLOCKED  BLOCKED  BLOCKED  BLOCKED  BLOCKED",
        "8 app: COMMIT     ok       ok       ok       ok       ok       ok",
        "(RC: READ COMMITTED, RR: REPEATABLE READ)",
    ]


def test_twelve_cells_are_split_between_servers():
    shown = lines(table(LEVELS))
    assert [line.strip() for line in shown if "." in line and line.startswith(" ")] == SERVERS


@pytest.mark.parametrize("levels", [LEVELS[1:3], LEVELS], ids=["six", "twelve"])
@pytest.mark.parametrize(
    "outcome", ["BLOCKED", "STATEMENT_TIMEOUT", "BLOCKED = '在庫在庫在庫在庫在庫'"]
)
@pytest.mark.parametrize(
    "label", ["1 a: x", "1 worker: " + "long name " * 9, "1 作業者: " + "在庫の更新" * 9]
)
def test_a_table_fits_lines_up_and_loses_no_cell(levels, outcome, label):
    shown = lines(table(levels, outcome, label))
    assert max(map(wcswidth, shown)) <= 80
    assert "\n".join(shown).count(outcome) == 3 * len(levels)
    for at in (at for at, line in enumerate(shown) if line.startswith("--")):
        columns = starts(shown[at], "-+")[1:]
        assert starts(shown[at + 1], outcome) == starts(shown[at + 2], "ok") == columns
        assert set(starts(shown[at - 2], "PostgreSQL|MySQL|MariaDB")) <= set(columns)


def test_wide_text_wraps_by_its_width_on_the_screen():
    shown = lines(
        Callout("f.yaml:3", "在庫 " * 40, [("作業者 holds", "行ロック " * 30), ("why", "so")])
    )
    assert max(map(wcswidth, shown)) <= 80
    assert {starts(line, "行ロック|so")[0] for line in shown if line.startswith(" ")} == {16}


def test_keys_and_commands_stay_whole():
    key, command = "(NULL, '2026-02-01 00:00:05', 2005)", "lockprobe check " + "--db postgres " * 9
    shown = lines(
        Callout("f", "", [("holds", f"{'word ' * 9}{key} {key} and"), ("rerun", command)])
    )
    assert [line.count(key) for line in shown[1:-1]] == [0, 2, 0]
    assert shown[-1] == f"  rerun  {command}"


def test_a_long_label_gets_its_own_line_and_an_empty_fact_keeps_its_label():
    label = "a_session_with_a_very_long_name_indeed holds"
    assert lines(Callout("f", "", [(label, "a row lock"), ("why", "so"), ("sql", "")])) == [
        "f:",
        f"  {label}",
        "       a row lock",
        "  why  so",
        "  sql",
    ]


@pytest.mark.parametrize("character", "\x00\x07\x08\x1b\x7f\x9b\u2028\u202e\ud800\uffff", ids=ascii)
def test_control_characters_are_spelt_out(character):
    text = f"a{character}[2Jb"
    blocks = [Heading(text), Paragraph(text), Verbatim(text), Callout(text, text, [(text, text)])]
    shown = Terminal(80).render([*blocks, table([(text,)], text, text, [text])])
    assert character not in shown
    assert shown.count(ascii(text)[1:-1]) == 11


def test_a_line_break_cannot_forge_a_row():
    shown = lines(table(LEVELS[1:2], "ok \r\n\t 9 x", "1 a:\nb", SERVERS[:1]))
    assert shown[3].split() == ["1", "a:", "b", "ok", "9", "x"]


def test_colour_moves_nothing():
    blocks = [Heading("title"), table(LEVELS), Callout("f", "x", [("a", "b")], Tone.BAD)]
    coloured = Terminal(80, colour=True).render(blocks)
    assert "\x1b[1;31mBLOCKED\x1b[0m" in coloured
    assert re.sub("\x1b\\[[0-9;]*m", "", coloured) == Terminal(80).render(blocks)
