"""Builds a site from each public raster and cloud, and judges routes against those files.

The judge reads them with rasterio and laspy, and takes only latitudes and longitudes from us.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np
import pyproj
import rasterio
from scipy.spatial import KDTree

from bench import Bench, Rows, run_parts

# isort: split
from grid_planner import Planner, load_map
from grid_planner.route import densified
from grid_planner.warming import warm_up_sites
from offload_tools.emulation import generated

ROUTES, SEED, STEP = 200, 31, 2.0
FOOT = 0.3048
BILBAO = "--terrain bilbao-DEM.tif --heights bilbao-BDSM.tif bilbao-CDSM.tif"
GOTHENBURG = "--terrain gothenburg-DEM.tif --surface gothenburg-DSM.tif"
SITES = {
    "Davos": "--terrain davosdorf.tif --resolution 5",
    "Bilbao": f"{BILBAO} --heights-include-vegetation",
    "Gothenburg": f"{GOTHENBURG} --heights gothenburg-CDSM.tif",
    "SRTM, 20 km": "--terrain N43E007.hgt --bounds 43.7 7.05 43.88 7.3 --resolution 10",
    "Portland": "--terrain portland-ned-nodata.tif",
    "Rocky Mountains": "--terrain rmnp-dem.tif --bounds 40.25 -105.8 40.35 -105.65",
    "Whitebox": "--terrain whitebox-DEM.tif --crs EPSG:26918",
    "New Mexico": "--points newmexico-ftUS.las",
    "Autzen": "--points autzen_trim.laz",
    "Delft": "--points delft-ahn3_1.laz --crs EPSG:28992",
}
CLOUDS = {"autzen_trim.laz": (None, FOOT), "delft-ahn3_1.laz": ("EPSG:28992", 1.0)}
CLOUDS["newmexico-ftUS.las"] = None, 1200 / 3937
RASTERS = {"whitebox-DEM.tif": "EPSG:26918"}
# A child's peak memory would count its parent's, so a small process starts it.
PEAK = (
    "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss >> 10)"
)
OFFLOAD = sys.executable, "-m", "offload_tools"


def beneath(file, longitude, latitude):
    """The value of the pixel under each point; NaN where it has none."""
    with rasterio.open(file) as raster:
        x, y = pyproj.Transformer.from_crs(
            4326, RASTERS.get(file.name, raster.crs), always_xy=True
        ).transform(longitude, latitude)
        column, row = np.floor(~raster.transform * (x, y)).astype(int)
        values = np.pad(
            raster.read(1, masked=True).astype(float).filled(np.nan),
            1,
            "constant",
            constant_values=np.nan,
        )
        return values[row.clip(-1, raster.height) + 1, column.clip(-1, raster.width) + 1]


def pixels(file):
    with rasterio.open(file) as raster:
        row, column = np.indices(raster.shape).reshape(2, -1) + 0.5
        to_degrees = pyproj.Transformer.from_crs(raster.crs, 4326, always_xy=True)
        return to_degrees.transform(*(raster.transform * (column, row)))


def judged(files, longitude, latitude, z):
    """Each point's height above the ground, and the longitudes, latitudes and z of the surface."""
    if files[0].name in CLOUDS:
        cloud, (crs, unit) = laspy.read(files[0]), CLOUDS[files[0].name]
        to_degrees = pyproj.Transformer.from_crs(crs or cloud.header.parse_crs(), 4326, True)
        tops = np.array([*to_degrees.transform(cloud.x, cloud.y), unit * np.array(cloud.z)])
        ground = tops[:, np.isin(cloud.classification, (2, 9))]
        scale = np.cos(np.radians(latitude[0])), 1
        nearest = KDTree(ground[:2].T * scale).query(np.column_stack([longitude, latitude]) * scale)
        return z - ground[2, nearest[1]], tops
    tops = []
    for file in files[1:]:
        places, is_absolute = pixels(file), file.name.endswith("-DSM.tif")
        heights = beneath(file, *places) + (0 if is_absolute else beneath(files[0], *places))
        tops.append(np.array([*places, heights])[:, np.isfinite(heights)])
    return z - beneath(files[0], longitude, latitude), np.hstack(tops) if tops else None


def least_gap(tops, points):
    local = pyproj.Proj(proj="aeqd", lon_0=points[0][0], lat_0=points[1][0], ellps="WGS84")
    tops, points = (np.column_stack([*local(*each[:2]), each[2]]) for each in (tops, points))
    return float(KDTree(tops).query(points, distance_upper_bound=15)[0].min())


def sites(bench: Bench) -> Rows:
    costs = "Site", "Cell, m", "Build, s", "File, MB", "Load, s", "`offload plan`, MB", "Route, ms"
    yield *costs, "Lowest, m", "Highest, m", "Nearest surface, m"
    warm_up_sites()
    out = Path(bench.enter_context(tempfile.TemporaryDirectory())) / "a.site"
    known = {file.name: file for file in (bench.data / "geo").glob("*/*")}
    for name, flags in SITES.items():
        words, began = [known.get(word, word) for word in flags.split()], time.perf_counter()
        subprocess.run([*OFFLOAD, "site", out, *words], check=True, stdout=subprocess.DEVNULL)
        built = time.perf_counter()
        planner = Planner(site := load_map(out))
        loaded, seconds, routes = time.perf_counter(), [], []
        for ends in generated.random_requests(planner, ROUTES, SEED):
            asked = time.perf_counter()
            routes.append(planner.plan(*ends, shorten=True))
            seconds.append(time.perf_counter() - asked)
        assert len(routes) == ROUTES
        start, *_, goal = max(routes, key=lambda route: route.length).points.round(3).astype(str)
        plan = *OFFLOAD, "plan", out, "--start", *start, "--goal", *goal
        peak = int(subprocess.check_output([sys.executable, "-c", PEAK, *plan]))
        points = np.vstack([densified(route.points, STEP) for route in routes])
        latitude, longitude, z = site.to_geographic(points).T
        heights, tops = judged([w for w in words if isinstance(w, Path)], longitude, latitude, z)
        gap = "" if tops is None else least_gap(tops, (longitude, latitude, z))
        sizes = site.resolution, built - began, out.stat().st_size / 1e6, loaded - built, peak
        yield (
            name,
            *sizes,
            1e3 * statistics.mean(seconds),
            heights.min(),
            f"{heights.max():.1f}",
            gap,
        )


if __name__ == "__main__":
    run_parts("sites", __doc__, sites)
