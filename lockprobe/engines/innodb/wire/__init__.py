"""The proxy's side of MySQL's and MariaDB's protocol.

`gateway` and `login` let a client in. `relay` decides which of its commands are held, `upstream`
sends them and follows the session's state, and `answers` passes on what comes back. `prepared`,
`text` and `holdings` write a request as plain SQL. `packets`, `handshake` and `values` know the
formats.
"""
