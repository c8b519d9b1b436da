"""Decides what may be shown of an incident."""

import re

from lockprobe.logs.masking import mask
from lockprobe.model.incidents import Incident

# PostgreSQL and MariaDB show ALTER ROLE, SET PASSWORD and connection strings as they were typed.
_SECRET = re.compile(r"passw(or)?d|identified\b|secret|://[^/\s]*:[^/\s]*@", re.IGNORECASE)


def shown(incident: Incident, *, unmasked: bool) -> Incident:
    """Whatever was asked for, an incident that may hold a password is masked."""
    statements = (sql for each in incident.transactions for sql in (each.sql or "", *each.earlier))
    return incident if unmasked and not any(map(_SECRET.search, statements)) else mask(incident)
