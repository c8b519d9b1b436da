"""Follows the lock waits of a live server from one look to the next."""
