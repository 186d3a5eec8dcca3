"""Emulated links, slower computers and generated maps, round the real nodes."""
