"""Reruns the two papers' experiments."""
