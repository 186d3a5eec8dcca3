"""Measures each link, smooths the figures and rates them."""
