"""Grids, their files, what it costs to be in each cell, and sensed things."""
