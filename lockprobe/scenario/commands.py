"""Checks what a scenario says of a program. Nothing here runs one."""

import re
import shlex

from lockprobe.scenario import misreads, shape
from lockprobe.scenario.mistakes import quote
from lockprobe.scenario.nodes import Scalar

_SHELL_WORD = re.compile(r"\|\|?|&&?|;|[12&]?>.*|<")
_ADDRESS_VARIABLE = re.compile(r"\$\{?(DATABASE_URL|PG[A-Z]+|MYSQL_[A-Z_]+)\}?")
_VARIABLE = r"[A-Za-z_]\w*"


def check_line(line: Scalar) -> None:
    misreads.check_prose(line)
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise line.mistake(f"This cannot be split into arguments: {str(error).lower()}.") from None
    if not words:
        raise line.mistake("There is no command here.")
    if any("\xa0" in word and word in line.split(" ") for word in words):
        raise line.mistake("This has a no-break space, which parts no arguments. Type it again.")
    if re.match(f"{_VARIABLE}=", words[0]):
        raise line.mistake("A command runs with no shell. Put its variables under 'env'.")
    for word in (each for each in words if _ADDRESS_VARIABLE.fullmatch(each)):
        raise line.mistake(
            f"A command runs with no shell, so nothing fills in {word}. Write ${{db.url}}, or"
            " ${db.host}, port, user, password or name.",
            word=word,
        )
    for word in filter(_SHELL_WORD.fullmatch, words):
        if word in line.split():
            problem = f"A command runs with no shell, so {quote(word)} would be an argument."
            raise line.mistake(f"{problem} For a shell, write: sh -c '...'", word=word)


def variable(name: Scalar) -> str:
    if not re.fullmatch(r"[^=\0]+", name):
        raise name.mistake(f"{quote(name)} cannot name a variable.")
    return str(name)


def check_step(step: shape.StepEntry, *, is_program: bool) -> None:
    session, work = step.session, step.work
    if not isinstance(work, shape.ProgramStepEntry):
        if is_program:
            raise session.mistake(
                f"{quote(session)} is a program, which sends its own SQL. Say how far it runs:"
                " {until: TEXT} or {finish: true}."
            )
        return
    if not is_program:
        raise session.mistake(
            f"{quote(session)} is no program. Give it a 'command' under 'sessions', or SQL here."
        )
    if work.finish is not None and (work.until is not None or work.finish.lower() != "true"):
        raise session.mistake("A program's step is either {until: TEXT} or {finish: true}.")
    if isinstance(work.until, Scalar) and not work.until.strip():
        raise work.until.mistake("'until' needs some text of the statement to stop at.")
    if step.save is not None:
        raise step.save.mistake("A program's step saves nothing: the program keeps its own values.")
    if step.rows is not None and work.until is None:
        raise session.mistake("'rows' needs one statement to compare. Name it with 'until'.")
