import re
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import psutil
import psycopg
import pymysql

from lockprobe.servers import SourceOptions, parse_target, provide
from tests.support import is_innodb

HOLD_A_SERVER = """
import sys, threading
from lockprobe.servers import SourceOptions, parse_target, provide
target, options = parse_target(sys.argv[1]), SourceOptions.parse(sys.argv[2])
with provide(target, options, threading.Event(), lambda text: print(text, flush=True)):
    print("ready", flush=True)
    sys.stdin.read()
"""


def serve(text, source="installed", *, images=(), stop=None, progress=lambda text: None):
    options = SourceOptions.parse(source, images)
    return provide(parse_target(text), options, stop or threading.Event(), progress)


def connect(endpoint, **overrides):
    driver = pymysql if is_innodb(endpoint.engine) else psycopg
    return driver.connect(**{**endpoint.options, **overrides}, autocommit=True)


def ask(endpoint, sql, **overrides):
    """The first row, if there is one."""
    with connect(endpoint, **overrides) as connection, connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone() if cursor.description else None


def processes_in(folder, having=""):
    """The live processes whose arguments name the folder, with their descendants."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            if str(folder) in command and re.search(having, command):
                found |= {process, *process.children(recursive=True)}
    return found


def traces(sandbox):
    return [*sandbox.glob("*/lockprobe-*"), *processes_in(sandbox)]


@contextmanager
def other_run(text, source="installed", until="ready"):
    """Another process, which has got as far as a line of progress that holds `until`."""
    command = [sys.executable, "-c", HOLD_A_SERVER, text, source]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        assert any(until in line for line in run.stdout)
        yield run


def kill(run):
    run.kill()
    run.wait()


class StopWhen(threading.Event):
    """Is set by the first wait that finds the condition true."""

    def __init__(self, condition):
        super().__init__()
        self.condition = condition

    def wait(self, timeout=None):
        if self.condition():
            self.set()
        return super().wait(timeout)
