"""Looks at a server again and again, through slow spells and restarts."""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from time import monotonic, sleep
from typing import Self

from lockprobe.engines import open_monitor
from lockprobe.engines.monitor import Monitor
from lockprobe.engines.protocol import Refused
from lockprobe.jobs.watch.deadlocks import Deadlocks
from lockprobe.jobs.watch.pace import SHORTEST_PAUSE, Pace
from lockprobe.jobs.watch.privacy import shown
from lockprobe.jobs.watch.recorder import RecordingWriter
from lockprobe.jobs.watch.tracker import Tracker
from lockprobe.model.endpoint import Endpoint
from lockprobe.model.errors import InputError, ServerError
from lockprobe.model.incidents import Incident
from lockprobe.model.watching import Update

# MySQL may block a host that fails to connect too often, so the attempts thin out.
_LONGEST_RETRY = 10.0


class Watch:
    """A connection to a live server. Iterating yields an `Update` for each look, news or not.

    When the duration is over or `stop` is called, a last one closes the waits that have not ended.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        interval: float,
        duration: float | None,
        output: Path | None,
        unmasked: bool,
    ) -> None:
        monitor = open_monitor(endpoint)
        try:
            self._recorder = RecordingWriter(output) if output else None
        except BaseException:
            monitor.close()
            raise
        self.server = monitor.server
        """Its notes say what cannot be seen there, and the grant or setting that would show it."""
        self.problem: str | None = None
        """Why the latest look failed, if it did."""
        self._monitor: Monitor | None = monitor
        self._endpoint = endpoint
        self._unmasked = unmasked
        self._deadline = monotonic() + (duration or math.inf)
        self._stopped = Event()
        self._pace = Pace(interval)
        self._tracker = Tracker()
        self._deadlocks = Deadlocks()
        self._retry_after = self._first_retry = min(interval, _LONGEST_RETRY)
        self._incomplete: str | None = None
        self._unrecorded: InputError | None = None

    def __iter__(self) -> Iterator[Update]:
        while not self._stopped.is_set():
            yield self._look() if self._monitor else self._reconnect()
            hurry = self._tracker.is_in_doubt
            pause = self._pace.next_pause(hurry=hurry) if self._monitor else self._retry_after
            left = self._deadline - monotonic()
            self._stopped.wait(max(min(pause, left), 0))
            if left <= pause:
                break
        if self._monitor and not self.problem and self._tracker.is_in_doubt:
            # Worth running over for: in a pile-up, the first look alone may outlast the duration.
            sleep(SHORTEST_PAUSE)
            yield self._look()
        if (last := self._finish()).incidents:
            yield last
        self._require_recording()

    def stop(self) -> None:
        """Ends the iteration. Any thread may call this."""
        self._stopped.set()

    def close(self) -> Update:
        """Disconnects, and records and returns the waits that the iteration has not closed."""
        self.stop()
        self._disconnect()
        last = self._finish()
        self._stop_recording()
        self._require_recording()
        return last

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _look(self) -> Update:
        assert self._monitor
        started = monotonic()
        try:
            look = self._monitor.look()
        except Refused as error:
            self.problem = str(error)
            return self._publish(self._tracker.unreported(), [self._pace.failed(self.problem)])
        except ServerError as error:
            self.problem = str(error)
            self._disconnect()
            note = f"Reconnecting, as {str(error).rstrip('.')}."
            return self._publish(self._tracker.unreported(), [note])
        ended, engine = monotonic(), self.server.engine
        self.problem, self._retry_after = None, self._first_retry
        incidents = self._tracker.advance(look, engine, started=started, ended=ended, time=_now())
        if deadlock := self._deadlocks.new_in(look):
            incidents.append(deadlock)
        notes = [self._deadlocks.missed_in(look, engine), self._pace.looked(ended - started)]
        if look.incomplete != self._incomplete:
            self._incomplete = look.incomplete
            notes.append(look.incomplete)
        return self._publish(incidents, notes)

    def _reconnect(self) -> Update:
        self._retry_after = min(2 * self._retry_after, _LONGEST_RETRY)
        try:
            self._monitor = open_monitor(self._endpoint)
        except ServerError as error:
            is_news, self.problem = str(error) != self.problem, str(error)
            return self._publish(notes=[f"Still trying: {error}"] if is_news else [])
        known, self.server = self.server.notes, self._monitor.server
        self._deadlocks.reconnected()
        notes = [f"Reconnected to {self.server}. Whatever came and went meanwhile was missed."]
        notes += (note for note in self.server.notes if note not in known)
        update = self._look()
        return Update(update.time, update.incidents, (*notes, *update.notes))

    def _finish(self) -> Update:
        when = "the server was last seen" if self.problem else "the watch stopped"
        return self._publish(self._tracker.finish(f"was still going on when {when}"))

    def _stop_recording(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            recorder.close()

    def _require_recording(self) -> None:
        error, self._unrecorded = self._unrecorded, None
        if error:
            raise error

    def _disconnect(self) -> None:
        monitor, self._monitor = self._monitor, None
        if monitor:
            monitor.close()

    def _publish(
        self, incidents: Iterable[Incident] = (), notes: Iterable[str | None] = ()
    ) -> Update:
        safe = tuple(shown(incident, unmasked=self._unmasked) for incident in incidents)
        try:
            if self._recorder:
                self._recorder.append(safe)
        except InputError as error:
            # It is raised once the caller has had all that was seen.
            self._unrecorded = error
            self._stop_recording()
            self.stop()
        return Update(_now(), safe, tuple(filter(None, notes)))


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
