import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from grid_planner import Cancelled, Grid, InvalidMap, PlannerSettings, TimedOut
from map_monitor.depth import DepthModel
from map_monitor.keeper import MapKeeper
from offload_core.cancellation import Cancellation
from offload_core.codes import NoMap
from support import walled


@pytest.mark.parametrize("allow_unknown", [False, True])
def test_occupancy_follows_every_version(allow_unknown):
    rng, keeper = np.random.default_rng(0), MapKeeper(PlannerSettings(allow_unknown=allow_unknown))
    cells = rng.integers(-1, 101, (300, 200), np.int8)
    for _ in range(5):
        y, x = rng.integers(0, 150, 2)
        cells[y : y + 40, x : x + 40] = rng.choice([-1, 0, 100])
        keeper.set(Grid(cells))
        expected = np.mean((cells >= 65) | ((cells < 0) & (not allow_unknown)))
        assert keeper.current().occupancy == pytest.approx(100 * expected)


def test_depth_is_the_papers_regression_and_can_be_refitted():
    keeper = MapKeeper(PlannerSettings())
    keeper.set(walled())
    depth = keeper.current().predicted_depth((1, 1), (4, 5))
    assert depth == pytest.approx(50 * (0.9893 + 0.007 * 0.8))
    assert DepthModel().refitted([0, 10, 20], [1, 1.5, 2]).predict(10, 30) == pytest.approx(25)
    assert DepthModel().refitted([7, 7], [1, 2]).predict(10, 7) == pytest.approx(15)


def test_a_bad_map_fails_requests_until_a_good_one_comes():
    keeper, seen = MapKeeper(PlannerSettings()), []
    keeper.listen(seen.append)
    with pytest.raises(NoMap):
        keeper.current()
    keeper.set(walled())
    keeper.receive(lambda: (Grid([[120]]), "map"))
    with pytest.raises(InvalidMap, match="120"):
        keeper.current()
    keeper.set(walled())
    assert seen == [keeper.current()]


def test_a_map_that_does_not_fit_in_memory_also_puts_the_last_one_out_of_use():
    keeper = MapKeeper(PlannerSettings())
    keeper.set(walled())
    keeper.receive(lambda: (Grid(np.empty(1 << 60, np.int8)), "map"))
    with pytest.raises(InvalidMap, match="MemoryError"):
        keeper.current()


def test_a_slow_build_holds_up_no_reader_past_its_deadline_or_cancel():
    keeper, cancel = MapKeeper(PlannerSettings()), Cancellation()
    keeper.set(walled())
    old, reading, gate = keeper.current(), threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        pool.submit(keeper.receive, lambda: (reading.set(), gate.wait(30), (walled(50), "map"))[2])
        reading.wait()
        assert keeper.latest() is old
        patient, cancelled = (pool.submit(keeper.current, cancel=each) for each in (None, cancel))
        with pytest.raises(TimedOut, match="new map"):
            keeper.current(time.monotonic() + 0.05)
        cancel.set()
        assert isinstance(cancelled.exception(10), Cancelled)
        gate.set()
        assert patient.result().planner.grid.width == 50
