"""Keeps the current map, and predicts how hard a request on it is."""
