"""Replays of a finished run, for what the server would not say the first time."""
