"""The public library: one function for each command, and the records that they return.

`__init__.pyi` lists the names. Each is imported on first use, so a command loads only its own job.
"""

import ast
from importlib import import_module
from pathlib import Path

_HOMES = {
    alias.name: str(node.module)
    for node in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'lockprobe.api' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
