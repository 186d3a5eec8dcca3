"""The searches, and how a path is joined to its ends and shortened."""
