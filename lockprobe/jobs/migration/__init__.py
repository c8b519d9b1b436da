"""Rehearses a schema change against the application's statements, on a scratch copy."""
