"""Decides where each path is planned, and serves the planning actions."""
