"""The map monitor's topics."""
