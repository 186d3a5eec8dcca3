"""Pages and pictures of what was planned."""
