import math

import numpy as np
import octomap
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grid_planner as gp
from cloud_bridge import changes
from grid_planner import Grid, Planner, load_map
from grid_planner.errors import UnreadableMap
from grid_planner.maps.clearance import BLOCKED
from support import (
    BARE,
    DATA,
    KINDS,
    cells_along,
    dijkstra,
    needs_data,
    obstacle_distance,
    random_cells,
)

seeds = st.integers(0, 2**32)
settings = st.fixed_dictionaries(
    {
        "robot_radius": st.sampled_from([0, 0, 0.8]),
        "inflation_radius": st.sampled_from([0, 2.5]),
        "cost_weight": st.sampled_from([2.0, 0.37]),
        "climb_cost": st.sampled_from([0, 0, 0.3, 100]),
        "heuristic": st.sampled_from(["octile", "euclidean"]),
    }
)


def low_wall():
    cells = np.zeros((12, 40, 40), np.int8)
    cells[:4, :36, 20] = 100
    return Grid(cells, 0.5, origin=(0, 0, -1))


@given(seeds, st.sampled_from(KINDS), settings, st.booleans())
def test_it_finds_dijkstras_cost_after_a_change(seed, kind, options, prepared):
    rng = np.random.default_rng(seed)
    shape = rng.choice([rng.integers(1, 22, 3), (9, 70, 4)])
    planner = Planner(Grid(random_cells(rng, shape, kind), 1.0), **options)
    size = rng.integers(1, np.minimum(shape, 4) + 1)
    planner = planner.updated(
        random_cells(rng, size, kind), at=rng.integers(0, shape - size + 1)[::-1]
    )
    if prepared:
        planner.prepare()
    costs = Planner(Grid(planner.grid.cells, 1.0), **options).cost_map()
    assert np.array_equal(costs, planner.cost_map())
    if (blocked := costs == BLOCKED).all():
        return
    start, *goals = map(tuple, rng.choice(np.argwhere(~blocked), 6))
    best = dijkstra(costs, blocked, start, options["cost_weight"], options["climb_cost"])
    for goal in goals:
        ends = [np.add(cell[::-1], rng.random(3)) for cell in (start, goal)]
        ends = [end if planner.is_safe([end]) else np.floor(end) + 0.5 for end in ends]
        assert planner.connects(*ends) == math.isfinite(best[goal])
        for shorten in (False, True) if math.isfinite(best[goal]) else ():
            route = planner.plan(*ends, shorten=shorten)
            assert route.cost == pytest.approx(best[goal], rel=1e-6)
            assert np.array_equal(route.points[[0, -1]], ends)
            assert (
                planner.grid.cells[cells_along(planner.grid, route.points)].view(np.uint8) < 65
            ).all()
            assert planner.is_safe(route.points)


@given(seeds, st.floats(0, 0.5), st.floats(0, 1.2))
def test_blocking_and_inflation_follow_the_distance_in_three_dimensions(seed, robot, inflation):
    cells = random_cells(np.random.default_rng(seed), (9, 8, 7), "plateaus")
    distance = obstacle_distance((cells >= 65) | (cells < 0), 0.13)
    raised = np.where(distance <= inflation, np.rint(98 * np.exp(-3 * (distance - robot))), 0)
    expected = np.where((distance == 0) | (distance < robot), BLOCKED, np.maximum(raised, cells))
    planner = Planner(Grid(cells, 0.13), robot_radius=robot, inflation_radius=inflation)
    assert np.array_equal(planner.cost_map(), expected)


def test_it_climbs_a_low_wall_unless_a_ceiling_or_the_cost_forbids():
    def top(**options):
        return (
            Planner(low_wall(), **options)
            .plan((5, 2, 0), (15, 2, 0), shorten=True)
            .points[:, 2]
            .max()
        )

    assert top() > 1.25
    assert top(ceiling=1.0) < 1.0
    assert top(climb_cost=50) < 0.5
    with pytest.raises(gp.StartBlocked, match="below the floor"):
        top(floor=0.5)
    with pytest.raises(gp.StartOutsideMap, match=r"\(x, y, z\) on a voxel map"):
        Planner(low_wall()).plan((5, 2), (15, 2, 0))


def test_a_start_just_above_a_roof_leaves_upward():
    planner = Planner(low_wall(), robot_radius=0.6, inflation_radius=0)
    points = planner.plan((10.25, 5.25, 1.25), (10.25, 5.25, 4.25)).points
    assert planner.is_safe(points)
    assert np.ptp(points, axis=0).tolist() == [0, 0, 3]


def test_a_line_through_an_edge_of_a_voxel_is_not_safe():
    cells = np.zeros((2, 2, 2), np.int8)
    cells[1, 0, 0] = 100
    planner = Planner(Grid(cells, 1.0), **BARE)
    assert not planner.is_safe([(0.5, 0.5, 0.5), (1.5, 1.5, 1.5)])
    assert planner.is_safe([(0.5, 0.5, 0.5), (1.5, 1.5, 0.5)])
    assert not planner.is_safe([(0.5, 0.5), (1.5, 1.5)])


def test_voxel_maps_sync_by_tile_and_when_they_grow():
    first = low_wall()
    second = first.with_obstacles(np.array([[1.2, 2.2, 3.2], [1e9, 0, 0]]))
    third = Grid(
        np.pad(second.cells, ((3, 0), (0, 0), (2, 0)), constant_values=-1), 0.5, (-1, 0, -2.5)
    )
    assert np.argwhere(second.cells != first.cells).tolist() == [[8, 4, 2]]
    held = changes.apply(changes.decode(changes.encode(first, None)), None)
    for base, grid in ((first, second), (second, third)):
        held = changes.apply(changes.decode(change := changes.encode(grid, base)), held)
        assert (held.content_hash, len(change) < 150) == (grid.content_hash, True)


@needs_data
@pytest.mark.parametrize("name", ["Simple", "Complex", "DA1"])
def test_moving_ai_scenarios_have_their_published_length(name):
    rows = np.loadtxt(DATA / f"voxel/{name}.3dmap.3dscen", skiprows=2)[::200]
    planner = Planner(load_map(DATA / f"voxel/{name}.3dmap"), **BARE)
    costs = [planner.plan(row[:3] + 0.5, row[3:6] + 0.5).cost for row in rows]
    assert costs == pytest.approx(rows[:, 6], rel=1e-6)


@pytest.fixture
def tree_file(tmp_path):
    tree = octomap.OcTree(0.5)
    tree.updateNodes((np.indices((4, 4, 4)).reshape(3, -1).T + 0.5) / 2, True)  # pruned to one leaf
    tree.updateNode(np.array([-0.75, 0.25, 0.25]), False)
    tree.writeBinary(str(tmp_path / "é.bt"))
    return tmp_path / "é.bt"


def test_pruned_leaves_are_filled_and_unseen_space_is_unknown(tree_file):
    grid, expected = load_map(tree_file), np.full((4, 4, 6), -1)
    expected[:, :, 2:], expected[0, 0, 0] = 100, 0
    assert (grid.cells.tolist(), grid.origin, grid.resolution) == (
        expected.tolist(),
        (-1, 0, 0),
        0.5,
    )


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-3], lambda b: b + b"\xff" * 999, lambda b: b[:30]]
)
def test_a_damaged_tree_is_refused(tree_file, damage):
    tree_file.write_bytes(damage(tree_file.read_bytes()))
    with pytest.raises(UnreadableMap):
        load_map(tree_file)


@needs_data
@pytest.mark.parametrize("name", ["geb079", "power_plant"])
def test_real_trees_agree_with_octomaps_own_lookup(name):
    grid, tree = load_map(DATA / f"voxel/{name}.bt"), octomap.OcTree(1.0)
    tree.readBinary(str(DATA / f"voxel/{name}.bt"))
    voxels = np.random.default_rng(0).integers(0, grid.shape, (20_000, 3))
    labels = tree.getLabels(grid.origin + (voxels[:, ::-1] + 0.5) * grid.resolution)
    assert np.array_equal(grid.cells[tuple(voxels.T)], np.where(labels == 1, 100, labels))


def test_numpy_files(tmp_path):
    file, walls = tmp_path / "a.npy", low_wall().cells
    for saved in (walls, walls > 0, np.asfortranarray(walls, float)):
        np.save(file, saved)
        assert np.array_equal(load_map(file).cells, walls)
    for saved, cause in (
        (walls // 100, "which means 1%"),
        (np.array([{}]), "not a plain NumPy array"),
    ):
        np.save(file, saved)
        with pytest.raises(UnreadableMap, match=cause):
            load_map(file)


@pytest.mark.parametrize(
    "text", ["voxel 9000 9000 9000\n", "voxel 2 2 2\n0 0 2\n", "voxel 2 2 2\n0 0\n", ""]
)
def test_broken_3dmap_files_are_refused(tmp_path, text):
    (tmp_path / "a.3dmap").write_text(text)
    with pytest.raises(UnreadableMap, match=r"a\.3dmap"):
        load_map(tmp_path / "a.3dmap")
