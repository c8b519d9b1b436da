"""Runs inside a Python test suite under `scan`, and says what the wire cannot show.

Before each statement of Django's or SQLAlchemy's it adds a line to the file that notes.py reads. It
sends nothing to the server and changes no SQL. What agent.py says of versions holds here too.
"""

# ruff: noqa: N807, PTH109, PTH206
from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Caller = tuple[str | None, str | None, str | None, bool]
    """The test, the line, the test's call of the application, and whether test code sends it."""

VARIABLE = "LOCKPROBE_NOTES"
_START = os.getcwd() + os.sep
_TEST_FOLDERS = {"test", "tests"}
_TEST_FILES = ("conftest.py", "tests.py", "test.py", "factories.py")
_RUNNERS = ("_pytest.", "unittest.", "django.test.", "django.db.migrations.")
_FACTORIES = ("factory.", "model_bakery.", "mixer.", "polyfactory.")
_FIXTURES = {"setUp", "asyncSetUp", "tearDown", "asyncTearDown", "doCleanups", "call_fixture_func"}
_FIXTURES |= {"setUpClass", "setUpTestData", "tearDownClass", "_pre_setup", "_post_teardown"}


def is_test_file(file: str) -> bool:
    """The folders above the project do not count."""
    *folders, name = (file[len(_START) :] if file.startswith(_START) else file).split(os.sep)
    if "site-packages" in folders or file.startswith(os.sep) != file.startswith(_START):
        folders = []
    is_named = name in _TEST_FILES or name.startswith("test_") or name.endswith("_test.py")
    return is_named or not _TEST_FOLDERS.isdisjoint(folders)


class _Hooks:
    """As an import finder, it patches each module just after that has been run."""

    def __init__(self) -> None:
        self._place = __import__("_lockprobe_stacks")._place
        self._file = os.environ[VARIABLE]
        self._test: str | None = None
        self._latest = ""
        self._serial = 0
        self._commits: dict[int, int] = {}
        self._kinds: dict[int, tuple[str, Any]] = {}
        """By id, since code is slow to hash. Each is kept, or another might get its id."""
        self._patches: dict[str, Callable[[Any], None]] = {
            "unittest.case": self._patch_unittest,
            "django.db.transaction": self._patch_atomic,
            "django.db.backends.utils": self._patch_cursor,
            "sqlalchemy.engine": self._patch_engine,
            "sqlalchemy.orm": self._patch_session,
        }

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        patch = self._patches.pop(name, None)
        if patch is None:
            return None
        spec = __import__("importlib.util").util.find_spec(name)
        if spec and hasattr(spec.loader, "path"):  # Only then is the loader this module's own.
            run = spec.loader.exec_module

            def run_and_patch(module: Any) -> None:
                run(module)
                patch(module)

            spec.loader.exec_module = run_and_patch
        return spec

    # Who sends it

    def _caller(self) -> Caller:
        name, _, phase = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")
        test = name or self._test
        if phase not in ("", "(call)"):
            return test, None, None, True
        stack, known = _stack(), self._kinds.get
        kinds = [(known(id(frame.f_code)) or self._learn(frame))[0] for frame in stack]
        # What the runner sends around a test, such as its own transaction, has no test above it.
        if "fixture" in kinds or ("runner" in kinds and not (test and "test" in kinds)):
            return test, None, None, True
        tests = [at for at, kind in enumerate(kinds) if kind == "test"]
        if "request" in kinds:  # A view is the application's, wherever its file is.
            end = kinds.index("request")
            tests = [at for at in tests if at > end]
            place = self._place(stack[:end]) or self._place(stack)
        else:
            place = self._place(stack[: tests[0]] if tests else stack)
        is_tests = bool(tests and not place)
        entry = _entry(stack, kinds, tests)
        if is_tests and entry < 0:
            return test, None, None, True
        place = place or self._place(stack)
        # A spy or a callback that the application calls does not begin another call.
        call = " ".join([str(stack[at].f_lasti) for at in tests if at > entry])
        return test, place and f"{place[0]}:{place[1]}", f"{test} {call}", is_tests

    def _learn(self, frame: FrameType) -> tuple[str, Any]:
        kind = _kind(frame) or ("application" if self._place([frame]) else "")
        return self._kinds.setdefault(id(frame.f_code), (kind, frame.f_code))

    def _note(self, driver: Any, place_in_unit: Callable[..., tuple[Any, ...]]) -> None:
        try:
            test, place, call, is_tests = self._caller()
            fields = (_backend(driver), test, place, *place_in_unit(call, is_tests))
            note = "\0".join([str(each or "") for each in fields]).replace("\n", " ")
            if note != self._latest:
                self._write(note)
                self._latest = note
        except Exception:  # No fault of lockprobe's may fail a test.
            pass

    def _write(self, note: str) -> None:
        """The file is not kept open: a daemon would close it, and give its number to another."""
        file = os.open(self._file, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, f"{note}\n".encode(errors="surrogatepass"))
        finally:
            os.close(file)

    # The patches

    def _patch_unittest(self, module: Any) -> None:
        run = module.TestCase.run

        def run_named(case: Any, *args: Any, **kwargs: Any) -> Any:
            outer, self._test = self._test, case.id()
            try:
                return run(case, *args, **kwargs)
            finally:
                self._test = outer

        module.TestCase.run = run_named

    def _patch_atomic(self, module: Any) -> None:
        """A block that a test opens is none of the application's."""
        enter, leave = module.Atomic.__enter__, module.Atomic.__exit__

        def __enter__(atomic: Any) -> None:  # By this name, stacks.py knows a decorator.
            enter(atomic)
            blocks = vars(module.get_connection(atomic.using)).setdefault("_lockprobe", [])
            _, place, call, is_tests = (None, None, None, True) if any(blocks) else self._caller()
            self._serial += 1
            blocks.append(None if is_tests else (self._serial, place, call))

        def leaving(atomic: Any, *error: Any) -> Any:
            connection = module.get_connection(atomic.using)
            blocks = vars(connection).get("_lockprobe") or [None]
            # After its COMMIT come the callbacks of `on_commit`, which are no part of it.
            if not connection.savepoint_ids:
                blocks[-1] = None
            try:
                return leave(atomic, *error)
            finally:
                blocks.pop()

        module.Atomic.__enter__, module.Atomic.__exit__ = __enter__, leaving

    def _patch_cursor(self, module: Any) -> None:
        execute = module.CursorWrapper._execute_with_wrappers

        def noting(cursor: Any, sql: Any, *args: Any, **kwargs: Any) -> Any:
            def in_block(call: str | None, is_tests: bool) -> tuple[Any, ...]:
                """All that is sent in a block is part of it, even what a test sends."""
                for serial, origin, opener in filter(None, vars(cursor.db).get("_lockprobe", ())):
                    return opener, is_tests or call != opener, serial, origin
                return not is_tests and call, False, None, None

            if not (isinstance(sql, str) and sql.startswith("RELEASE ")):  # Its name says it all.
                self._note(cursor.db.connection, in_block)
            return execute(cursor, sql, *args, **kwargs)

        module.CursorWrapper._execute_with_wrappers = noting

    def _patch_engine(self, module: Any) -> None:
        def noting(connection: Any, *_: Any) -> None:
            commits = self._commits.get(id(connection), 0)
            self._note(
                connection.connection,
                lambda call, is_tests: (call, is_tests, f"{commits} {call}", None),
            )

        sys.modules["sqlalchemy.event"].listen(module.Engine, "before_cursor_execute", noting)

    def _patch_session(self, module: Any) -> None:
        """A session that has joined a test's transaction may commit without a word."""

        def begun(session: Any, transaction: Any, connection: Any) -> None:
            if not transaction.nested:
                vars(session).setdefault("_lockprobe", []).append(id(connection))

        def ended(session: Any, transaction: Any) -> None:
            for connection in () if transaction.parent else vars(session).pop("_lockprobe", ()):
                self._commits[connection] = self._commits.get(connection, 0) + 1

        listen = sys.modules["sqlalchemy.event"].listen
        listen(module.Session, "after_begin", begun)
        listen(module.Session, "after_transaction_end", ended)


def _stack() -> list[FrameType]:
    """Innermost first. SQLAlchemy runs a coroutine's statements in a greenlet of their own."""
    stack: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    greenlet = sys.modules["greenlet"].getcurrent() if "greenlet" in sys.modules else None
    while frame is not None:
        stack.append(frame)
        frame = frame.f_back
        if frame is None and greenlet is not None and greenlet.parent is not None:
            greenlet = greenlet.parent
            frame = greenlet.gr_frame
    return stack


def _entry(stack: list[FrameType], kinds: list[str], tests: list[int]) -> int:
    """The place of the application's frame that the test has called, or else -1."""
    named = (at for at in tests if stack[at].f_code.co_name.startswith("test"))
    inside = range(next(named, tests[-1]) if tests else 0)
    return next((at for at in reversed(inside) if kinds[at] == "application"), -1)


def _kind(frame: FrameType) -> str:
    module, code = f"{frame.f_globals.get('__name__')}.", frame.f_code
    if module.startswith("django.core.handlers."):
        return "request"
    is_runner = module.startswith(_RUNNERS)
    is_test = code.co_name.startswith("test_") or is_test_file(code.co_filename)
    if module.startswith(_FACTORIES) or (code.co_name in _FIXTURES and (is_runner or is_test)):
        return "fixture"
    return "runner" if is_runner else "test" if is_test else ""


def _backend(driver: Any) -> int:
    """The server's id for the connection."""
    driver = getattr(driver, "driver_connection", driver)
    for name in ("thread_id", "get_server_pid"):
        if hasattr(driver, name):
            return int(getattr(driver, name)())
    return int(getattr(driver, "connection_id", None) or driver.info.backend_pid)


def install() -> None:
    sys.meta_path.insert(0, _Hooks())
