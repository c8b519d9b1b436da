"""The one error family, and the exit code that goes with each member."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from enum import IntEnum


class ExitCode(IntEnum):
    """Where several apply, the highest wins."""

    OK = 0
    GATE_FAILED = 1
    BAD_INPUT = 2
    NO_ANSWER = 3


class LockprobeError(Exception):
    """Something that the user can mend. The message is complete and holds no password."""

    exit_code: ExitCode


class InputError(LockprobeError):
    """An option, a scenario or its setup SQL is wrong."""

    exit_code = ExitCode.BAD_INPUT


class ServerError(LockprobeError):
    """A server could not be had, cannot be trusted, or was lost."""

    exit_code = ExitCode.NO_ANSWER


class Stopped(BaseException):
    """Unwinds a worker thread, through its clean-up, once the run has been interrupted."""


@contextmanager
def file_errors(problem: str) -> Iterator[None]:
    """Makes the system's refusal the user's to mend, with its reason after the `problem`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{problem}: {error.strerror}.") from None


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid word, or all of them if none is near."""
    choices = list(valid)
    same = [each for each in choices if each.lower() == word.lower()]
    if nearest := same or get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}." if choices else "There is none to choose from."
