"""Sessions that are the user's own programs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote

from lockprobe.model.names import EngineName

RUNS = "$ "
"""What a line of progress starts with, if it shows a command."""
_OF = "#"


@dataclass(frozen=True)
class Address:
    """Where a program finds the scratch database."""

    engine: EngineName
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    name: str

    @property
    def url(self) -> str:
        """`postgresql://` or `mysql://`, which every client of the family knows."""
        scheme = self.engine.traits.client_scheme
        login = ":".join(quote(each, safe="") for each in (self.user, self.password))
        return f"{scheme}://{login}@{self.host}:{self.port}/{self.name}"


Function = Callable[[Address], object]
DB_NAMES = tuple(f"db.{each}" for each in ("url", *Address.__annotations__))
"""What `${...}` can name in a command, beside the params."""


@dataclass(frozen=True)
class ProgramResult:
    session: str
    command: str
    exit_code: int | None
    """None if it did not exit: a limit ended it, or it was still waiting when the run did."""
    output: str
    """The end of what it printed, without the password."""
    limit: str | None = None
    """The one that ended it, with its value."""
    is_limit_given: bool = False
    """The scenario set that limit, so it means the program to be ended by it."""

    @property
    def ending(self) -> str:
        if self.limit:
            return f"ended by its {self.limit}"
        return "still waiting" if self.exit_code is None else f"exit code {self.exit_code}"


def connection_name(program: str, count: int) -> str:
    """Each connection of a program is a session: `web`, `web#2`."""
    return program if count == 1 else f"{program}{_OF}{count}"


def as_name(session: str) -> str:
    """One that a scenario file can hold."""
    return session.replace(_OF, "-")


def owner(session: str) -> str:
    """What the scenario calls it."""
    return session.partition(_OF)[0]
