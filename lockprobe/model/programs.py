"""Sessions that are the user's own programs."""

from dataclasses import dataclass, field
from urllib.parse import quote

from lockprobe.model.names import EngineName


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
