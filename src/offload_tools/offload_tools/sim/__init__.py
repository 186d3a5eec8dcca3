"""Flights in Gazebo."""
