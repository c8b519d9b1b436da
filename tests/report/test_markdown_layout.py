"""Markdown from blocks that are built by hand, read back by a real parser."""

import pytest
from markdown_it import MarkdownIt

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
from lockprobe.report.markdown import render_markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP = [
    "<script>alert(1)</script>",
    "<!-- hidden",
    "a | b || c \\| d",
    "SELECT * FROM t, `u` WHERE a*b*c",
    "![x](http://example.invalid/x.png) [y]: z",
    "_a_ __b__ snake_case ~~c~~",
    "# title #",
    "> quote",
    "- item",
    "---",
    "1. item",
    "12) item",
    "```",
    "&amp; &#60;",
    "ends in \\",
    "在庫 🔒",
]


def report(text):
    cells = TableBlock([text], [ColumnHead("", (text,))], [Row([text], [Entry(text, Tone.BAD)])])
    return [Heading(text), Paragraph(text), Callout(text, text, [(text, text)]), cells]


def parse(blocks):
    """The kinds of element, and the text that a reader sees."""
    tokens = PARSER.parse(render_markdown(blocks))
    flat = [each for token in tokens for each in token.children or [token]]
    return [each.type for each in flat], "\n".join(each.content for each in flat if each.content)


@pytest.mark.parametrize("text", MARKUP)
def test_users_text_stays_text(text):
    kinds, seen = parse(report("PLAIN"))
    assert parse(report(text)) == (kinds, seen.replace("PLAIN", text))


@pytest.mark.parametrize("text", ["```\n<b>x</b>\n````", "~~~\n# x"])
def test_verbatim_text_cannot_close_its_fence(text):
    assert parse([Verbatim(text)]) == (["fence"], f"{text}\n")


def test_line_breaks_and_control_characters_add_no_element():
    kinds, seen = parse(report("PLAIN"))
    assert parse(report("a\n\n# b\x1b")) == (kinds, seen.replace("PLAIN", "a # b\\x1b"))


def test_what_github_would_link_is_broken_up():
    text = "@team http://example.invalid www.example.invalid"
    assert render_markdown([Paragraph(text)]) == (
        "@&#8203;team http\\://example.invalid www\\.example.invalid\n"
    )


def test_a_table_has_full_titles_and_marks_trouble():
    columns = [
        ColumnHead("MySQL 8.4", ("READ COMMITTED", "RC")),
        ColumnHead("MySQL 8.4", ("SERIALIZABLE",)),
    ]
    row = Row(["3 app: job_queue"], [Entry("ok", Tone.GOOD), Entry("BLOCKED", Tone.WARNING)])
    header, _, body = render_markdown([TableBlock(["step"], columns, [row])]).splitlines()
    assert [[cell.strip() for cell in line.split("|")[1:-1]] for line in (header, body)] == [
        ["step", "MySQL 8.4 READ COMMITTED", "MySQL 8.4 SERIALIZABLE"],
        ["3 app: job_queue", "ok", "**BLOCKED**"],
    ]
