"""A Python function that runs as a program does, on a thread."""

import traceback
from collections.abc import Callable
from threading import Thread

from lockprobe.model.programs import Address, Function


class FunctionRun:
    def __init__(self, function: Function, address: Address, on_exit: Callable[[], None]) -> None:
        self.exit_code: int | None = None
        self.output = ""
        self._thread = Thread(target=self._run, args=(function, address, on_exit), daemon=True)
        self._thread.start()

    @property
    def thread(self) -> int | None:
        return self._thread.ident

    def stop(self) -> None:
        """No thread can be killed. It fails at its next statement, as its connections have gone."""

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self, function: Function, address: Address, on_exit: Callable[[], None]) -> None:
        code = 0
        try:
            function(address)
        except BaseException as error:
            if not (isinstance(error, SystemExit) and not error.code):
                code, self.output = 1, traceback.format_exc()
        self.exit_code = code
        on_exit()
