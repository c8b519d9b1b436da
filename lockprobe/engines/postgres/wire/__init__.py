"""PostgreSQL's wire protocol, as the proxy between a program and the server speaks it."""
