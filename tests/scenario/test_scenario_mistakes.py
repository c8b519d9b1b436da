import pytest

from lockprobe.model.errors import InputError
from lockprobe.scenario.load import loads

STEPS = "steps:\n  - b: BEGIN\n  - a: SELECT 1\n"


def complaint(text):
    with pytest.raises(InputError) as caught:
        loads(text, "s.yaml")
    return str(caught.value)


def test_a_mistake_shows_its_line_a_caret_and_the_nearest_word():
    assert complaint(STEPS + "    expect: blocked by b on gpa\n") == (
        "s.yaml:4: 'gpa' is not a kind of lock. Did you mean 'gap'?\n"
        "  4 |     expect: blocked by b on gpa\n"
        "    |                             ^"
    )


# Each is added to STEPS. The caret is expected at the ‸.
@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("‸titel: x", "Did you mean 'title'?"),
        ("‸steps: []", "given twice: it is on line 1 too"),
        ("‸---\nsteps: []", "second document"),
        ("engines: [‸postgresql]", "Did you mean 'postgres'?"),
        ("engines: ‸[]", "at least one"),
        ("title: ‸[x]", "Expected text, but found a list"),
        ("title: ‸*x", "no anchor 'x'"),
        ("title: &x [‸*x]", "no anchor 'x'"),
        ("title: ‸!!python/name:os.getcwd x", "tag"),
        ('title: ‸"\\0"', "U+0000"),
        ("title: ‸\x1b", "U+001B"),
        ("<<: ‸x", "Only a mapping can be merged"),
        ("‸\t- a: x", "tab"),
        ("    ‸expcet: ok", "Did you mean 'expect'?"),
        ("    ‸b: COMMIT", "has 'a' and 'b'"),
        ("    ‸mysql: SELECT 2", "belongs under 'a'"),
        ("  - ‸expect: ok", "no 'SESSION: SQL'"),
        ("  - ‸COMMIT", "Expected 'SESSION: SQL'"),
        ("  - a:‸ # later\n\n  # much later\n  - b: x", "nothing here"),
        ("  - ‸a.b: x", "cannot name a session"),
        ("  - a: {‸myslq: x}", "Did you mean 'mysql'?"),
        ("  - a: {mysql: x, ‸MySQL: y}", "given twice"),
        ("  - wait: ‸B", "Did you mean 'b'?"),
        ("  - wait: ‸c\n  - c: x", "no step above"),
        ("  - a: SELECT ‸${bacth}\nparams: {batch: 1}", "Did you mean 'batch'?"),
        ("  - a: |\n      SELECT 1,\n\n        ‸${x}", "not a param or a saved name"),
        ("  - a: >\n      SELECT 1,\n      ‸${x}", "not a param or a saved name"),
        ("  - a: SELECT $‸${1,2}$$", "write '\\${'"),
        ("  - a: SELECT ‸${x}\n    save: x", "before step 3 (line 4) has saved it"),
        ("    save: x\nsetup:\n  - SELECT ‸${x}", "only later steps"),
        ("    save: ‸x\nparams: {x: 1}", "is a param"),
        ("params:\n  p: ‸${q}\n  q: 1", "declared above"),
        ("params:\n  p: ‸${p}", "declared above"),
        ("params:\n  ‸p: [1, 1]", "value '1' twice"),
        ("params:\n  p: {‸postgresql: 1, innodb: 2}", "Did you mean 'postgres'?"),
        ("params:\n  p: {‸mysql: {default: 1}}", "must be text"),
        ("    expect: ‸blokced", "Did you mean 'blocked'?"),
        ("    expect: ‸lock timeout", "Did you mean 'lock_timeout'?"),
        ("    expect: [ok, ‸unknown]", "never be expected"),
        ("    expect: ok ‸by b", "had none"),
        ("    expect: aborted ‸on row", "had none"),
        ("    expect: blocked ‸by a", "never waits for itself"),
        ("    expect: blocked by ‸z", "not a session"),
        ("    expect: blocked ‸by", "does not fit"),
        ("    expect: blocked by b ‸and", "does not fit"),
        ("    expect: blocked by b ‸or c", "go in a list"),
        ("    expect: blocked by b and ‸z", "not a session"),
        ("    expect: blocked on row and ‸gpa", "not a kind of lock"),
        ("    expect: deadlock ‸forever", "goes only with 'blocked'"),
        ("    expect: [ok, blocked on row, ‸gap]", "Write 'and' in its place"),
        ("    expect: [lock_timeout by b, ‸a on row]", "Write 'and' in its place"),
        ("    expect: {mysql: blocked forever by c, ‸b}", "Write 'and' in its place"),
        ("    expect: [blocked by b, ‸dedlock]", "not an outcome"),
        ("    expect: {mysql/‸serialisable: ok}", "Did you mean 'serializable'?"),
        ("    expect: {mysql/‸postgres: ok}", "second engine"),
        ("    expect: {serializable/‸read-committed: ok}", "second level"),
        ("    expect: {mysql/‸default: ok}", "stands alone"),
        ("    expect: {‸innodb:8: ok}", "cannot have a version"),
        ("    expect: {‸mysql:latest: ok}", "does not end in a version"),
        ("    expect: {‸m=1: ok}\nparams: {n: 1}", "not a param"),
        ("    expect: {n=‸15: ok}\nparams: {n: 150}", "Did you mean '150'?"),
        ("    expect: {n=1/‸n=2: ok}\nparams: {n: [1, 2]}", "second value"),
        ("    rows: ‸1", "Expected a list of rows"),
        ("    rows: [[1, 2], [‸3]]", "first row has 2 values"),
        ("sessions: {‸c: {}}", "not a session that has a step"),
        ("sessions: {a: {‸locktimeout: 1s}}", "Did you mean 'lock_timeout'?"),
        ("sessions: {a: {isolation: ‸read comitted}}", "Did you mean 'read-committed'?"),
        ("sessions: {a: {lock_timeout: ‸2}}", "a number and a unit"),
        ("sessions: {a: {lock_timeout: ‸0s}}", "between 1ms and a day"),
        ("params: {t: [1s, -1s]}\nsessions:\n  a:\n    statement_timeout: ‸${t}", "'-1s' is not"),
        ("setup:\n  - ‸fil: {}", "Did you mean 'fill'?"),
        ("setup:\n  - fill:\n    ‸table: t", "belongs under 'fill'"),
        ("setup:\n  - fill: ‸{table: t, rows: 1}", "'columns' is missing"),
        ("setup:\n  - fill: {table: t, rows: ‸1e6, columns: {a: n}}", "not a number of rows"),
        (
            "params: {n: {postgres: 1, innodb: x}}\n"
            "setup:\n  - fill: {table: t, rows: '‸${n}', columns: {a: n}}",
            "'x' is not a number of rows",
        ),
    ],
)
def test_mistakes(added, message):
    text = STEPS + added
    above = text.partition("‸")[0].split("\n")
    headline, _, caret, *_ = complaint(text.replace("‸", "")).split("\n")

    assert headline.startswith(f"s.yaml:{len(above)}: ")
    assert message in headline
    assert caret.partition("| ")[2].index("^") == len(above[-1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("# later\n", "empty"),
        ("SELECT 1", "Expected a scenario"),
        ("title: x", "'steps' is missing"),
        ("steps: []", "at least one"),
        ("steps: [a: x", "not valid YAML"),
        ("about: |\n  \n    x", "not valid YAML: more indented"),
        ("```yaml\nsteps: [a: x]\n```", "Markdown fence"),
        ("steps:\n  - a:\xa0SELECT 1", "no-break space"),
        ("%YAML 1.5\n---\nsteps: [a: x]", "not valid YAML"),
        ('steps: [a: "\\UFFFFFFFF"]', "not valid YAML"),
    ],
)
def test_files_that_are_no_scenario(text, message):
    assert message in complaint(text)


def test_a_long_line_is_shown_around_its_caret():
    _, line, caret = complaint(f"steps:\n  - a: SELECT {'1, ' * 500}${{x}}").split("\n")
    assert len(line) < 140
    assert line[caret.index("^") :] == "${x}"
