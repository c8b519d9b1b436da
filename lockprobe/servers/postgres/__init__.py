"""How to reach PostgreSQL by a URL, and how to start one."""
