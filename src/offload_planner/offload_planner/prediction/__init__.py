"""Learns how long each backend takes over a search."""
