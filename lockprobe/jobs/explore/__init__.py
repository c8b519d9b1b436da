"""Tries the other orders of a scenario's steps."""
