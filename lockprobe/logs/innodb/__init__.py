"""Reads the status text and the error log of MySQL and MariaDB."""
