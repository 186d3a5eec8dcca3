"""Learns how long each place takes over a search."""
