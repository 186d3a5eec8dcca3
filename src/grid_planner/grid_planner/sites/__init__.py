"""Real places: terrain, what stands on it and zones, as a map to plan on. None of it needs GDAL."""
