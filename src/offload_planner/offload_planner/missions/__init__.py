"""Missions of many legs, planned in several places at once."""
