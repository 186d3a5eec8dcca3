"""What the drone and the server share."""
