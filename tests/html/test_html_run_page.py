"""The page of a run, as Chromium shows and prints it."""

import io
import json
import re

import pytest
from pypdf import PdfReader

from lockprobe import api
from lockprobe.report.blocks import Callout
from lockprobe.report.html.run import run_html
from lockprobe.report.run import run_report
from lockprobe.scenario.load import loads
from tests.support import ACCOUNTS, cli

pytestmark = pytest.mark.browser
innodb = pytest.mark.on("mysql", "mariadb")
MARKUP = '</text></svg></style></title><script>window.ran=1</script><img src="x.png" onerror="window.ran=1">'


def report(lab, scenario, params=None, verbose=False):
    result = api.run(scenario, db=lab.databases, isolation="repeatable-read", params=params)
    return run_html(result, verbose=verbose)


def crowd():
    """Many sessions with long names, queued for one row behind very long statements."""
    update = f"UPDATE accounts /* {'W' * 120} */ SET owner = '{'在庫' * 40}' WHERE id = 10"
    waiters = [{f"a_rather_long_session_name_{n}": update} for n in range(7)]
    steps = [{"holder": f"BEGIN; {update}"}, *waiters, *[{"holder": "SELECT 1"}] * 60]
    return loads(f"{ACCOUNTS}steps: {json.dumps(steps, ensure_ascii=False)}")


@pytest.mark.on("mariadb")
def test_the_command_writes_a_page_that_needs_nothing_else(target, visit):
    done = cli("run", "outbox", "--db", target, "--format", "html")
    assert done.returncode == 0, done.stderr
    seen = visit(done.stdout)
    assert (seen.requests, seen.complaints) == ([], [])
    assert seen.texts(".comparison td.warning") == ["BLOCKED"]
    # Four cells, but two outcomes.
    assert len(seen.texts(".timeline")) == 2
    assert seen.page.locator(".graph svg").get_attribute("aria-label") == "app waits for worker"
    assert not seen.page.locator("pre").first.is_visible()
    seen.page.get_by_text("Raw evidence").click()
    assert "insert intention" in seen.page.locator("pre").first.inner_text()


@innodb
def test_the_insert_points_at_the_gap_after_the_claimed_rows(lab, visit):
    seen = visit(report(lab, "outbox"))
    assert seen.texts(".index tr.record.locked .key:nth-child(3)") == [
        str(id) for id in range(2001, 2006)
    ]
    assert set(seen.texts(".index tr.record.unknown .who")) == {"not known"}
    gap, arrow = seen.box(".index .contended rect.gap"), seen.box(".index .towards")
    assert gap["y"] < arrow["y"] + arrow["height"] / 2 < gap["y"] + gap["height"]
    assert "app's INSERT (step 7)" in seen.texts(".index .contended")[0]


def test_the_words_are_the_terminals(lab, visit):
    result = api.run("opposite-order", db=lab.databases, isolation="repeatable-read")
    findings = [block for block in run_report(result) if isinstance(block, Callout)]
    seen = visit(run_html(result))
    assert seen.texts(".headline") == [each.headline for each in findings if each.headline]
    assert seen.texts("dd") == [text for each in findings for _, text in each.facts]


def test_a_deadlock_is_one_cycle_with_its_victim_named(lab, visit):
    seen = visit(report(lab, "opposite-order", params={"locking": "as-needed"}))
    assert seen.texts(".graph figcaption") == ["The deadlock's cycle"]
    assert len(seen.texts(".graph .towards")) == 2
    assert seen.texts(".graph .name")[0].endswith("(the victim)")


def test_a_queue_behind_an_alter_is_one_chain(lab, visit):
    seen = visit(report(lab, "queue-behind-alter"))
    assert seen.texts(".graph .name") == ["app", "migration", "report"]
    assert seen.texts(".graph .verb") == ["queues behind migration", "waits for report"]


@innodb
@pytest.mark.parametrize("policy", [True, False], ids=["as written", "by escaping alone"])
def test_markup_in_titles_names_sql_and_keys_stays_text(lab, visit, policy):
    scenario = {
        "title": MARKUP,
        "params": {"size": {"<b>": 1, "<i>": 2}},
        "setup": [
            "CREATE TABLE `<u>t` (`<s>k` VARCHAR(150) PRIMARY KEY)",
            f"INSERT INTO `<u>t` VALUES ('{MARKUP}'), ('z')",
        ],
        "steps": [
            {"a": f"BEGIN; SELECT '{MARKUP}', ${{size}} FROM `<u>t` FOR UPDATE"},
            {"b": "INSERT INTO `<u>t` /*</svg><script>*/ VALUES ('m\u202e')", "name": MARKUP},
        ],
    }
    html = report(lab, loads(json.dumps(scenario)), verbose=True)
    seen = visit(html if policy else re.sub("<meta http-equiv.*", "", html))
    assert seen.page.evaluate("window.ran") is None
    assert (seen.requests, seen.complaints) == ([], [])
    assert seen.page.locator("script, img, i, u, s").count() == 0
    assert MARKUP in seen.page.title()
    assert f"'{MARKUP}'" in seen.texts(".index .key")
    assert "</svg><script>" in "".join(seen.texts(".graph text"))
    assert "\u202e" not in html
    assert seen.layout_faults(360) == []


@pytest.mark.on("postgres")
def test_the_policy_would_stop_markup_that_got_through(lab, visit):
    seen = visit(report(lab, "opposite-order").replace("<main>", f"<main>{MARKUP}"))
    assert seen.page.evaluate("window.ran") is None
    assert any("Content Security Policy" in text for text in seen.complaints)


@pytest.mark.parametrize("name", ["outbox", "gap-then-insert", "queue-behind-alter", "crowd"])
def test_no_text_overflows_or_overlaps(lab, visit, name):
    seen = visit(report(lab, crowd() if name == "crowd" else name, verbose=name == "outbox"))
    for width in (1100, 700, 360):
        assert seen.layout_faults(width) == [], width


@pytest.mark.on("postgres")
def test_a_long_timeline_prints_whole_with_its_lanes_named_on_each_page(lab, visit):
    pdf = visit(report(lab, crowd())).page.pdf(format="A4")
    pages = [page.extract_text() for page in PdfReader(io.BytesIO(pdf)).pages]
    with_steps = [text for text in pages if "SELECT 1" in text]
    assert len(with_steps) > 1
    assert sum(text.count("SELECT 1") for text in pages) == 60
    assert all("a_rather_long" in text for text in with_steps)
    assert "Raw evidence" not in "".join(pages)
