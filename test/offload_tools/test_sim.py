import json
import os

import numpy as np
import pytest

from grid_planner import Grid, PlanningError
from offload_tools.sim.gazebo import find_gazebo
from offload_tools.sim.solids import Solids
from support import obstacle_distance, offload, random_cells, save_map


@pytest.mark.parametrize("shape", [(30, 30), (8, 9, 10)])
def test_the_boxes_are_exactly_the_obstacles(shape):
    cells = random_cells(np.random.default_rng(1), shape, "plateaus")
    cells[2:6, 3:7] = 100
    grid = Grid(cells, 0.5, (3, 4, 0), yaw=1.0)
    solids, expected = Solids(grid, 65, None), obstacle_distance(grid.cells >= 65, 0.5)
    assert 0 < len(solids.boxes) < np.count_nonzero(grid.cells >= 65)
    for index in np.ndindex(shape):
        point = (*grid.to_metres(*np.add(index[::-1], 0.5)), 1.0)[:3]
        assert solids.distance(np.array(point)) == pytest.approx(expected[index], abs=1e-9)


def test_without_gazebo_it_prints_the_command_that_installs_it(tmp_path):
    done = offload("fly", env=os.environ | {"OFFLOAD_GAZEBO": str(tmp_path)})
    assert (done.returncode, "-c conda-forge gz-sim9" in done.stderr) == (1, True)


def test_a_flight_goes_round_an_obstacle_that_only_the_lidar_knows(tmp_path):
    try:
        find_gazebo()
    except PlanningError:
        pytest.skip("Gazebo is not installed")
    file = save_map(Grid(np.pad(np.zeros((78, 198)), 1, constant_values=100), 0.1), tmp_path)
    done = offload(
        "fly",
        file,
        *["--start", "2", "4", "--goal", "16", "4", "--headless", "--json", "--gif", "f.gif"],
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["reached"] and result["replans"] >= 1 and result["min_clearance_m"] > 0.1
    assert "the link is down" in done.stderr and (tmp_path / "f.gif").stat().st_size > 10_000
