"""Tells which semicolons end a statement."""

from lockprobe.model.names import EngineName

_ROUTINES = {"FUNCTION", "PROCEDURE", "TRIGGER", "EVENT"}
_NOT_ROUTINES = {"TABLE", "VIEW", "INDEX"}
_BLOCKS_WITHOUT_BEGIN = {"IF", "LOOP", "WHILE", "REPEAT", "FOR"}


class Nesting:
    """Counts a statement's open parentheses and blocks, in which a semicolon does not end it."""

    def __init__(self, engine: EngineName) -> None:
        self.depth = 0
        self.words: list[str] = []
        self._has_bare_blocks = engine.traits.syntax.bare_blocks

    def add(self, word: str) -> None:
        previous = self.words[-1] if self.words else ""
        self.words.append(word)
        if word in ("(", ")"):
            self.depth += 1 if word == "(" else -1
        elif self.words == ["BEGIN", "NOT", "ATOMIC"]:
            self.depth += 1
        elif previous != "." and (change := self._block_change(previous, word)):
            self.depth += change if self._has_body() else 0

    def _block_change(self, previous: str, word: str) -> int:
        if word == "END":
            return 0 if previous == "XA" else -1
        if not self._has_bare_blocks:
            return word == "CASE" or (previous, word) == ("BEGIN", "ATOMIC")
        if previous == "END":
            # END IF closes a block whose opening was not counted; END CASE is counted already.
            return word in _BLOCKS_WITHOUT_BEGIN
        return word in ("BEGIN", "CASE") and previous != "XA"

    def _has_body(self) -> bool:
        head = self.words[:16]
        made = next((word for word in head if word in _ROUTINES | _NOT_ROUTINES), None)
        return (head[0] == "CREATE" and made in _ROUTINES) or head[:3] == ["BEGIN", "NOT", "ATOMIC"]
