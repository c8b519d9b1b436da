"""The messages that open a connection, and the capabilities that the proxy lets them agree on."""

import struct
from dataclasses import dataclass

from pymysql.constants import CLIENT

from lockprobe.engines.innodb.levels import SESSION_TRACK
from lockprobe.engines.innodb.wire.packets import BadMessageError, Fields

# The first 23 capabilities. Of the later ones, each changes the form of some message.
_SERVED = (SESSION_TRACK - 1) & ~(CLIENT.SSL | CLIENT.COMPRESS)
# Of MariaDB's own, only the one by which a client tells JSON from text.
_SERVED_OF_MARIADB = 1 << 3
_ZSTD = 1 << 26
_START = struct.Struct("<IIB19xI")
_NOT_SUPPORTED = 1251


@dataclass(frozen=True)
class Greeting:
    message: bytes
    """As the client gets it."""
    connection_id: int
    salt: bytes
    capabilities: int
    of_mariadb: int

    @classmethod
    def parse(cls, message: bytes) -> "Greeting":
        fields = Fields(message, 1)
        fields.until_nul()  # The version.
        connection_id, salt = fields.unpack("<I8sx")
        start, layout = message[: fields.at], "<H3sH7sI"
        low, charset_and_status, high, reserved, of_mariadb = fields.unpack(layout)
        offered = high << 16 | low
        served, of_mariadb = offered & _SERVED, of_mariadb & _SERVED_OF_MARIADB
        masked = (served & 0xFFFF, charset_and_status, served >> 16, reserved, of_mariadb)
        message = start + struct.pack(layout, *masked) + fields.rest()
        salt += fields.take(12)
        return cls(message, connection_id, salt, served, of_mariadb)


@dataclass(frozen=True)
class Credentials:
    user: bytes
    proof: bytes
    """The password, scrambled with the greeting's salt."""
    database: bytes
    collation: int
    """0 if it names none."""


@dataclass(frozen=True)
class Response:
    """A client's answer to the greeting."""

    message: bytes
    capabilities: int
    of_mariadb: int
    credentials: Credentials

    @classmethod
    def parse(cls, message: bytes, greeting: Greeting) -> "Response":
        fields = Fields(message)
        _refuse_what_is_not_served(Fields(message).integer(4))
        asked, _, collation, of_mariadb = fields.unpack(_START.format)
        agreed = asked & greeting.capabilities
        user = fields.until_nul()
        is_long = agreed & CLIENT.PLUGIN_AUTH_LENENC_CLIENT_DATA
        proof = fields.take(fields.count() if is_long else fields.integer(1))
        database = fields.until_nul() if agreed & CLIENT.CONNECT_WITH_DB else b""
        credentials = Credentials(user, proof, database, collation)
        return cls(message, agreed, of_mariadb & greeting.of_mariadb, credentials)

    def for_server(self, *, tls: bool) -> tuple[bytes, bytes]:
        """The start, which alone asks for TLS, and the rest. The proxy wants reports of state."""
        capabilities = self.capabilities | SESSION_TRACK | (CLIENT.SSL if tls else 0)
        _, longest, collation, _ = _START.unpack_from(self.message)
        start = _START.pack(capabilities, longest, collation, self.of_mariadb)
        return start, self.message[_START.size :]


def parse_change_of_user(command: bytes) -> Credentials:
    fields = Fields(command, 1)
    user, proof, database = fields.until_nul(), fields.take(fields.integer(1)), fields.until_nul()
    return Credentials(user, proof, database, fields.integer(2) if fields else 0)


def _refuse_what_is_not_served(asked: int) -> None:
    if asked & CLIENT.SSL:
        problem = "asks for TLS. Turn it off (ssl-mode=DISABLED, sslMode=disable, or no `ssl`)"
    elif asked & (CLIENT.COMPRESS | _ZSTD):
        problem = "asks for compression. Turn it off (`compress`, or useCompression=false)"
    elif not (asked & CLIENT.PROTOCOL_41 and asked & CLIENT.SECURE_CONNECTION):
        problem = "does not speak the protocol of MySQL 4.1 and later"
    else:
        return
    raise BadMessageError(f"the client {problem}", _NOT_SUPPORTED)
