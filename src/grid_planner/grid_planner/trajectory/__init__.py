"""Turns paths into smooth, timed trajectories."""
