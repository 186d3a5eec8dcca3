"""Sites from files, judged against those files by PROJ and plain arithmetic."""

import json
import math
import zipfile

import numpy as np
import pyproj
import pytest
import rasterio
from std_msgs.msg import String

from grid_planner import InvalidMap, Planner, load_map
from grid_planner.route import densified
from grid_planner.sites.geodesy import Anchor
from grid_planner.sites.zones import SKY, Level
from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED
from offload_geo.building import Sources, build_site, lay_out
from offload_geo.clouds import Cloud
from offload_geo.rasters import Raster
from offload_geo.sources import Reading
from offload_geo.zone_files import read_zones, zones_in
from offload_tools.emulation import generated
from ros_support import Pilot, Waypoint
from support import DATA, eventually, needs_data, offload

GEO = DATA / "geo"
RING = [[9.001, 47.001], [9.002, 47.001], [9.002, 47.002]]


def raster(file, values, corner=(500_000, 5_205_500), size=2.0, crs=32632, **reading):
    shape = {"height": len(values), "width": len(values[0]), "count": 1, "dtype": "float32"}
    place = {"crs": crs, "transform": rasterio.Affine(size, 0, corner[0], 0, -size, corner[1])}
    with rasterio.open(file, "w", nodata=-9999, **shape, **place) as made:
        made.write(np.float32(values), 1)
    return Raster(file, Reading(**reading))


def built(sources, *terms):
    return build_site(sources, lay_out(sources, *terms), lambda _name: None)


@pytest.mark.parametrize("place", [(47, 8), (78.2, 15.6), (-45, -70), (-17, 179.99), (0, -180)])
def test_positions_are_true_and_round_trip_across_20_km(place):
    x, y = np.random.default_rng(0).uniform(-10_000, 10_000, (2, 50))
    north, east = Anchor(*place).to_geographic(x, y)
    bearing, _, metres = pyproj.Geod(ellps="WGS84").inv(
        [place[1]] * 50, [place[0]] * 50, east, north
    )
    assert np.abs(metres * np.exp(1j * np.radians(bearing)) - (y + 1j * x)).max() < 0.02
    assert np.abs(np.subtract(Anchor(*place).to_local(north, east), (x, y))).max() < 1e-6


def test_tiles_join_a_mast_is_kept_and_a_void_is_an_obstacle(tmp_path):
    tiles = [
        raster(tmp_path / f"{n}.tif", np.full((150, 75), 400), (500_000 + 150 * n, 5_205_500))
        for n in (0, 1)
    ]
    surface = np.full((600, 600), 400.0)
    surface[201, 203], surface[400, 400] = 487.3, -9999
    site = built(Sources(tiles, [raster(tmp_path / "s.tif", surface, size=0.5)]), (), 10.0)
    assert site.surface()[1:-1, 1:-1].max() == 487.5
    assert np.isnan(site.ground_at(*np.mgrid[-135:136:10, -135:136:10])).sum() in (1, 2)


@pytest.mark.parametrize(
    ("options", "flag", "settled", "ground"),
    [
        ({"crs": None}, "--crs", {}, None),
        ({"crs": 4326}, "--crs", {}, None),
        ({"crs": 4979, "corner": (9, 47), "size": 1e-4}, "--shift", {"shift": -48.0}, 352),
        ({"crs": 2263, "corner": (1e6, 2e5), "size": 10}, "--height-unit", {"unit": "ft"}, 122),
    ],
)
def test_what_cannot_be_placed_is_refused_with_the_flag_that_settles_it(
    tmp_path, options, flag, settled, ground
):
    with pytest.raises(InvalidMap, match=flag):
        raster(tmp_path / "a.tif", np.full((40, 40), 400), **options)
    reading = Reading(**settled or {"crs": "EPSG:32632"})
    site = built(Sources([Raster(tmp_path / "a.tif", reading)]))
    assert site.ground_at(0, 0) == pytest.approx(ground or 400, abs=0.2)


def test_sources_that_disagree_and_a_site_that_is_too_large_are_refused(tmp_path):
    low, high = (raster(tmp_path / f"{z}.tif", np.full((40, 40), z)) for z in (400, 448))
    for sources in (
        Sources([low, high]),
        Sources([low], [high]),
        Sources([high], [low]),
        Sources([low], (), [high]),
    ):
        with pytest.raises(InvalidMap, match="--shift"):
            built(sources)
    with pytest.raises(InvalidMap, match=r"a resolution of 2\.5 m fits"):
        lay_out(Sources([low]), (47, 9, 47.09, 9.12), 1.0)


def test_every_form_of_zone(tmp_path):
    limits = {"uomDimensions": "FT", "lowerLimit": "100", "lowerVerticalReference": "AGL"}
    limits |= {"upperLimit": 5000, "upperVerticalReference": "AMSL"}
    shape = {"type": "Circle", "center": [9, 47], "radius": 1000}
    listed = [
        {"name": kind, "restriction": kind, "geometry": [limits | {"horizontalProjection": shape}]}
        for kind in ("PROHIBITED", "NO_RESTRICTION")
    ]
    (zone,) = zones_in(json.dumps({"UASZoneList": listed}))
    assert (zone.floor, zone.ceiling) == (Level(30.48), Level(1524, False))
    assert np.hypot(*Anchor(47, 9).to_local(*zone.rings[0].T[::-1])) == pytest.approx(
        304.9, abs=0.1
    )
    text = " ".join(f"{x},{y},0" for x, y in RING)
    kml = f"<kml><Placemark><name>A</name><Polygon><outerBoundaryIs><LinearRing><coordinates>{text}"
    kml += "</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark></kml>"
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", kml)
    plan = {"geoFence": {"polygons": [{"inclusion": True, "polygon": [p[::-1] for p in RING]}]}}
    found = read_zones(tmp_path / "a.kmz") + zones_in(json.dumps(plan))
    found += zones_in(json.dumps({"type": "MultiPolygon", "coordinates": [[RING]]}))
    assert [zone.is_inclusion for zone in found] == [False, True, False]
    assert all(z.rings[0][:3].tolist() == RING and z.ceiling.metres == SKY for z in found)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "7",
        "[" * 100_000,
        '{"type": "Point", "coordinates": [9, 47]}',
        '{"type": "Polygon", "coordinates": [[[500000, 5200000]]]}',
        '{"type": "Polygon", "coordinates": []}',
        '{"type": "Polygon", "coordinates": [[[9, 47]]], '
        '"layer": {"upper": 9, "upperReference": "WGS84"}}',
    ],
    ids=range(7),
)
def test_a_zone_that_cannot_be_read_is_never_dropped(text):
    with pytest.raises(InvalidMap, match="the zone"):
        zones_in(text)


@needs_data
@pytest.mark.parametrize(
    ("name", "size"), [("davosdorf.tif", 10.0), ("portland-ned-nodata.tif", 10.0)]
)
def test_routes_over_real_terrain_keep_to_the_band_in_the_source_file(name, size):
    planner = Planner(site := built(Sources([Raster(GEO / "terrain" / name, Reading())]), (), size))
    routes = (planner.plan(*ends, shorten=True) for ends in generated.random_requests(planner, 20))
    north, east, z = site.to_geographic(np.vstack([densified(r.points, 2.0) for r in routes])).T
    with rasterio.open(GEO / "terrain" / name) as source:
        x, y = pyproj.Transformer.from_crs(4326, source.crs, always_xy=True).transform(east, north)
        heights = z - source.read(1)[rasterio.transform.rowcol(source.transform, x, y)]
    assert heights.min() >= 40 and heights.max() <= 120


@needs_data
def test_real_zones_and_clouds():
    counts = {file.name: len(read_zones(file)) for file in (GEO / "zones").iterdir()}
    assert counts["swiss-ed318-2025-03.json"] == 1179 and all(counts.values())
    site = built(Sources(clouds=[Cloud(GEO / "lidar/autzen_trim.laz", Reading())]))
    assert site.surface().max() == pytest.approx(520.51 * 0.3048, abs=0.26)
    assert not load_map(GEO / "lidar/fast-lio-mid360-scans.pcd", 2.0, (5, 5, 0)).flat


def test_from_the_commands_to_a_flight_that_a_zone_turns(own, tmp_path, server):
    raster(tmp_path / "ground.tif", np.full((200, 200), 400))
    file = tmp_path / "a.site"
    assert offload("site", file, "--terrain", tmp_path / "ground.tif").returncode == 0
    site = load_map(file)
    (south, west), (north, east) = (site.anchor.to_geographic(x, 0.0) for x in (-150.0, 150.0))
    ends = "--from", south, west, "--to", north, east, 60, "--export", tmp_path / "a.geojson"
    done = offload(
        "plan",
        file,
        *ends,
        "--json",
        "--png",
        tmp_path / "a.png",
        "--cloud",
        f"127.0.0.1:{server.port}",
    )
    result = json.loads(done.stdout)
    assert result["planned_by"] == "cloud" and result["geo_points"][-1] == pytest.approx(
        [north, east, 460]
    )
    exported = json.loads((tmp_path / "a.geojson").read_text())["features"][0]["geometry"]
    assert exported["coordinates"][0] == pytest.approx([west, south, 400])

    pilot = own(Pilot())
    pilot.position, zones = (
        (-150.0, 0.0, 450.0),
        pilot.node.create_publisher(String, "zones", LATCHED),
    )
    pilot.start("--map", file, roles=("all", "follower"))
    pilot.navigate(Waypoint(pose=messages.pose_stamped((east, north, 50), "wgs84")))
    eventually(lambda: pilot.command[0] > 1 and pilot.plans and len(pilot.plans[-1].poses) == 2)
    zones.publish(String(data="{"))
    eventually(lambda: pilot.is_in("waiting", "`zones`") and pilot.speed == 0)
    disc = {"type": "Point", "coordinates": site.anchor[::-1], "extent": {"radius": 50}}
    zones.publish(String(data=json.dumps(disc)))
    eventually(lambda: len(pilot.plans[-1].poses) > 2)
    path = messages.points_of(pilot.plans[-1])
    assert math.dist(path[-1], (150, 0, 450)) < 0.01
    assert np.hypot(*densified(path, 1.0).T[:2]).min() >= 60
