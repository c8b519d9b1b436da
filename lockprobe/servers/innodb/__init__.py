"""How to reach MySQL or MariaDB by a URL, and how to start one."""
