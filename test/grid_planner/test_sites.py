"""Planning over small random sites, judged by Dijkstra and by brute force."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon

import grid_planner as gp
from cloud_bridge import changes
from grid_planner import MotionSettings, Planner, Site, plan_trajectory
from grid_planner.maps.sensed import Sensed, Slab
from grid_planner.route import densified
from grid_planner.sites import site_files
from grid_planner.sites.geodesy import Anchor
from grid_planner.sites.zones import Level, Zone
from offload_tools.emulation import generated
from support import dijkstra

SQUARE = ((200.0, 100.0), (300.0, 100.0), (300.0, 400.0), (200.0, 400.0))


def field(*zones, **options):
    return Site.of_heights(
        np.full((50, 50), 100.0), 10, (0, 0), Anchor(47, 8), zones=zones, **options
    )


def hills(rng):
    y, x = np.indices((24, 30))
    ground = 500 + rng.uniform(0, 35) * np.sin(x / 4 + rng.uniform(0, 6)) * np.cos(y / 5)
    cover = (rng.random(ground.shape) < 0.03) * rng.uniform(0, 130, ground.shape)
    ground[rng.random(ground.shape) < 0.004] = np.nan
    zones = [
        Zone(
            f"z{n}",
            (tuple(map(tuple, (rng.uniform(0, 240, 2) + rng.uniform(-40, 40, (5, 2))).tolist())),),
            Level(low := float(rng.choice([0, 55, 70]))),
            Level(low + float(rng.choice([5, 40, 900]))),
        )
        for n in range(rng.integers(0, 4))
    ]
    known = rng.random() < 0.7
    site = Site.of_heights(
        ground, 8, (0, 0), Anchor(47, 8), surface=ground + cover, is_known=known, zones=zones
    )
    return site, ground, cover, known


@settings(max_examples=40)
@given(st.integers(0, 2**32))
def test_costs_equal_dijkstras_and_routes_keep_every_rule(seed):
    site, ground, cover, known = hills(rng := np.random.default_rng(seed))
    planner = Planner(site, climb_cost=(climb := float(rng.choice([0, 0, 1.5]))))
    start, goal = generated.random_requests(planner, 1, seed)[0]
    blocked = planner.cost_map()[:28] == 127
    first, last = (tuple(map(int, site.to_voxels(end)))[::-1] for end in (start, goal))
    best = dijkstra(np.zeros(blocked.shape), blocked, first, climb_cost=climb)[last]
    y, x = np.indices(ground.shape).reshape(2, -1) * 8.0
    for shorten in (False, True):
        route = planner.plan(start, goal, shorten=shorten)
        planner.prepare()
        assert route.cost == pytest.approx(8 * best, rel=2e-6) and planner.is_safe(route.points)
        assert route.points[[0, -1]].tolist() == [list(start), list(goal)]
        points = densified(route.points, 1.0)
        if shorten:
            points = np.vstack(
                [
                    points,
                    plan_trajectory(planner.validator, route.points, MotionSettings(8, 3)).points,
                ]
            )
        px, py, pz = points.T[:, :, None]
        aside = np.hypot(
            *(np.maximum(low - at, at - low - 8).clip(0) for low, at in ((x, px), (y, py)))
        )
        over = (pz - np.nan_to_num(ground + cover, nan=np.inf).ravel()).clip(0)
        assert np.hypot(aside, over).min() >= 10 - 1e-6
        height = (
            points[:, 2] - ground[(points[:, 1] // 8).astype(int), (points[:, 0] // 8).astype(int)]
        )
        assert height.max() <= 120 and (known or height.min() >= 40)
        for zone in site.zones:
            level = points[
                (height > zone.floor.metres - 10) & (height < zone.ceiling.metres + 10), :2
            ]
            rim = densified(np.array([*zone.rings[0], zone.rings[0][0]]), 0.5)
            assert not Polygon(rim).contains_points(level).any()
            assert np.linalg.norm(level[:, None] - rim, axis=2).min(initial=99) >= 10


def test_ends_on_the_ground_join_by_vertical_lines_which_are_flown_at_the_climb_rate():
    planner = Planner(field())
    points = planner.plan((55, 55, 100), (455, 255, 100), shorten=True).points
    assert points.tolist() == [[55, 55, 100], [55, 55, 145], [455, 255, 145], [455, 255, 100]]
    rows = plan_trajectory(planner.validator, points, MotionSettings(5, 2.5)).every(0.1)
    assert set(map(tuple, rows[rows[:, 3] < 144.9, 1:3].round(6))) == {(55, 55), (455, 255)}
    assert rows[-1, 0] < 1.1 * (45 / 2.5 + 447 / 5 + 45 / 1.5)
    for low in (
        [(55, 55, 100), (55, 55, 130), (65, 55, 145)],
        [(55, 55, 145), (55, 55, 130), (56, 55, 145)],
    ):
        assert not planner.is_safe(low)


@pytest.mark.parametrize(
    ("site", "start", "goal", "kind", "cause"),
    [
        (
            field(Zone("Prison", (SQUARE,))),
            (55, 55, 100),
            (305, 255, 150),
            gp.GoalBlocked,
            "'Prison'",
        ),
        (
            field(Zone("Prison", (SQUARE,))),
            (255, 255, 100),
            (55, 55, 150),
            gp.StartBlocked,
            "'Prison'",
        ),
        (
            field(Zone("Low", (SQUARE,), ceiling=Level(15))),
            (55, 55, 100),
            (255, 255, 100),
            gp.GoalBlocked,
            "'Low'",
        ),
        (
            field(Zone("Rail", (((250.0, -9.0), (250.0, 999.0)),))),
            (55, 55, 100),
            (455, 55, 100),
            gp.NoPath,
            "'Rail'",
        ),
        (
            field(Zone("Pen", (SQUARE,), is_inclusion=True)),
            (255, 255, 100),
            (55, 55, 150),
            gp.GoalBlocked,
            "outside of the fence",
        ),
        (field(), (55, 55, 100), (455, 55, 230), gp.GoalBlocked, "max_height"),
        (field(), (55, 55, 100), (5, 55, 150), gp.GoalBlocked, "bare_clearance"),
        (field(), (55, 55, 100), (555, 55, 150), gp.GoalOutsideMap, "outside the site"),
        (
            field(surface=np.full((50, 50), 120.0)),
            (55, 55, 100),
            (95, 55, 150),
            gp.StartBlocked,
            "20 m high",
        ),
    ],
)
def test_errors_name_the_zone_or_the_rule(site, start, goal, kind, cause):
    with pytest.raises(kind, match=cause):
        Planner(site).plan(start, goal)


def test_a_zone_that_arrives_round_a_drone_is_left_by_the_shortest_way():
    planner, start, goal = Planner(field()), (215, 150, 165), (215, 455, 165)
    before = planner.plan(start, goal, shorten=True).points
    zoned = planner.for_grid(planner.grid.with_overlay([Zone("Fire", (SQUARE,))]))
    points = zoned.plan(start, goal, shorten=True).points
    assert not zoned.is_safe(before) and zoned.is_safe(points)
    assert points[1, 0] < 190 and math.dist(points[1], start) < 45
    assert plan_trajectory(zoned.validator, points).duration < 1.1 * 380 / 1.5


def test_holes_may_be_flown_in_and_a_polygon_that_crosses_itself_keeps_both_halves():
    hole = ((220.0, 200.0), (280.0, 200.0), (280.0, 300.0), (220.0, 300.0))
    assert Planner(field(Zone("", (SQUARE, hole)))).connects((250, 250, 100), (250, 260, 180))
    tied = Planner(
        field(Zone("", (((100.0, 100.0), (400.0, 400.0), (400.0, 100.0), (100.0, 400.0)),)))
    )
    assert [
        tied.connects((55, 55, 100), (x, y, 150)) for x, y in ((140, 250), (360, 250), (250, 380))
    ] == [False, False, True]


def test_sensed_things_and_a_tolerance():
    crane = Sensed.of(
        np.array(
            [(250.0, y, z, 250.1, y + 1, z + 1) for y in range(200, 300) for z in range(140, 220)]
        )
    )
    planner = Planner(field(), robot_radius=1).with_sensed(
        crane, Slab((0.0,) * 3, (0.0,) * 3, 0.5, False)
    )
    for start in ((55, 250, 165), (248, 250, 165)):
        route = planner.plan(start, (455, 250, 165), shorten=True)
        assert planner.is_safe(route.points) and np.abs(route.points[:, 1] - 250).max() > 50
    assert planner.plan((55, 55, 100), (455, 55, 240), tolerance=30).points[-1, 2] == 215


def test_a_site_survives_its_file_and_the_link_and_damage_is_refused(tmp_path):
    site = hills(np.random.default_rng(3))[0]
    site_files.write_site(site, file := tmp_path / "a.site")
    loaded = gp.load_map(file)
    assert loaded.content_hash == site.content_hash and np.array_equal(loaded.relief, site.relief)
    later = site.with_overlay([Zone("Fire", (SQUARE,))]).with_occupied(np.array([[1, 2, 3]]))
    for base in (None, loaded, gp.Grid([[0]])):
        data = changes.encode(later, base)
        assert changes.apply(changes.decode(data), base).content_hash == later.content_hash
        assert (len(data) < 400) == (base is loaded)
    data = file.read_bytes()
    for damaged in (
        data[:-30],
        data[:400] + bytes(8) + data[408:],
        data.replace(b"\n\x01", b"\n\x02", 1),
        b"",
    ):
        file.write_bytes(damaged)
        with pytest.raises(gp.InvalidMap, match="site"):
            gp.load_map(file)
