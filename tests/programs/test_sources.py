"""Real drivers talk to real servers through a tap, which asks for the line of each message.

In a program, `# sends: TEXT` marks the line that must be named for each message with that text.
"""

import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from textwrap import dedent

import pytest

from lockprobe.model.scenario import Location
from lockprobe.programs import sources as module
from lockprobe.programs.sources import SourceLines
from tests.support import environment, is_innodb

POSTGRES = pytest.mark.on("postgres")
INNODB = pytest.mark.on("mariadb", "mysql")
PREFACE = "import json, os; DB = json.loads(os.environ['DB'])\n"


class Tap(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, outside, sources):
        super().__init__(("127.0.0.1", 0), Passage)
        options = outside.endpoint.options
        self.sources, self.seen, self.thread, self.together = sources, [], None, None
        self.innodb = is_innodb(outside.engine)
        self.path = options.get("unix_socket") or (
            f"{options['host']}/.s.PGSQL.{options.get('port', 5432)}"
        )
        self.login = {
            "host": "127.0.0.1",
            "port": self.server_address[1],
            "user": options["user"],
            "password": outside.password,
        }

    def lines(self, text):
        wanted = re.compile(rb"(?<!AUTO)" + text.encode() + rb"(?!TED)")
        return {where and str(where) for data, where in self.seen if wanted.search(data)}


class Passage(BaseRequestHandler):
    def handle(self):
        tap, client = self.server, self.request
        with socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            server.connect(tap.path)
            while ready := select.select([client, server], [], [])[0][0]:
                if not (data := ready.recv(65536)):
                    return
                if ready is client:
                    self.look(tap, data)
                (server if ready is client else client).sendall(data)

    def look(self, tap, data):
        """Statements with `together` are all held while each is looked up."""
        meet = tap.together.wait if b"together" in data else lambda: None
        meet()
        tap.seen.append((data, tap.sources.locate("", self.client_address[1], tap.thread)))
        meet()


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr(module, "PATIENCE", 300)


@pytest.fixture
def sources(tmp_path):
    with SourceLines(tmp_path) as sources:
        yield sources


@pytest.fixture
def tap(outside, sources):
    with Tap(outside, sources) as tap:
        tap.together = threading.Barrier(2, timeout=300)
        threading.Thread(target=tap.serve_forever, args=(0.01,)).start()
        yield tap
        tap.shutdown()


def marks(text, file="app.py"):
    found = {
        sent: {f"{file}:{number}"}
        for number, line in enumerate(text.splitlines(), 1)
        for sent in re.findall(r"# sends: ([^#]*[^# ])", line)
    }
    return found | {sent: {None} for sent in re.findall(r"# unknown: (.*)", text)}


@pytest.fixture
def python(sources, tmp_path):
    def run(*arguments, **env):
        return subprocess.run(
            [os.environ.get("LOCKPROBE_TEST_PYTHON", sys.executable), *arguments],
            cwd=tmp_path,
            env=sources.environment(environment(**env)),
            capture_output=True,
            text=True,
            timeout=600,
        )

    return run


@pytest.fixture
def holds(tap, python, tmp_path):
    def check(*parts, file="app.py", start=("app.py",), **env):
        text = PREFACE + "".join(map(dedent, parts))
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text)
        done = python(*start, DB=json.dumps(tap.login), INNODB="1" * tap.innodb, **env)
        assert (done.returncode, done.stderr) == (0, "")
        expected = marks(text, file)
        assert expected
        assert {sent: tap.lines(sent) for sent in expected} == expected

    return check


PSYCOPG = "import psycopg\nconnect = lambda: psycopg.connect(**DB, dbname='postgres')\n"
PSYCOPG2 = "import psycopg2\nconnect = lambda: psycopg2.connect(**DB, dbname='postgres')\n"
PYMYSQL = "import pymysql\nconnect = lambda: pymysql.connect(**DB, ssl_disabled=True)\n"

PLAIN = """
    def save(connection):
        cursor = connection.cursor()
        cursor.execute("SELECT 'first'")  # sends: first
        cursor.execute(  # sends: second
            "SELECT 'second', %s",
            [1],
        )
        cursor.executemany("SELECT 'many', %s", [[1], [2]])  # sends: many
        connection.commit()  # sends: COMMIT
    save(connect())
"""
THREADS = """
    import threading
    class Job:
        def __init__(self):
            self.cursor = connect().cursor()
        def run(self):
            self.cursor.execute("SELECT 'together a'")  # sends: together a
    thread = threading.Thread(target=Job().run)
    thread.start()
    cursor = connect().cursor()
    cursor.execute("SELECT 'together b'")  # sends: together b
    thread.join()
"""
FORKS = """
    inherited = connect()
    cursor = inherited.cursor()
    if not os.fork():
        cursor.execute("SELECT 'together a'")  # sends: together a
        os._exit(0)
    cursor = connect().cursor()
    cursor.execute("SELECT 'together b'")  # sends: together b
    os.wait()
"""
SHAPES = pytest.mark.parametrize("body", [PLAIN, THREADS, FORKS], ids=["plain", "threads", "forks"])


@POSTGRES
@SHAPES
@pytest.mark.parametrize("driver", [PSYCOPG, PSYCOPG2], ids=["psycopg", "psycopg2"])
def test_postgres_drivers(holds, driver, body):
    holds(driver, body)


@INNODB
@SHAPES
def test_pymysql(holds, body):
    holds(PYMYSQL, body)


@POSTGRES
def test_a_cursor_that_its_line_does_not_name_is_found_only_when_no_other_can_be_meant(holds):
    holds(
        PSYCOPG2,
        """
        import threading
        cursors = [connect().cursor(), connect().cursor()]
        cursors[0].execute("SELECT 'alone'")  # sends: alone
        def other():
            cursors[1].execute("SELECT 'together a'")  # unknown: together a
        thread = threading.Thread(target=other)
        thread.start()
        cursors[0].execute("SELECT 'together b'")  # unknown: together b
        thread.join()
        """,
    )


@POSTGRES
def test_a_pipeline_waits_on_another_line_than_the_one_that_sent(holds):
    holds(
        PSYCOPG,
        """
        connection = connect()
        with connection.pipeline():
            connection.execute("SELECT 'queued'")  # unknown: queued
            connection.cursor().executemany("SELECT %s", [[1]])
        connection.execute("SELECT 'after'")  # sends: after
        """,
    )


@POSTGRES
@pytest.mark.parametrize(
    "connect",
    [
        "import psycopg\nconnect = lambda: psycopg.AsyncConnection.connect(**DB, dbname='postgres')",
        "import asyncpg\nconnect = lambda: asyncpg.connect(**DB, database='postgres')",
    ],
    ids=["psycopg", "asyncpg"],
)
def test_tasks(holds, connect):
    holds(
        connect,
        """
        import asyncio
        async def a(connection):
            async with connection.transaction():  # sends: COMMIT
                await connection.execute("SELECT 'together a'")  # sends: together a
        async def b(connection):
            await connection.execute("SELECT 'together b'")  # sends: together b
            await asyncio.create_task(connection.execute("SELECT 'bare'"))  # unknown: bare
        async def main():
            connections = [await connect(), await connect()]
            await asyncio.gather(a(connections[0]), b(connections[1]))
            for connection in connections:
                await connection.close()
        asyncio.run(main())
        """,
    )


DJANGO = """
    import django, sys
    from django.conf import settings
    if os.environ["INNODB"]:
        import pymysql
        pymysql.install_as_MySQLdb()
        own = {"ENGINE": "django.db.backends.mysql", "NAME": "mysql", "OPTIONS": {"ssl_disabled": True}}
    else:
        own = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}
    settings.configure(DATABASES={"default": {k.upper(): v for k, v in DB.items()} | own})
    django.setup()
    from django.db import connection, models, transaction
    class Item(models.Model):
        class Meta:
            app_label = "shop"
    connection.cursor().execute("CREATE TEMPORARY TABLE shop_item (id INT PRIMARY KEY)")

    @transaction.atomic  # sends: COMMIT
    def view():
        Item.objects.create(id=70001)  # sends: INSERT
        items = Item.objects.order_by("id")
        for item in items:  # sends: ORDER BY
            with transaction.atomic():  # sends: RELEASE
                Item.objects.update(id=70002)  # sends: UPDATE
    view()
    def fail():
        with transaction.atomic():  # sends: ROLLBACK
            Item.objects.count()
            raise ValueError
    try:
        fail()
    except ValueError:
        pass

    from asgiref.sync import async_to_sync
    async def count():
        await Item.objects.filter(id=70003).acount()  # unknown: 70003
    async_to_sync(count)()
"""


def test_django(holds):
    holds(DJANGO)


@POSTGRES
def test_django_on_psycopg2(holds):
    holds("import sys; sys.modules['psycopg'] = None", DJANGO)


SQLALCHEMY = """
    from sqlalchemy import URL, create_engine, text
    from sqlalchemy.orm import Session
    url = URL.create(os.environ["DIALECT"], DB["user"], DB["password"], DB["host"], DB["port"])
    options = {"ssl_disabled": True} if os.environ["INNODB"] else {"database": "postgres"}
"""
SESSION = """
    with Session(create_engine(url, connect_args=options)) as session:
        with session.begin():  # sends: COMMIT
            session.execute(text("SELECT 'first'"))  # sends: first
"""


@POSTGRES
def test_sqlalchemy_on_psycopg2(holds):
    holds(SQLALCHEMY, SESSION, DIALECT="postgresql+psycopg2")


@INNODB
def test_sqlalchemy_on_pymysql(holds):
    holds(SQLALCHEMY, SESSION, DIALECT="mysql+pymysql")


# Keeps a task running from when it sends until the reply comes. Code with no file is never named.
UNSUSPENDED = """
    exec('''if True:
        import select
        from asyncio.selector_events import _SelectorSocketTransport as Transport
        def write(self, data, send=Transport.write):
            send(self, data)
            if b"in a greenlet" in bytes(data):
                select.select([self._sock], [], [])
        Transport.write = write
    ''', {})
"""


@POSTGRES
@pytest.mark.parametrize("task", ["", UNSUSPENDED], ids=["suspended", "still running"])
def test_sqlalchemy_on_asyncpg(holds, task):
    holds(
        SQLALCHEMY,
        task,
        """
        import asyncio
        from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
        def blocking(session):
            session.execute(text("SELECT 'in a greenlet'"))  # sends: in a greenlet
        async def main():
            engine = create_async_engine(url, connect_args=options)
            async with AsyncSession(engine) as session:
                await session.execute(text("SELECT 'first'"))  # sends: first
                await session.run_sync(blocking)
                await session.commit()  # sends: COMMIT
            await engine.dispose()
        asyncio.run(main())
        """,
        DIALECT="postgresql+asyncpg",
    )


@POSTGRES
def test_an_installed_worker_is_named_when_the_user_has_no_frame(holds):
    holds(
        PSYCOPG,
        PLAIN,
        file="site-packages/worker/__main__.py",
        start=("-m", "worker"),
        PYTHONPATH="site-packages",
    )


@POSTGRES
def test_the_users_line_comes_before_a_packages(holds, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/jobs.py").write_text("def put(to): to.execute('SELECT 70001')")
    body = "import jobs\njobs.put(connect())  # sends: 70001\n"
    holds(PSYCOPG, body, PYTHONPATH="site-packages")


@POSTGRES
def test_a_function_in_this_process(tap, tmp_path):
    text = PSYCOPG2 + dedent(PLAIN)
    (tmp_path / "app.py").write_text(text)
    tap.thread = threading.get_ident()
    exec(compile(text, tmp_path / "app.py", "exec"), {"DB": tap.login, "__name__": "app"})
    assert {sent: tap.lines(sent) for sent in marks(text)} == marks(text)


@POSTGRES
def test_looking_keeps_nothing_alive_and_leaves_locals_alone(holds):
    holds(
        PSYCOPG2,
        """
        import weakref
        def drops():
            cursor = connect().cursor()
            cursor.execute("SELECT 'first'")  # sends: first
            gone = weakref.ref(cursor)
            del cursor
            assert gone() is None
        def passes_locals(cursor):
            values = locals()
            cursor.execute("SELECT 'second'")  # sends: second
            assert list(values) == ["cursor"]
        drops()
        passes_locals(connect().cursor())
        """,
    )


STATE = "import sys, threading; print(sys.path, threading.active_count(), sys.modules.get('mark'))"


def test_the_program_sees_its_own_path_threads_and_sitecustomize(python, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("import sys; sys.modules['mark'] = __file__")
    watched = python("-c", STATE, PYTHONPATH="own")
    alone = subprocess.run(
        watched.args,
        cwd=tmp_path,
        env=environment(PYTHONPATH="own"),
        capture_output=True,
        text=True,
    )
    assert "own/sitecustomize.py" in alone.stdout
    assert (watched.stdout, watched.stderr) == (alone.stdout, "")


def test_a_daemons_files_are_not_taken_for_the_agents(python, tmp_path):
    done = python(
        "-c",
        "import os\n"
        "os.closerange(3, 20)\n"
        "files = [open(f'{n}.txt', 'w') for n in range(10)]\n"
        "if not os.fork():\n"
        "    for file in files: print('kept', file=file, flush=True)\n"
        "    os._exit(0)\n"
        "os.wait()",
    )
    assert done.stderr == ""
    assert {each.read_text() for each in tmp_path.glob("*.txt")} == {"kept\n"}


@contextmanager
def started(sources, code):
    """Once it has printed a line."""
    with subprocess.Popen(
        [sys.executable, "-uc", code],
        env=sources.environment(environment()),
        stdout=subprocess.PIPE,
    ) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


COMMENTED = "SELECT 1 /*file='app.js%3A7'*/"


def test_a_program_that_cannot_answer_holds_nothing_up(sources, monkeypatch):
    monkeypatch.setattr(module, "PATIENCE", 0.05)
    with started(sources, "import ctypes; print(); ctypes.PyDLL(None).pause()") as process:
        assert sources.locate("SELECT 1", 1) is None
        process.send_signal(signal.SIGSTOP)
        assert sources.locate(COMMENTED, 1) == Location("app.js", 7)
    assert sources.locate("SELECT 1", 1) is None


def test_nothing_is_left_behind(tmp_path):
    with SourceLines(tmp_path) as sources, started(sources, "print()"):
        private = Path(sources.environment({})["PYTHONPATH"])
        assert private.stat().st_mode & 0o077 == 0
    assert not private.exists()
    assert sources.locate("SELECT 1", 1) is None


@pytest.mark.parametrize(
    ("sql", "where"),
    [
        ("SELECT 1 /*application:Shop,source_location:app/cart.rb:12:in `pay'*/", "app/cart.rb:12"),
        ("SELECT 1 /*job='Pay',source_location='app%2Fcart.rb%3A12%3Ain%20%27Cart%23pay%27'*/", "app/cart.rb:12"),
        ("/*application:Shop,line:/app/jobs/pay.rb:3:in `run'*/ COMMIT", "app/jobs/pay.rb:3"),
        ("SELECT 1 /*line:/lib/pay.rb:3:in `run'*/ /*an annotation*/;", "lib/pay.rb:3"),
        ("SELECT 1/*db_driver='pg',file='{folder}%2Fsrc%2Fpay.ts%3A40%3A9'*/;\n", "src/pay.ts:40"),
        ("SELECT 1 /*file='%2Fsrv%2Fo\\'hara.php%3A4'*/", "/srv/o'hara.php:4"),
        ("SELECT 1 /*controller='cart',route='%2Fa%3A1'*/", None),
        ("SELECT 1 /*file='cart.js'*/", None),
        ("SELECT 1 /*profile='cart.js%3A1'*/", None),
        ("SELECT 1 /*file='%1B%5B2Jcart.js%3A1'*/", None),
        ("INSERT INTO log VALUES ('/*line:/app/cart.rb:12*/')", None),
        ("/*/", None),
    ],
)  # fmt: skip
def test_comments(sources, tmp_path, sql, where):
    found = sources.locate(sql.replace("{folder}", str(tmp_path)), 1)
    assert (found and str(found)) == where
