from lockprobe.jobs.watch.pace import SHORTEST_PAUSE, Pace


def test_slow_looks_stretch_the_pause_and_are_told_once():
    pace = Pace(1)
    assert (pace.looked(0.01), pace.next_pause(hurry=False)) == (None, 1)
    assert "one every 9 s" in pace.looked(1)
    assert (pace.looked(1.5), pace.next_pause(hurry=False)) == (None, 13.5)
    assert "one every 60 s" in pace.looked(20)
    assert "Back to a look every 1 s" in pace.looked(0.01)


def test_failures_double_the_pause():
    pace = Pace(1)
    steps = [(bool(pace.failed("timeout")), pace.next_pause(hurry=True)) for _ in range(7)]
    assert steps == [(True, 2), *((False, pause) for pause in (4, 8, 16, 32, 60, 60))]


def test_a_busy_server_is_not_hurried_twice_in_a_row():
    pace = Pace(5)
    assert [pace.next_pause(hurry=True) for _ in range(4)] == [SHORTEST_PAUSE, 5] * 2
