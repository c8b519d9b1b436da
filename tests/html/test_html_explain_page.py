"""The page of an explained log, and the Markdown of both commands."""

import io

import pytest
from markdown_it import MarkdownIt

from lockprobe import api
from lockprobe.model.incidents import ExplainResult, Group, Incident, IncidentKind, Participant
from lockprobe.model.locks import Keys, Lock
from lockprobe.model.names import EngineName, LockKind
from lockprobe.report.blocks import Callout, TableBlock
from lockprobe.report.explain import explain_report
from lockprobe.report.html.explain import explain_html
from lockprobe.report.markdown import render_markdown
from lockprobe.report.run import run_report
from tests.explain.witness import Witness
from tests.support import cli, is_innodb

browser = pytest.mark.browser
MARKUP = '</text></svg><script>window.ran=1</script><img src="x.png">'
ROW = Lock(LockKind.ROW, "t", "PRIMARY", held_mode="X", keys=Keys((), ("1",)))


@pytest.fixture(scope="session")
def deadlock_log(target):
    with Witness.start(target) as witness:
        if is_innodb(witness.engine):
            return witness.run("gap-then-insert", check="locking").logs["stderr"]
        return witness.run("opposite-order", locking="as-needed").logs["stderr"]


def waits(*incidents, raw=""):
    groups = (
        Group(Incident(IncidentKind.WAIT, EngineName.MYSQL, tuple(members), raw=raw))
        for members in incidents
    )
    return ExplainResult(tuple(groups), ("status.txt",))


@browser
def test_a_servers_own_log_of_a_deadlock_is_drawn(target, deadlock_log, visit):
    done = cli("explain", "-", "--format", "html", stdin=deadlock_log)
    assert done.returncode == 0, done.stderr
    seen = visit(done.stdout)
    assert (seen.requests, seen.complaints) == ([], [])
    assert seen.page.locator(".graph:has(.victim) .towards").count() == 2
    assert len(seen.texts(".index .gap.contended")) == (0 if target.startswith("postgres") else 2)
    assert not seen.page.locator("pre").first.is_visible()
    assert seen.layout_faults(1100) == seen.layout_faults(360) == []


@pytest.mark.on("mysql", "mariadb")
def test_masked_values_are_nowhere_on_the_page(deadlock_log):
    shown, masked = (
        explain_html(api.explain(io.StringIO(deadlock_log), mask=mask)) for mask in (False, True)
    )
    assert "alice" in shown
    assert "alice" not in masked


@browser
def test_each_incident_is_followed_by_its_own_pictures(visit):
    pairs = [
        [Participant(a, waits_for=ROW, blocked_by=(b,)), Participant(b)]
        for a, b in ("12", "34", "56")
    ]
    seen = visit(explain_html(waits(*pairs), top=2))
    assert [text.split()[1] for text in seen.texts("h1, .graph .name")] == [
        "on",
        "1",
        "2",
        "on",
        "3",
        "4",
    ]


@browser
def test_a_blocker_that_the_log_does_not_name_is_not_guessed(visit):
    members = [
        Participant("1", waits_for=ROW, suspects=("2", "3")),
        Participant("2"),
        Participant("3"),
    ]
    seen = visit(explain_html(waits(members)))
    assert seen.texts(".graph .name") == ["transaction 1", "someone not named"]
    assert "someone not named" in seen.texts(".index .contended")[0]
    assert seen.texts(".durations") == []


@browser
def test_times_are_drawn_to_scale(visit):
    waiter = Participant("1", waits_for=ROW, blocked_by=("2",), waited=10)
    seen = visit(explain_html(waits([waiter, Participant("2", age=40)])))
    wait, transaction = seen.box(".durations .wait"), seen.box(".durations .open")
    assert wait["width"] == pytest.approx(transaction["width"] / 4, abs=1)
    assert wait["x"] + wait["width"] == pytest.approx(
        transaction["x"] + transaction["width"], abs=1
    )


@browser
def test_a_pile_up_with_markup_in_it_stays_short_and_inert(visit):
    lock = Lock(LockKind.GAP, MARKUP, MARKUP, keys=Keys((), (MARKUP,)))
    waiters = [
        Participant(str(n), sql=MARKUP, waits_for=lock, blocked_by=(MARKUP,), waited=n)
        for n in range(1, 21)
    ]
    seen = visit(explain_html(waits([*waiters, Participant(MARKUP)], raw=MARKUP), verbose=True))
    assert seen.page.locator("script, img").count() == 0
    assert (seen.requests, seen.complaints) == ([], [])
    assert seen.texts(".graph figcaption") == ["Who waits for whom (14 more not drawn)"]
    assert seen.texts("pre") == [MARKUP]
    assert seen.layout_faults(360) == []


@pytest.mark.parametrize("command", ["run", "explain"])
def test_markdown_reads_the_same_once_a_ticket_has_rendered_it(lab, deadlock_log, command):
    if command == "run":
        blocks = list(run_report(api.run("share-then-update", db=lab.databases), verbose=True))
    else:
        blocks = list(explain_report(api.explain(io.StringIO(deadlock_log)), verbose=True))
    tokens = MarkdownIt("gfm-like").parse(render_markdown(blocks))
    inline = [token.children for token in tokens if token.type == "inline"]
    lines = ["".join(each.content for each in line).replace("\u200b", "") for line in inline]
    facts = [fact for block in blocks if isinstance(block, Callout) for fact in block.facts]
    assert facts
    assert {" ".join(f"{label}: {text}".split()) for label, text in facts} <= set(lines)
    assert {each.type for line in inline for each in line} == {
        "text",
        "strong_open",
        "strong_close",
    }
    tables = sum(isinstance(block, TableBlock) for block in blocks)
    assert sum(token.type == "table_open" for token in tokens) == tables


def test_a_party_with_no_transaction_id_is_not_called_a_transaction():
    waiter = Participant("7", waits_for=ROW, blocked_by=("connection 5",), waited=1)
    page = explain_html(waits([waiter, Participant("connection 5")]))
    assert "transaction 7 waits for connection 5" in page
    assert "transaction connection" not in page
