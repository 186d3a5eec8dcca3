"""What the drone and the server share."""

__version__ = "0.2.0"
