"""Certificates and the roster."""
