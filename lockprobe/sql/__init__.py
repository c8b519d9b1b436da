"""Reads just enough of the user's SQL to split it and to tell what each statement is.

The text itself is never regenerated: every piece is a slice of what the user wrote.
"""
