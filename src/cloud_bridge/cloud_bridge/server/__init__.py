"""The server's end of the link."""
