"""The user's own programs: starting them, taking their connections, and finding their lines."""
