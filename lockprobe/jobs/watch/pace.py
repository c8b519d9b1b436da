"""How long to leave the server alone between looks."""

# However fast the server is: INNODB_TRX stays stale unless nobody reads it for 100 ms.
SHORTEST_PAUSE = 0.2
_LONGEST_BACK_OFF = 60.0
_REST_PER_SECOND_OF_WORK = 9
_WORTH_SAYING = 2.0


class Pace:
    """Each method returns a sentence if the user should know of the change."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._announced: float | None = None
        self._problem: str | None = None
        self._hurried = False
        self._cost = 0.0
        self._pause = interval

    def next_pause(self, *, hurry: bool) -> float:
        """One early look may confirm a change, but not two in a row, nor one after a failure."""
        self._hurried = hurry and not self._hurried and not self._problem
        return max(SHORTEST_PAUSE, self._cost) if self._hurried else self._pause

    def looked(self, seconds: float) -> str | None:
        self._cost = seconds
        self._pause = max(
            self._interval, min(seconds * _REST_PER_SECOND_OF_WORK, _LONGEST_BACK_OFF)
        )
        had_problem, self._problem = self._problem, None
        is_slow = self._pause > max(2 * self._interval, _WORTH_SAYING)
        if is_slow and (had_problem or self._pause > 2 * (self._announced or 0)):
            self._announced = self._pause
            return (
                f"A look took {seconds:.1f} s. Backing off to one every {self._pause:.0f} s;"
                " shorter waits will be missed."
            )
        # The gap between the two limits keeps a server on the edge from filling the screen.
        is_quick = self._pause <= max(self._interval, _WORTH_SAYING / 2)
        if self._announced and (is_quick or (had_problem and not is_slow)):
            self._announced = None
            return f"The server answers promptly again. Back to a look every {self._interval:g} s."
        return None

    def failed(self, problem: str) -> str | None:
        self._pause = max(self._interval, min(max(2 * self._pause, 1), _LONGEST_BACK_OFF))
        self._announced = self._pause
        is_news, self._problem = problem != self._problem, problem
        return f"A look failed: {problem}. Backing off until one succeeds." if is_news else None
