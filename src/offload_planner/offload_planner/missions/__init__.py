"""Missions of many legs, planned on several backends at once."""
