"""What the import contracts cannot see."""

import ast
from pathlib import Path

import lockprobe
from lockprobe.model.names import EngineName

SOURCE = Path(lockprobe.__file__).parent
FAMILIES = {engine.traits.family for engine in EngineName}
NAMES = {*FAMILIES, *EngineName}


def picks_an_engine(node):
    if isinstance(node, ast.Attribute):
        return node.attr in EngineName.__members__
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Attribute):
        return node.slice.attr == "family"
    compared = ast.walk(node) if isinstance(node, ast.Compare | ast.MatchValue) else ()
    return any(isinstance(each, ast.Constant) and each.value in NAMES for each in compared)


def test_only_a_familys_own_files_ask_which_engine_they_have():
    """The rest ask its traits, so that a new engine needs no change in them."""
    found = {
        (path.relative_to(SOURCE).with_suffix("").parts, node.lineno)
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if picks_an_engine(node)
    }
    assert found
    assert {(parts, line) for parts, line in found if FAMILIES.isdisjoint(parts)} == set()
