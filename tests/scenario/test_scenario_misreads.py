from textwrap import dedent

import pytest

from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName
from lockprobe.scenario.load import load, loads


def mend_for(text):
    with pytest.raises(InputError, match="Write it as:") as caught:
        loads(text)
    lines = str(caught.value).partition("Write it as:\n")[2].split("\n")
    return "\n".join(line[2:] for line in lines if line.startswith("  "))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 'a: b'",
        """UPDATE t SET doc = '{"a": 1}'""",
        "SELECT 'order #12'",
        "SELECT 'a  # b' FROM t",
        "SELECT 'it''s # mine'",
        r"SELECT 'it\'s # mine'",
        'SELECT "a # b" FROM t',
        "SELECT $$a # b$$",
        "SELECT /* a # b */ 1",
        "SELECT (a # b) FROM t",
        "SELECT doc #> '{a}' FROM t",
        "SELECT doc  #>> '{a}' FROM t",
        "UPDATE t SET doc = doc #- '{a}'",
        "SELECT 5 # 3",
        "SELECT a # b FROM t",
        "SELECT a # b, c FROM t",
        "select a # b from t",
        "UPDATE t SET mode = mode # 4 WHERE id = 1",
        "UPDATE t SET a = b # c, d = 1",
        "UPDATE t SET flags = flags # mask",
        "DELETE FROM t WHERE flags # 4 = 0",
        "`t`.a",
        '"t".a',
        "'a' = b",
        "@n := 1",
        "*",
    ],
)
def test_misread_sql_is_refused_with_a_mend_that_works(sql):
    as_step = "steps:\n" + mend_for(f"steps:\n  - a: {sql}\n")
    as_setup = "steps: [a: x]\nsetup:\n" + mend_for(f"steps: [a: x]\nsetup:\n  - {sql}\n")

    assert loads(as_step).steps[0].sql[EngineName.MYSQL].value == sql
    assert loads(as_setup).setup[0].sql[EngineName.MYSQL].value == sql


@pytest.mark.parametrize(
    ("sql", "comment"),
    [
        ("COMMIT", " # 2"),
        ("COMMIT", " #done"),
        ("SELECT 1;", " # 1"),
        ("SELECT 5", "  # 3"),
        ("SELECT 'a'", " # it's a string (of one)"),
        ("SELECT 'a#b', c#d", "      # no space before those"),
        ("SELECT count(*) FROM t", " # 2"),
        ("SELECT v FROM t WHERE id = 1", " # v = 10"),
        ("SELECT v FROM t LIMIT 5", " # 5 rows"),
        ("INSERT INTO t VALUES (1)", " # 1"),
        ("UPDATE t SET v = 1", " # blocks"),
        ("UPDATE t SET v = 1", " # blocks, since id = 1 is locked"),
        ("UPDATE t SET v = v + 1", " # reads from the snapshot"),
        ("UPDATE t SET v = 1", " # (waits for b)"),
        ("SELECT 1", " #--- the end"),
        ("SELECT 1", " #=> 1"),
        ("SELECT 1", "\n  # > a quotation"),
    ],
)
def test_ordinary_comments_are_comments(sql, comment):
    (step,) = loads(f"steps:\n  - a: {sql}{comment}\n").steps
    assert step.sql[EngineName.MYSQL].value == sql


FLAGS = """setup:
  - CREATE TABLE t (id INT PRIMARY KEY, bits INT, Mask INT, note TEXT DEFAULT 'waits')
  - SELECT id FROM t FOR UPDATE SKIP LOCKED
steps:
"""


@pytest.mark.parametrize("start", ["DELETE FROM t WHERE id = bits", "DELETE FROM t WHERE id = 1"])
@pytest.mark.parametrize(
    "rest",
    [
        "mask", "MASK", "t.mask", '"mask"', "~mask", "-mask", "(mask)", "2", "mask + bits",
        "mask # bits", "mask AND id > 0", "mask or bits is null", "mask; COMMIT", "mask::int",
        "mask -- why",
    ],
)  # fmt: skip
def test_a_remark_made_of_the_scenarios_names_is_an_xor(start, rest):
    sql = f"{start} # {rest}"
    step = loads(FLAGS + mend_for(f"{FLAGS}  - a: {sql}\n")).steps[0]
    assert step.sql[EngineName.POSTGRES].value == sql


@pytest.mark.parametrize(
    "step",
    [
        "a: SELECT bits # waits",
        "a: SELECT bits # locked",
        "a: SELECT bits # mask is unchanged",
        "a: SELECT bits # id 1",
        "a: SELECT bits  # mask",
        "a: SELECT bits FROM t # mask",
        "a: SELECT bits FROM t FOR UPDATE # mask",
        "a:\n      innodb: SELECT bits # mask",
        "a: SELECT bits # mask\nengines: innodb",
    ],
)
def test_other_remarks_beside_those_names_are_remarks(step):
    assert "#" not in loads(f"{FLAGS}  - {step}\n").steps[0].sql[EngineName.MYSQL].value


@pytest.mark.parametrize(
    "added",
    [
        "steps:\n  - a: SELECT bits # mask  # why",
        "steps: [a: x]\nparams:\n  p: bits # mask",
        "  - fill:\n      table: t\n      rows: 1\n      columns:\n        id: 5 # n\nsteps: [a: x]",
    ],
)
def test_a_name_from_a_file_or_a_fill_counts_wherever_sql_stands(added, tmp_path):
    (tmp_path / "t.sql").write_text("CREATE TABLE t (id INT, bits INT, mask INT);")
    (tmp_path / "s.yaml").write_text(f"setup:\n  - file: t.sql\n{added}\n")
    with pytest.raises(InputError, match="start of a comment"):
        load(tmp_path / "s.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("setup:\n  - SELECT doc\n    #> '{a}'", "the line below"),
        ("setup:\n  - SELECT 1 -- one\n    FROM t", "would swallow"),
        ("setup:\n  - >\n    DELETE FROM t -- some\n    WHERE id = 1", "would swallow"),
        ("setup: [CREATE TABLE t (a INT, b INT)]", "a comma ends the text"),
        ("params: {p: MOD(n, 2)}", "a comma ends the text"),
        ("params:\n  p: SELECT a #> b", "start of a comment"),
        ("params:\n  p: >", "nothing here"),
        ("title: Bug #12", "start of a comment"),
        ("""setup: ["SELECT 'a\\_b'"]""", r"Write '\\\\_'"),
    ],
)
def test_text_is_never_changed_in_silence(text, message):
    with pytest.raises(InputError, match=message):
        loads(f"steps: [a: x]\n{text}\n")


def test_line_comments_that_swallow_nothing():
    scenario = loads("steps:\n  - a: SELECT '--',\n      2 -- two\n")
    assert scenario.steps[0].sql[EngineName.MYSQL].value == "SELECT '--', 2 -- two"


@pytest.mark.parametrize(
    ("written", "mended"),
    [
        ("p: [${a}, 1 + ${b}]", 'p: ["${a}", "1 + ${b}"]'),
        ("p: {x: ${a}, y: 2}", 'p: {x: "${a}", y: 2}'),
        ("p: 'a: b' = c  # why", "p: |\n  'a: b' = c"),
        ('p: "a \\d"', "p: |\n  a \\d"),
    ],
)
def test_mends(written, mended):
    assert dedent(mend_for(f"params:\n  {written}\n")) == mended


@pytest.mark.parametrize("value", ["'new'", "'2024-01-31'", "''"])
def test_a_fill_string_needs_two_pairs_of_quotes(value):
    fill = "steps: [a: x]\nsetup:\n- fill:\n   table: t\n   rows: 1\n   columns:\n"
    (entry,) = loads(fill + mend_for(f"{fill}    c: {value}")).setup
    assert entry.columns["c"][EngineName.MYSQL].value == value
