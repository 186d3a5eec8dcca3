"""Reads GIS files, and builds sites. Rasters and clouds need the extra `geo`; zones do not."""
