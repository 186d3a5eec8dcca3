"""Missions from ground stations: their files, the legs that they fly, faults, and repairs."""
