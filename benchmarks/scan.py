"""What `scan` costs on the Django project of tests/scan: python benchmarks/scan.py [DB...]"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from threading import Event

from lockprobe.model.endpoint import Endpoint
from lockprobe.servers import SourceOptions, parse_target, provide

PROJECT = Path(__file__).parent.parent / "tests/scan/django_shop"
SUITE = [sys.executable, "manage.py", "test"]
ROUNDS = int(os.environ.get("ROUNDS", "3"))
# In a process of its own, whose peak memory is then that of one scan.
SCAN = """
import json, resource, sys, lockprobe
(cell,) = lockprobe.scan(sys.argv[2:], db=sys.argv[1], remedy_time=0).cells
assert cell.problem is None and sum(each.fails for each in cell.findings) == 6, cell
memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(json.dumps([cell.suite_seconds, cell.scan_seconds, cell.transactions, cell.pairs, memory]))
"""


def directly(endpoint: Endpoint, env: dict[str, str]) -> float:
    options, scheme = endpoint.options, endpoint.engine.traits.client_scheme
    url = f"{scheme}://{options['user']}:{options['password']}@localhost:5432/mysql"
    socket = str(options.get("unix_socket") or options["host"])
    started = time.monotonic()
    env = env | {"DATABASE_URL": url, "DB_SOCKET": socket}
    subprocess.run(SUITE, cwd=PROJECT, env=env, check=True, capture_output=True)
    return time.monotonic() - started


def scanned(name: str, env: dict[str, str]) -> list[float]:
    command = [sys.executable, "-c", SCAN, name, *SUITE]
    return list(json.loads(subprocess.check_output(command, cwd=PROJECT, env=env)))


for name in sys.argv[1:] or ["postgres", "mariadb"]:
    with provide(parse_target(name), SourceOptions(), Event(), lambda text: None) as endpoint:
        for times in (1, 10):
            env = {**os.environ, "TIMES": str(times)}
            rounds = [[directly(endpoint, env), *scanned(name, env)] for _ in range(ROUNDS)]
            alone, recorded, scan, count, pairs, memory = map(
                statistics.median, zip(*rounds, strict=True)
            )
            print(
                f"{name}, {count:.0f} transactions: suite {alone:.1f} s, recorded {recorded:.1f} s"
                f" ({recorded / alone:.2f}), scan {scan:.1f} s, {pairs:.0f} pairs, {memory:.0f} MB"
            )
