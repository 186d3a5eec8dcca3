"""The topics, actions and services of flight."""
