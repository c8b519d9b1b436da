"""The command line: the only layer that prints or exits."""

import atexit
import gc
import re
import sys
from pathlib import Path

from lockprobe.cli import github, streams
from lockprobe.cli.interrupts import Interrupted, catch_signals
from lockprobe.model.errors import ExitCode, LockprobeError
from lockprobe.report.text import printable

# A URL that was typed in the wrong place comes back in the complaint about it.
_PASSWORD = re.compile(
    r"(:/{1,2}[^:/@\s]*:)(?!password@)\S+(?=@)|(password=)[^&\s]+", re.IGNORECASE
)


def main() -> None:
    catch_signals()
    # Imports make many objects and little garbage. This saves a fifth of the start-up time.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    streams.guard()
    code: int
    try:
        code = _run_command()
        streams.require_delivery()
    except LockprobeError as error:
        code, problem = error.exit_code, str(error)
    except Interrupted as interrupt:
        code, problem = interrupt.exit_code, "interrupted"
    except MemoryError:
        code, problem = ExitCode.NO_ANSWER, "out of memory."
    # Python would exit with 1, as Typer does on a socket's broken pipe. That means a failed gate.
    except BaseException as error:
        # A signal that lands inside `threading` comes out of it as a RuntimeError.
        if isinstance(error.__context__, Interrupted) and isinstance(error, RuntimeError):
            code, problem = error.__context__.exit_code, "interrupted"
        else:
            code, problem = ExitCode.NO_ANSWER, _unforeseen(error)
    else:
        sys.exit(code)
    # Only here is the exception let go, and with it the memory that its frames held.
    _complain(problem)
    sys.exit(code)


def _run_command() -> int:
    import typer

    from lockprobe.cli.app import app

    try:
        return int(app(sys.argv[1:] or ["--help"], "lockprobe", standalone_mode=False) or 0)
    except typer.TyperException as error:
        _complain(
            f"{error.format_message()}\nSee `lockprobe --help`, or `lockprobe COMMAND --help`."
        )
        return ExitCode.BAD_INPUT
    except SystemExit as ending:
        if ending.code:
            raise
        return ExitCode.OK  # That is how shell completion ends.


def _unforeseen(error: BaseException) -> str:
    """Without the exception's own text, which may hold a password in any form."""
    import traceback

    if sys.flags.dev_mode:
        traceback.print_exception(error)
    if isinstance(error, SystemExit) and error.__context__:
        error = error.__context__
    if isinstance(error, OSError) and error.errno and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    package = Path(__file__).parents[1]
    places = (
        f"{file.relative_to(package.parent).as_posix()}:{line}"
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__)))
        if (file := Path(frame.f_code.co_filename)).is_relative_to(package)
    )
    return (
        f"an unexpected {type(error).__name__} at {next(places, 'start-up')}. This is a bug in"
        " lockprobe. PYTHONDEVMODE=1 shows the traceback, which may hold a password."
    )


def _complain(message: str) -> None:
    masked = _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", message)
    sys.stderr.write(github.defused(f"lockprobe: {printable(masked)}\n"))
