import pytest

from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName, Isolation
from lockprobe.model.scenario import Point
from lockprobe.scenario.load import from_data
from lockprobe.scenario.selectors import canonical, choose, parse

PARAMS = {"n": ["1", "2"], "m": ["x", "y"]}


def rules(expect, **top):
    steps = [{"a": "SELECT 1", "expect": expect}]
    return from_data({"params": PARAMS, "steps": steps, **top}).steps[0].expect


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("Default", "default"),
        ("m=x / READ COMMITTED / n = 1 / MySQL:8.4", "mysql:8.4/read-committed/n=1/m=x"),
        ("repeatable_read/innodb", "innodb/repeatable-read"),
    ],
)
def test_canonical_text(written, text):
    assert canonical(parse(written, PARAMS)) == text
    assert parse(text, PARAMS) == parse(written, PARAMS)


@pytest.mark.parametrize(
    ("engine", "version", "level", "n", "winner"),
    [
        ("postgres", "17.2", "read-committed", "1", "default"),
        ("mariadb", "8.4.2", "read-committed", "1", "innodb"),
        ("mysql", "9.1.0", "read-committed", "1", "mysql"),
        ("mysql", "8.40.1", "read-committed", "1", "mysql:8"),
        ("mysql", "8.4.2", "read-committed", "1", "mysql:8.4"),
        ("mysql", "8.4.2", "serializable", "1", "innodb/serializable"),
        ("mysql", "8.4.2", "serializable", "2", "innodb/serializable/n=2"),
    ],
)
def test_the_strongest_selector_wins_in_any_order(engine, version, level, n, winner):
    selectors = ["default", "innodb", "mysql", "mysql:8", "mysql:8.4"]
    given = rules(
        dict.fromkeys([*selectors, "innodb/serializable", "innodb/serializable/n=2"], "ok")
    )
    for order in (given, given[::-1]):
        labels = ("n", n), ("m", "x")
        rule = choose(order, Point(EngineName(engine), version, Isolation(level), labels))
        assert canonical(rule.selector) == winner


@pytest.mark.parametrize(
    ("version", "winner"),
    [
        ("10.11.19", "mariadb"),
        ("11.6.1", "mariadb:11"),
        ("11.6.2", "mariadb:11.6.2+"),
        ("11.10.0", "mariadb:11.6.2+"),
        ("12.0.2", "mariadb:11.6.2+"),
        ("12.1.2", "mariadb:12.1"),
        ("12.2.0", "mariadb:12.1+"),
    ],
)
def test_a_plus_takes_in_later_versions(version, winner):
    versions = "", ":11", ":11.6.2+", ":12.1", ":12.1+"
    given = rules({f"mariadb{each}": "ok" for each in versions})
    for order in (given, given[::-1]):
        rule = choose(order, Point(EngineName.MARIADB, version, Isolation.SERIALIZABLE))
        assert canonical(rule.selector) == winner


def test_no_rule_matches():
    given = rules({"mysql": "blocked"})
    assert choose(given, Point(EngineName.MARIADB, "11.4", Isolation.SERIALIZABLE)) is None


@pytest.mark.parametrize(
    ("expect", "mend"),
    [
        ({"mysql": "ok", "serializable": "blocked"}, "Add 'mysql/serializable'"),
        ({"n=1": "ok", "m=x": "blocked"}, "Add 'n=1/m=x'"),
        ({"mysql:8.4/n=1": "ok", "mysql:8.4/m=x": "blocked"}, "Add 'mysql:8.4/n=1/m=x'"),
        ({"mysql:8+": "ok", "n=1": "blocked", "mysql:8/n=1": "ok"}, "Add 'mysql:8\\+/n=1'"),
        ({"mysql": "ok", "MySQL": "blocked"}, "Drop one"),
        ({"innodb": "ok", "n=1": "blocked", "mysql/n=1": "ok"}, "Add 'innodb/n=1'"),
        ({"mysql": "ok", "n=1": "blocked", "mysql:8/n=1": "ok"}, "Add 'mysql/n=1'"),
        ({"mysql": "ok", "n=1": "blocked", "n=1/m=x": "ok"}, "Add 'mysql/n=1'"),
    ],
)
def test_ties_that_disagree_are_refused(expect, mend):
    with pytest.raises(InputError, match=mend):
        rules(expect)


@pytest.mark.parametrize(
    "expect",
    [
        {"mysql": "ok", "postgres": "blocked"},
        {"mysql:8.0": "ok", "mysql:8.4": "blocked"},
        {"mysql/n=1": "ok", "innodb/serializable": "blocked"},
        {"mysql": ["ok", "blocked"], "serializable": ["blocked", "ok"]},
        {"innodb": "ok", "n=1": "blocked", "mysql/n=1": "ok", "mariadb/n=1": "ok"},
        {"mysql": "ok", "n=1": "blocked", "n=1/m=x": "ok", "n=1/m=y": "ok"},
    ],
)
def test_ties_that_decide_no_cell_are_allowed(expect):
    assert len(rules(expect)) == len(expect)


def test_a_tie_on_an_engine_that_is_left_out_is_allowed():
    assert len(rules({"mysql": "ok", "n=1": "blocked"}, engines=["postgres"])) == 2


def test_rows_can_tie_too():
    with pytest.raises(InputError, match="disagree"):
        from_data({"steps": [{"a": "x", "rows": {"mysql": [1, 2], "serializable": [2, 1]}}]})
