import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grid_planner as gp
from grid_planner import Grid, Planner
from grid_planner.maps.clearance import BLOCKED
from support import BARE, cells_along, obstacle_distance, random_cells, walled

seeds = st.integers(0, 2**32)


def scattered(seed, side=50, count=12):
    rng, cells = np.random.default_rng(seed), np.zeros((side, side), np.int8)
    for y, x, height, width in rng.integers([0, 0, 1, 1], [side, side, 6, 6], (count, 4)):
        cells[y : y + height, x : x + width] = 100
    return rng, cells


@given(seeds, st.floats(0, 0.6), st.floats(0, 3), st.booleans())
def test_blocking_and_inflation_follow_the_distance_to_obstacles(seed, robot, inflation, unknown):
    rng = np.random.default_rng(seed)
    cells = random_cells(rng, rng.choice([(30, 30), (300, 3), (2, 300)]), "plateaus")
    options = {"robot_radius": robot, "inflation_radius": inflation, "allow_unknown": unknown}
    obstacles = (cells >= 65) | ((cells < 0) & (not unknown))
    distance = obstacle_distance(obstacles, 0.07)
    raised = np.where(distance <= inflation, np.rint(98 * np.exp(-3 * (distance - robot))), 0)
    expected = np.where(obstacles | (distance < robot), BLOCKED, np.maximum(raised, cells))
    assert np.array_equal(Planner(Grid(cells, 0.07), **options).cost_map(), expected)


@given(seeds)
def test_shortening_keeps_the_clearance_and_adds_no_length(seed):
    rng, cells = scattered(seed)
    planner = Planner(Grid(cells, 0.1), robot_radius=0.12, inflation_radius=0.6)
    distance = np.minimum(obstacle_distance(cells > 0, 0.1), 0.6)
    ends = (rng.choice(np.argwhere(planner.cost_map() != BLOCKED), 2)[:, ::-1] + 0.5) * 0.1
    if planner.connects(*ends):
        plain, short = planner.plan(*ends), planner.plan(*ends, shorten=True)
        kept = distance[cells_along(planner.grid, plain.points + 1e-9)].min()
        assert distance[cells_along(planner.grid, short.points + 1e-9)].min() >= kept - 0.075
        assert short.length <= plain.length + 1e-9
        assert short.cost == plain.cost


def test_shortening_makes_one_line_across_open_ground():
    planner = Planner(Grid(np.zeros((100, 100), np.int8), 0.1))
    assert planner.plan((0.3, 0.4), (9.1, 3.3), shorten=True).points.tolist() == [
        [0.3, 0.4],
        [9.1, 3.3],
    ]


def test_the_way_out_of_a_margin_is_the_shortest():
    route = Planner(walled(), inflation_radius=0).plan((4.95, 2.05), (1.05, 2.05))
    assert route.length == pytest.approx(3.9)
    assert route.cost == pytest.approx(0.1 * (3 + 2 + 37))


def test_origin_and_yaw_place_the_path_in_the_maps_frame():
    level = Planner(walled()).plan((1.02, 1.03), (9.01, 1.04))
    turned = Planner(Grid(walled().cells, 0.1, origin=(5, -2, 0), yaw=math.pi / 2))
    route = turned.plan((5 - 1.03, -2 + 1.02), (5 - 1.04, -2 + 9.01))
    assert route.cost == level.cost
    assert route.points == pytest.approx(level.points[:, ::-1] * (-1, 1) + (5, -2))


def test_start_and_goal_may_share_a_cell():
    route = Planner(walled()).plan((1.01, 1.02), (1.03, 1.04))
    assert (route.cost, route.points.tolist()) == (0, [[1.01, 1.02], [1.03, 1.04]])


def test_height_goes_evenly_from_start_to_goal():
    points = Planner(walled()).plan((1, 1, 2), (9, 1, 6)).points
    along = np.cumsum([0, *np.hypot(*np.diff(points[:, :2], axis=0).T)])
    assert points[:, 2] == pytest.approx(2 + 4 * along / along[-1])


def test_ends_on_the_very_edge_of_their_cells_graze_nothing():
    cells = np.zeros((8, 12), np.int8)
    cells[3, 5] = 100
    planner = Planner(Grid(cells, 1.0), **BARE)
    assert planner.is_safe(planner.plan((5, 5), (8, 2)).points)


@pytest.mark.parametrize(
    ("points", "safe"),
    [
        ([(0.5, 0.5), (2.5, 0.5), (2.5, 2.5)], True),
        ([(0.5, 0.5), (2.5, 2.5)], False),
        ([(0.5, 1.5), (1.5, 0.5)], False),
        ([(0.5, 0.5), (3.5, 0.5)], False),
        ([(1.5, 1.5), (0.5, 1.5)], False),
        ([(0.5, 0.5), (math.nan, 0.5)], False),
        (np.empty((0, 2)), False),
    ],
)
def test_the_validator(points, safe):
    assert Planner(Grid([[0, 0, 0], [0, 100, 0], [0, 0, 0]], 1.0), **BARE).is_safe(points) == safe


@pytest.mark.parametrize(
    ("start", "goal", "error", "cause"),
    [
        ((-0.01, 1), (9, 1), gp.StartOutsideMap, "outside the map"),
        ((1, 1), (5e6, 1), gp.GoalOutsideMap, "outside the map"),
        ((1, 1), (math.nan, 1), gp.GoalOutsideMap, "nan"),
        ((1, 1, math.inf), (9, 1), gp.StartOutsideMap, "finite"),
        ((5.05, 1), (9, 1), gp.StartBlocked, "inside an obstacle"),
        ((1, 1), (5.05, 1), gp.GoalBlocked, "inside an obstacle"),
        ((1, 1), (5.2, 1), gp.GoalBlocked, "robot_radius"),
        ((1, 1), (9.95, 9.95), gp.GoalBlocked, "unknown"),
    ],
)
def test_bad_requests_name_their_cause(start, goal, error, cause):
    with pytest.raises(error, match=cause):
        Planner(walled().updated([[-1]], at=(99, 99))).plan(start, goal)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Grid([1, 2]),
        lambda: Grid([[1, 2], [3]]),
        lambda: Grid([[101]]),
        lambda: Grid(np.array([[255]], np.uint8)),
        lambda: Grid([[0.5]]),
        lambda: Grid([[math.nan]]),
        lambda: Grid([[True]]),
        lambda: Grid(np.zeros((0, 3))),
        lambda: Grid([[0]], resolution=0),
        lambda: Grid([[0]], origin=(math.nan, 0, 0)),
        lambda: Grid(np.broadcast_to(0, (20_000, 20_000))),
        lambda: walled().updated([[0, 0]], at=(99, 0)),
        lambda: walled().updated([[0]], at=(1.5, 0)),
    ],
)
def test_malformed_grids_are_refused(make):
    with pytest.raises(gp.InvalidMap):
        make()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"robot_radius": -1}, "robot_radius must be a number from 0 to 100 m"),
        ({"cost_weight": math.nan}, "cost_weight"),
        ({"robot_raduis": 1}, "did you mean robot_radius"),
        ({"heuristic": "manhattan"}, "one of octile, euclidean"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(gp.InvalidSetting, match=cause):
        Planner(walled(), **options)


def test_a_grid_is_a_snapshot_named_by_its_content():
    cells = np.zeros((300, 300), np.int8)
    grid = Grid(cells)
    blank = grid.content_hash
    cells[70, 200] = 9
    assert not grid.cells.any()
    assert grid.updated([[9]], at=(200, 70)).content_hash == Grid(cells).content_hash != blank
    assert Grid(cells).following(grid).content_hash == Grid(cells).content_hash
    assert Grid(cells, 0.1).content_hash != Grid(cells).content_hash


@given(seeds)
def test_obstacle_points_occupy_exactly_their_cells(seed):
    rng = np.random.default_rng(seed)
    expected = np.zeros(rng.integers(1, 300, 2), np.int8)
    points = rng.uniform(-20, 320, (rng.integers(0, 40), 3))
    marked = Grid(expected, 1.0).with_obstacles(points)
    for x, y in np.floor(points[:, :2]).astype(int):
        if 0 <= y < expected.shape[0] and 0 <= x < expected.shape[1]:
            expected[y, x] = 100
    assert np.array_equal(marked.cells, expected)
