"""Finds the thread or task of this process that waits on a connection, and its source line.

It also runs inside the user's programs, so what agent.py says of versions and imports holds here.
It calls no code of the program's own, and keeps none of its objects alive.
"""

# ruff: noqa: PTH109, PTH118, PTH120, PTH123, PTH206, PTH208
from __future__ import annotations

import gc
import os
import sys
from _socket import getdefaulttimeout, socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import FrameType
    from typing import Any

    Stack = list[FrameType]
    """Innermost first."""
    Place = tuple[str, int]
    Found = tuple[bool, Place | None]
    """Whether the stack was seen to use the very connection, and the line to name."""

_DRIVERS = "MySQLdb aiomysql aiopg asyncmy asyncpg mariadb mysql pg8000 psycopg psycopg2 pymysql"
_ORMS = "django peewee playhouse pony psycopg_pool sqlalchemy sqlmodel tortoise"
_RUNNERS = "anyio asgiref ddtrace eventlet gevent lockprobe opentelemetry sentry_sdk wrapt"
_PLUMBING = frozenset(f"{_DRIVERS} {_ORMS} {_RUNNERS} _lockprobe_hooks".split())
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SCRIPTS = os.path.dirname(sys.executable or "")
_START = os.getcwd()

_C_DRIVERS = ("MySQLdb._mysql", "_mysql_connector", "mariadb", "psycopg2")
_DATABASE_CALLS = frozenset(
    ["autocommit", "callproc", "commit", "execute", "executemany", "query", "rollback"]
)
_WRAPPED = ("dbapi_connection", "connection", "cursor")
"""The attributes that lead from a cursor, or from an ORM's wrapper, to the connection."""
_LOOKS = 4
_OPTIMIZED, _COROUTINE = 0x1, 0x80  # Flags of a code object.


def find(port: int, thread: int | None = None) -> Found | None:
    """Who waits on the connection from `port`. With `thread`, no other is taken without proof."""
    # The program runs on meanwhile, and a generator or a task that moves cuts its stack short.
    for _ in range(_LOOKS):
        waiting, unknown = _look(port)
        if len(waiting) == 1:
            [(frame, stack)] = waiting.items()
            if not _in_pipeline(frame) and (place := _place(stack)):
                return True, place
    if waiting:
        return True, None
    if not any(name in sys.modules for name in _C_DRIVERS):
        return None
    callers = [
        stack
        for ident, stack in unknown.items()
        if thread in (None, ident)
        and any(name[-1] in _DATABASE_CALLS for name in _names_on_line(stack[0]))
    ]
    return (False, _place(callers[0])) if len(callers) == 1 and _has_port(port) else None


def _look(port: int) -> tuple[dict[FrameType, Stack], dict[int, Stack]]:
    """The stacks that use the connection, and the threads that may be in a driver that is all C."""
    threads = {ident: _thread_stack(top) for ident, top in sys._current_frames().items()}
    # After the threads: a task that has sent its statement may be just about to suspend.
    tasks = list(_task_stacks())
    waiting: dict[FrameType, Stack] = {}
    unknown: dict[int, Stack] = {}
    for ident, stack in [*threads.items(), *((None, stack) for stack in tasks)]:
        frame, its_port = _connection_in_use(stack, running=ident is not None)
        if frame is not None and its_port == port:
            waiting[frame] = list(_with_greenlets(stack))
        elif frame is None and ident is not None and stack:
            unknown[ident] = stack
    # With tasks or greenlets, what a thread is running now need not be what waits.
    takes_turns = tasks or "gevent" in sys.modules or "eventlet" in sys.modules
    return waiting, {} if takes_turns else unknown


# Stacks


def _thread_stack(top: FrameType | None) -> Stack:
    """Without the loop that runs a task or a job: whoever started that did not send this."""
    stack = []
    while top is not None and (_module(top), top.f_code.co_name) != _ASGIREF_JOB:
        stack.append(top)
        top = top.f_back
    coroutines = [at for at, frame in enumerate(stack) if frame.f_code.co_flags & _COROUTINE]
    return stack[: coroutines[-1] + 1] if coroutines else stack


_ASGIREF_JOB = ("asgiref.sync", "thread_handler")


def _with_greenlets(stack: Stack) -> Iterator[FrameType]:
    """SQLAlchemy runs blocking code in a greenlet, whose frames neither a task nor a thread has."""
    for frame in stack:
        if frame.f_code.co_name == "greenlet_spawn":
            yield from _thread_stack(getattr(_locals(frame).get("context"), "gr_frame", None))
        yield frame


def _task_stacks() -> Iterator[Stack]:
    """Of the suspended tasks of every loop that runs."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or not hasattr(asyncio, "all_tasks"):
        return
    for loop in _loops(asyncio):
        for task in asyncio.all_tasks(loop):
            if not getattr(task.get_coro(), "cr_running", True):
                yield list(_awaited_frames(task.get_coro()))[::-1]


def _loops(asyncio: Any) -> set[Any]:
    """asyncio lists none, so they are taken from the frames that run them."""
    loops = set()
    for top in sys._current_frames().values():
        frame: FrameType | None = top
        while frame is not None:
            if _module(frame) in ("asyncio.base_events", "asyncio.runners", "uvloop"):
                names = _locals(frame)
                owner = names.get("self")
                for each in (owner, _attribute(owner, "_loop"), names.get("loop")):
                    if isinstance(each, asyncio.AbstractEventLoop):
                        loops.add(each)
            frame = frame.f_back
    return loops


def _awaited_frames(awaited: Any) -> Iterator[FrameType]:
    """Outermost first."""
    while awaited is not None:
        kind = type(awaited).__name__
        if kind in _AWAIT_WRAPPERS:  # These have no attribute for what they wrap.
            awaited = next(iter(gc.get_referents(awaited)), None)
            continue
        if kind not in _SUSPENDED:
            return
        frame, awaited = (getattr(awaited, name) for name in _SUSPENDED[kind])
        if frame is None:
            return
        yield frame


_AWAIT_WRAPPERS = (
    "anext_awaitable",
    "async_generator_asend",
    "async_generator_athrow",
    "coroutine_wrapper",
)
_SUSPENDED = {
    "async_generator": ("ag_frame", "ag_await"),
    "coroutine": ("cr_frame", "cr_await"),
    "generator": ("gi_frame", "gi_yieldfrom"),
}


# Connections


def _asyncpg_port(owner: Any) -> int:
    connection = getattr(owner, "_connection", owner)
    return int(connection._transport.get_extra_info("sockname")[1])


# By module: the function that waits, if only one does, and the port of its `self`.
_WAITS: dict[str, tuple[str | None, Callable[[Any], int | None]]] = {
    "aiomysql.connection": (None, lambda it: it._writer.get_extra_info("sockname")[1]),
    "asyncpg.connection": (None, _asyncpg_port),
    "asyncpg.cursor": (None, _asyncpg_port),
    "asyncpg.prepared_stmt": (None, _asyncpg_port),
    "pg8000.core": (None, lambda it: it._usock.getsockname()[1]),
    "psycopg.connection": ("wait", lambda it: _port(it.pgconn.socket)),
    "psycopg.connection_async": ("wait", lambda it: _port(it.pgconn.socket)),
    # It sends in one wait, and reads in the next.
    "psycopg.cursor": ("executemany", lambda it: _port(it._conn.pgconn.socket)),
    "psycopg.cursor_async": ("executemany", lambda it: _port(it._conn.pgconn.socket)),
    "pymysql.connections": (None, lambda it: it._sock.getsockname()[1]),
}


def _connection_in_use(stack: Stack, running: bool) -> tuple[FrameType | None, int | None]:
    """The frame that shows which connection the stack is busy with, and that connection's port."""
    for frame in reversed(stack):
        function, port_of = _WAITS.get(_module(frame), ("", None))
        if port_of and function in (None, frame.f_code.co_name):
            try:
                return frame, port_of(_locals(frame)["self"])
            except Exception:  # Another class of that module, or a closed connection.
                continue
    if running and stack and "psycopg2.extensions" in sys.modules:
        ports = set(_psycopg2_ports(stack[0]))
        if len(ports) == 1:
            return stack[0], ports.pop()
    return None, None


def _psycopg2_ports(frame: FrameType) -> Iterator[int | None]:
    """psycopg2 is C, and has no frames. Its caller's line names the cursor or the connection."""
    connection = getattr(sys.modules["psycopg2.extensions"], "connection", ())
    variables = _locals(frame)
    for first, *attributes in _names_on_line(frame):
        first = "self" if first == "super" else first
        values = [variables.get(first, frame.f_globals.get(first))]
        for attribute in attributes:
            values.append(_attribute(values[-1], attribute))
        # `cursor.connection.commit` is about the last of these, and `self.log` about none.
        value = next((each for each in reversed(values) if each is not None), None)
        if first == "self" and not attributes and _top_package(frame.f_globals) != "psycopg2":
            continue
        for _ in _WRAPPED:
            if issubclass(type(value), connection):
                if not value.closed:  # type: ignore[union-attr]
                    yield _port(connection.fileno(value))  # type: ignore[union-attr]
                break
            inner = (_attribute(value, name) for name in _WRAPPED)
            value = next((each for each in inner if each is not None), None)


def _in_pipeline(frame: FrameType) -> bool:
    """There, psycopg sends a statement on one line and waits for it on a later one."""
    owner = _locals(frame).get("self")
    connection = _attribute(owner, "_conn") or owner
    pipeline = _attribute(connection, "_pipeline")
    # The one that `executemany` makes for itself ends with that call, and has a lock of its own.
    lock = _attribute(pipeline, "_lock")
    return pipeline is not None and (lock is None or lock is _attribute(connection, "lock"))


def _port(descriptor: int) -> int | None:
    try:
        # With a default timeout, wrapping a socket would make it non-blocking.
        if getdefaulttimeout() is not None and os.get_blocking(descriptor):
            return None
        wrapper = socket(fileno=descriptor)
        try:
            address = wrapper.getsockname()
        finally:
            wrapper.detach()
    except OSError:
        return None
    return address[1] if isinstance(address, tuple) else None


def _has_port(port: int) -> bool:
    return any(_port(int(name)) == port for name in os.listdir("/dev/fd"))


# Frames


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _top_package(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__package__") or namespace.get("__name__", "")).partition(".")[0]


def _locals(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13 a function's are copied into a dict that stays with the frame."""
    code = frame.f_code
    if sys.version_info >= (3, 13) or not code.co_flags & _OPTIMIZED:
        return dict(frame.f_locals)
    if frame.f_trace or {"eval", "exec", "locals", "vars"}.intersection(code.co_names):
        # That dict is in use, so it may be neither emptied nor, for the program's sake, filled.
        return dict(frame.f_locals) if frame.f_trace else {}
    kept = frame.f_locals
    variables = dict(kept)
    kept.clear()  # Or a connection that the function drops would stay open.
    return variables


def _attribute(owner: object, name: str) -> Any:
    """What is stored under that name, with no property or `__getattr__` run."""
    try:
        for kind in type(owner).__mro__:
            if type(vars(kind).get(name)).__name__ == "member_descriptor":
                return vars(kind)[name].__get__(owner)
        return object.__getattribute__(owner, "__dict__").get(name)
    except AttributeError:
        return None


_lines: dict[Place, list[list[str]]] = {}


def _names_on_line(frame: FrameType) -> list[list[str]]:
    """`self.cursor.execute(sql)` gives `[["self", "cursor", "execute"], ["sql"]]`."""
    code = frame.f_code
    file, number = place = (code.co_filename, frame.f_lineno or 0)
    if place not in _lines:
        try:
            with open(os.path.join(_START, file), "rb") as source:
                line = source.read().splitlines()[number - 1].decode(errors="replace")
        except (OSError, IndexError):
            line = ""
        words = "".join(each if each.isalnum() or each in "_." else " " for each in line).split()
        known = {"", *code.co_names, *code.co_varnames, *code.co_freevars, *code.co_cellvars}
        names = (word.split(".") for word in words)
        _lines[place] = [name for name in names if known.issuperset(name)]
    return _lines[place]


# Choosing the line


def _place(stack: Stack) -> Place | None:
    """The innermost in the user's own code, or else in a package that is not mere plumbing."""
    installed = None
    for namespace, file, line in _places(stack):
        key = (file, namespace.get("__name__"))
        if key not in _files:
            _files[key] = _judge_file(file, namespace)
        path, is_installed = _files[key]
        if path and line:
            if not is_installed:
                return path, line
            installed = installed or (path, line)
    return installed


_files: dict[tuple[str, Any], tuple[str | None, bool]] = {}


def _judge_file(file: str, namespace: dict[str, Any]) -> tuple[str | None, bool]:
    """Its path if its lines are worth naming, and whether it is an installed package's."""
    # Generated code has no file, and a template's lines are not those of its file.
    if file.startswith("<") or "__name__" not in namespace:
        return None, False
    path = os.path.join(_START, file)
    folder, name = os.path.split(path)
    if _top_package(namespace) in _PLUMBING or folder == _SCRIPTS or name == "manage.py":
        return None, False
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(folder.split(os.sep))
    return (path if is_installed or not path.startswith(_STANDARD_LIBRARY) else None), is_installed


def _places(stack: Stack) -> Iterator[tuple[dict[str, Any], str, int | None]]:
    callee = ""
    for frame in stack:
        code = frame.f_code
        # `@atomic` begins and commits while its function has no frame. Name the decorator's line.
        if callee in ("__enter__", "__exit__") and (_module(frame), code.co_name) == _DECORATOR:
            function = _locals(frame).get("func")
            while _attribute(function, "__wrapped__"):
                function = _attribute(function, "__wrapped__")
            if type(function) is type(find):
                body = function.__code__
                yield function.__globals__, body.co_filename, body.co_firstlineno
        yield frame.f_globals, code.co_filename, frame.f_lineno
        callee = code.co_name


_DECORATOR = ("contextlib", "inner")
