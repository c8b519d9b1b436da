"""The small words of a scenario: names, engines, durations, row counts and expectations."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from lockprobe.model.durations import parse_seconds
from lockprobe.model.errors import InputError, suggest
from lockprobe.model.names import GROUPS, EngineName, LockKind, Outcome
from lockprobe.model.scenario import Expectation, Location
from lockprobe.scenario import limits
from lockprobe.scenario.mistakes import MistakeError, quote

ENGINE_KEYS: dict[str, tuple[EngineName, ...]] = {
    **{engine.value: (engine,) for engine in EngineName},
    **GROUPS,
    "default": tuple(EngineName),
}
"""From the narrowest to the widest."""

NAME = r"\w[\w-]*"

EXPECTABLE = tuple(outcome for outcome in Outcome if outcome is not Outcome.UNKNOWN)

_NEVER_WAITED = (Outcome.OK, Outcome.NOT_RUN, Outcome.ABORTED)
_FORM = (
    "Write 'OUTCOME by SESSION on KIND', as in 'blocked forever by a and b on row'. "
    "Outcomes to choose from go in a list: [ok, blocked]."
)


class WordError(InputError):
    """Names the word at fault, for the caret."""

    def __init__(self, word: str, problem: str) -> None:
        super().__init__(f"{quote(word)} {problem}")
        self.word = word


@contextmanager
def located(where: Location, column: int = 0, word: str = "") -> Iterator[None]:
    """Gives a place to the complaints of parsers, which know only their text."""
    try:
        yield
    except InputError as error:
        word = word or (error.word if isinstance(error, WordError) else "")
        raise MistakeError(where, str(error), word=word, column=column) from None


def one_of(word: str, valid: Collection[str], what: str) -> str:
    if word.lower() not in valid:
        raise WordError(word, f"is not {what}. {suggest(word, valid)}")
    return word.lower()


def session(word: str, sessions: Collection[str]) -> str:
    if word not in sessions:
        raise WordError(word, f"is not a session that has a step. {suggest(word, sessions)}")
    return str(word)


def duration(text: str) -> float:
    """In seconds."""
    seconds = parse_seconds(text)
    # The servers differ on what a bare number counts.
    if seconds is None or not text.strip()[-1].isalpha():
        raise WordError(text, "is not a duration. Give a number and a unit: 500ms, 2s or 1min.")
    # PostgreSQL would round less to 0, which means no limit at all.
    if not 0.001 <= seconds <= 24 * 3600:
        raise WordError(text, "is not between 1ms and a day. For no timeout, write 'default'.")
    return seconds


def table(text: str) -> str:
    if not text.strip():
        raise WordError(text, "is not the name of a table.")
    return text.strip()


def row_count(text: str) -> int:
    digits = text.strip().replace("_", "")
    if not digits.isdecimal():
        raise WordError(text, "is not a number of rows. Give a whole number, such as 2000.")
    if len(digits) > 20 or int(digits) > limits.FILL_ROWS:
        raise WordError(text, f"is more than the {limits.FILL_ROWS:,} rows that a fill may have.")
    return int(digits)


def statement_count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9]\d{0,3}", text.strip()) or int(text) > limits.STEPS:
        raise WordError(text, f"is not a number of statements from 1 to {limits.STEPS:,}.")
    return int(text)


def expectation(text: str, own_session: str, sessions: Collection[str]) -> Expectation:
    """`OUTCOME [forever] [by SESSION and ...] [on KIND and ...]`."""
    first, *rest = re.findall(r",|[^\s,]+", text) or [""]
    if first.lower() == Outcome.UNKNOWN:
        raise WordError(first, "can never be expected: it means that there was no answer.")
    if rest and f"{first}_{rest[0]}".lower() in EXPECTABLE:
        first = f"{first} {rest[0]}"
    outcome = Outcome(one_of(first, EXPECTABLE, "an outcome"))

    details: dict[str, list[str]] = {}
    while rest:
        word = rest.pop(0)
        key = word.lower()
        if key in details or not (key == "forever" or (key in ("by", "on") and rest)):
            raise WordError(word, f"does not fit. {_FORM}")
        if outcome in _NEVER_WAITED:
            raise WordError(word, f"describes a wait, but a step that is '{outcome}' had none.")
        if key == "forever" and outcome is not Outcome.BLOCKED:
            raise WordError(word, f"goes only with 'blocked': a step that is '{outcome}' ended.")
        details[key] = [] if key == "forever" else _take_names(rest)
    by, on = details.get("by", []), details.get("on", [])
    if own_session in by:
        word = f"by {own_session}" if by[0] == own_session else own_session
        raise WordError(word, "cannot be: a session never waits for itself.")
    return Expectation(
        outcome,
        by=frozenset(session(name, sessions) for name in by),
        on=frozenset(LockKind(one_of(kind, list(LockKind), "a kind of lock")) for kind in on),
        forever="forever" in details,
    )


def _take_names(words: list[str]) -> list[str]:
    """Takes `a`, `a and b` or `a, b, and c` off the front."""
    names = [words.pop(0)]
    while len(words) > 1 and words[0].lower() in (",", "and"):
        if words.pop(0) == "," and len(words) > 1 and words[0].lower() == "and":
            del words[0]
        names.append(words.pop(0))
    return names
