"""Every engine behind one protocol. A family's folder, and its driver, are imported on first use.

The functions here name all that such a folder must have.
"""

# mypy: disable-error-code="no-any-return"

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from lockprobe.engines.protocol import AnyEngine
from lockprobe.model.endpoint import Endpoint
from lockprobe.model.errors import ServerError
from lockprobe.model.names import EngineName
from lockprobe.model.script import Guards

if TYPE_CHECKING:
    from lockprobe.diagnosis.safer_forms import SaferRule
    from lockprobe.engines.inspection import Inspector
    from lockprobe.engines.monitor import Monitor
    from lockprobe.engines.racing import Racing
    from lockprobe.engines.relay import Gateway
    from lockprobe.engines.suites import SuiteHost
    from lockprobe.model.migration import SaferForm


def open_engine(
    endpoint: Endpoint, guards: Guards, *, own_account: bool = True
) -> AbstractContextManager[AnyEngine]:
    """Makes a scratch database, with an account that reaches nothing else, and removes both."""
    return _part(endpoint.engine, "engine:open_engine")(endpoint, guards, own_account=own_account)


def remove_leftovers(endpoint: Endpoint) -> Iterator[str]:
    """Drops the scratch databases and accounts of runs that were killed, and names them."""
    return _part(endpoint.engine, "scratch:remove_leftovers")(endpoint)


def inspector_for(engine: AnyEngine) -> "Inspector":
    return _part(engine.server.engine, "inspector:inspector_for")(engine)


def read_row_counts(endpoint: Endpoint, database: str) -> dict[str, int]:
    """From the server's statistics. It writes nothing, and reads none of the tables."""
    return _part(endpoint.engine, "inspector:read_row_counts")(endpoint, database)


def safer_rules(engine: EngineName) -> "Sequence[SaferRule]":
    return _part(engine, "safer_forms:RULES")


def timeout_form(engine: EngineName) -> "SaferForm":
    return _part(engine, "safer_forms:TIMEOUT")


def racing_for(engine: AnyEngine) -> "Racing":
    return _part(engine.server.engine, "racing:racing_for")(engine)


def gateway_for(engine: AnyEngine) -> "Gateway":
    return _part(engine.server.engine, "wire.gateway:{Family}Gateway")(engine)


def suite_host_for(engine: AnyEngine) -> "SuiteHost":
    return _part(engine.server.engine, "suites:{Family}Host")(engine)


def open_monitor(endpoint: Endpoint) -> "Monitor":
    return _part(endpoint.engine, "live.monitor:{Family}Monitor")(endpoint)


def accepts_queries(endpoint: Endpoint) -> bool:
    try:
        _part(endpoint.engine, "connection:Connection")(endpoint.options).close()
    except ServerError:
        return False
    return True


def _part(engine: EngineName, name: str) -> Any:
    family = engine.traits.family
    return resolve_name(f"{__name__}.{family}.{name.format(Family=family.title())}")
