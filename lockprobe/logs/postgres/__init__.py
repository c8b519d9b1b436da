"""Reads PostgreSQL's log, and the messages that it sends to a client."""
