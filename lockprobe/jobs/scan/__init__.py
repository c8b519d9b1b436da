"""Finds the deadlocks and stalls between the transactions that a test suite sends."""
