"""The one loop that sends statements and asks the server who waits."""
