"""Sites beside other planners, and with real zones.

`search` needs OFFLOAD_RELEASED: a checkout of 0.1.0, whose planner gets the same voxels.
"""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from nav_msgs.msg import Path as PathMessage
from std_msgs.msg import String

from bench import Bench, Rows, run_parts
from common import seconds_of
from sites import BILBAO, OFFLOAD, beneath

# isort: split
from grid_planner import Planner, load_map
from grid_planner.route import densified
from grid_planner.warming import warm_up_sites
from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED
from offload_tools.emulation import generated
from ros_support import Pilot
from support import eventually

ROUTES, SEED = 20, 52
SWISS = "zones/swiss-ed318-2025-03.json"
SITES = {
    "Davos, 10 m": "--terrain davosdorf.tif --resolution 10",
    "Bilbao, 5 m": f"{BILBAO} --heights-include-vegetation --resolution 5",
}
FINEST = {"Bilbao, 2.5 m": f"{BILBAO} --heights-include-vegetation"}
RELEASED = """
import json, sys, time, numpy as np
from grid_planner import Grid, Planner
planner = Planner(Grid(np.load(sys.argv[1]), 1.0), robot_radius=0, inflation_radius=0)
requests = json.loads(sys.argv[2])
for _ in range(2):  # the first pages its memory in
    began = time.perf_counter()
    cost = sum(planner.plan(*ends).cost for ends in requests)
print(time.perf_counter() - began, cost)
"""


def built(bench: Bench, flags: str, *more: object) -> Path:
    known = {file.name: file for file in (bench.data / "geo").glob("*/*")}
    out = Path(bench.enter_context(tempfile.TemporaryDirectory())) / "a.site"
    words = [known.get(word, word) for word in flags.split()]
    subprocess.run([*OFFLOAD, "site", out, *words, *more], check=True, stdout=subprocess.DEVNULL)
    return out


def search(bench: Bench) -> Rows:
    import dijkstra3d

    yield "Site", "Voxels in the box, M", "Ours, ms", "0.1.0, ms", "dijkstra3d's A*, ms"
    warm_up_sites()
    for name, flags in (SITES | FINEST).items():
        planner = Planner(site := load_map(file := built(bench, flags)))
        requests = generated.random_requests(planner, ROUTES, SEED)
        for _ in range(2):
            began = time.perf_counter()
            cost = sum(planner.plan(*ends).cost for ends in requests)
        ours, blocked = time.perf_counter() - began, planner.cost_map() == 127
        blocked = blocked[: np.flatnonzero(~blocked.all(axis=(1, 2)))[-1] + 1]
        np.save(cells := file.with_suffix(".npy"), blocked * np.int8(100))
        voxels = site.points_to_cells(np.vstack(requests)).reshape(-1, 2, 3)
        source = {"PYTHONPATH": f"{os.environ['OFFLOAD_RELEASED']}/src/grid_planner"}
        # With no `site`, the editable install cannot put this checkout's planner first.
        source["PYTHONPATH"] += os.pathsep + str(Path(np.__file__).parents[1])
        command = [sys.executable, "-S", "-c", RELEASED, cells, json.dumps(voxels.tolist())]
        released, their_cost = map(
            float, subprocess.check_output(command, env=os.environ | source).split()
        )
        assert math.isclose(their_cost * site.resolution, cost, rel_tol=1e-5)
        field = np.asfortranarray(np.where(blocked, np.float32(np.inf), np.float32(1)).T)
        find = partial(dijkstra3d.dijkstra, field, compass=True, compass_norm=1.0)
        theirs = sum(seconds_of(find, *ends) for ends in voxels.astype(int).tolist())
        yield name, blocked.size / 1e6, *(1e3 * each / ROUTES for each in (ours, released, theirs))


def _with_ompl(planner: Any, free: Any, ends: Any, kind: str, seconds: float) -> float:
    """It calls back into Python for each state, once a voxel along a line."""
    from ompl import base, geometric

    site = planner.grid
    (left, bottom, low), size = site.origin, site.resolution

    def is_free(state: Any) -> bool:
        z, y = int((state[2] - low) / size), int((state[1] - bottom) / size)
        return free.item(z, y, int((state[0] - left) / size))

    space, bounds = base.RealVectorStateSpace(3), base.RealVectorBounds(3)
    far = site.to_metres(site.width, site.height, int(planner.spans.highs.max()))
    for axis in range(3):
        bounds.setLow(axis, site.origin[axis])
        bounds.setHigh(axis, far[axis] - 1e-6)
    space.setBounds(bounds)
    setup = geometric.SimpleSetup(space)
    setup.setStateValidityChecker(is_free)
    information = setup.getSpaceInformation()
    information.setStateValidityCheckingResolution(size / math.dist(site.origin, far))
    states = [space.allocState() for _ in ends]
    for state, end in zip(states, ends, strict=True):
        state[0], state[1], state[2] = end
    setup.setStartAndGoalStates(*states)
    setup.setOptimizationObjective(base.PathLengthOptimizationObjective(information))
    setup.setPlanner(getattr(geometric, kind)(information))
    setup.solve(seconds)
    return setup.getSolutionPath().length() if setup.haveExactSolutionPath() else math.inf


def sampling(bench: Bench) -> Rows:
    from ompl import util

    kinds = "BITstar", "InformedRRTstar"  # the Python binding of its AORRTC crashes
    yield "Site", "OMPL's planner", f"Found, of {ROUTES}", "Its length over ours: median", "least"
    util.setLogLevel(util.LOG_NONE)
    warm_up_sites()
    for name, flags in SITES.items():
        planner = Planner(load_map(built(bench, flags)))
        free, ratios = planner.cost_map() == 0, []
        for ends in generated.random_requests(planner, ROUTES, SEED):
            began, length = time.perf_counter(), planner.plan(*ends, shorten=True).length
            seconds = 100 * (time.perf_counter() - began)
            ratios.append(
                [_with_ompl(planner, free, ends, kind, seconds) / length for kind in kinds]
            )
        for kind, own in zip(kinds, np.transpose(ratios), strict=True):
            found = own[own < math.inf] if (own < math.inf).any() else own
            yield (
                name,
                kind,
                int((own < math.inf).sum()),
                f"{np.median(found):.3f}",
                f"{found.min():.3f}",
            )


def zones(bench: Bench) -> Rows:
    """No Swiss zone lies over the Davos raster, so twelve small ones are moved onto it."""
    import shapely

    yield "Figure", "Value"
    davos, swiss = "--terrain davosdorf.tif --resolution 5", bench.data / "geo" / SWISS
    seconds = [seconds_of(built, bench, davos, *more) for more in ((), ("--zones", swiss))]
    yield (
        "`offload site` for Davos, s: without zones; with all 1,179",
        "{:.1f}; {:.1f}".format(*seconds),
    )

    site, rng, moved = load_map(built(bench, davos)), np.random.default_rng(SEED), []
    for feature in json.loads(swiss.read_text())["features"]:
        shape = feature["geometry"]
        if shape["type"] == "Polygon" and len(moved) < 12:
            rings = [np.array(ring) for ring in shape["coordinates"]]
            if np.ptp(rings[0], axis=0).max() < 0.01:
                shift = site.anchor[::-1] + rng.uniform(-0.02, 0.02, 2) - rings[0].mean(axis=0)
                shape["coordinates"] = [(ring + shift).tolist() for ring in rings]
                moved.append(feature)
    (file := built(bench, davos).with_suffix(".json")).write_text(json.dumps(moved))
    planner = Planner(site := load_map(zoned := built(bench, davos, "--zones", file)))
    routes = (
        planner.plan(*ends, shorten=True) for ends in generated.random_requests(planner, 200, SEED)
    )
    latitude, longitude, z = site.to_geographic(
        np.vstack([densified(r.points, 2) for r in routes])
    ).T
    height = z - beneath(bench.data / "geo/terrain/davosdorf.tif", longitude, latitude)
    local, least = pyproj.Proj(proj="aeqd", lat_0=46.82, lon_0=9.84, ellps="WGS84"), math.inf
    for shape in (feature["geometry"] for feature in moved):
        outer, *holes = (np.transpose(local(*np.transpose(ring))) for ring in shape["coordinates"])
        limits = shape["layer"]
        low, high = (
            limits[n] - (z - height) * (limits[f"{n}Reference"] != "AGL")
            for n in ("lower", "upper")
        )
        level = (height > low - 10) & (height < high + 10)
        points = shapely.points(*local(longitude[level], latitude[level]))
        least = min(
            least, shapely.distance(shapely.Polygon(outer, holes), points).min(initial=least)
        )
    yield "Nearest that 200 routes come to a zone at its heights, by Shapely, m", least

    start, goal = generated.random_requests(planner, 1, SEED, 2000, 3000)[0]
    pilot = bench.own(Pilot())
    pilot.position, pilot.obeys = start, True
    pilot.start("--map", zoned, roles=("all", "follower"))
    plans, publisher = (
        pilot.listen(PathMessage, "plan", LATCHED),
        pilot.node.create_publisher(String, "zones", LATCHED),
    )
    pilot.navigate(goal)
    delays, circles = [], []

    def whole_plan() -> Any:
        points = messages.points_of(plans[-1]) if plans and plans[-1].poses else None
        return points is not None and math.dist(points[-1], goal) < 1 and plans[-1]

    for trial in range(10):
        time.sleep(1.5)
        before = eventually(whole_plan)
        path = densified(messages.points_of(before), 5)
        place = site.to_geographic(path[[len(path) * (2 + trial % 5) // 9]])[0]
        circles.append({"type": "Point", "coordinates": place[1::-1].tolist()})
        features = [{"geometry": each, "properties": {"radius": 30}} for each in circles]
        began = time.perf_counter()
        publisher.publish(String(data=json.dumps(features)))
        while whole_plan() in (False, before):
            time.sleep(0.002)
        delays.append(1e3 * (time.perf_counter() - began))
    yield (
        "From a message on `zones` to a whole new `plan`, ms: median; most of 10",
        f"{np.median(delays):.0f}; {max(delays):.0f}",
    )


if __name__ == "__main__":
    run_parts("site_peers", __doc__, search, sampling, zones)
