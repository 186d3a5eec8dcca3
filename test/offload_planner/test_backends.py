"""The contract of `Backend`, over everything that implements it."""

import contextlib
import secrets

import numpy as np
import pytest

from cloud_bridge.settings import LinkSettings
from grid_planner import Cancelled, GoalBlocked, GoalOutsideMap, NoPath, Planner, TimedOut
from grid_planner.maps.sensed import Sensed, Slab
from offload_core.cancellation import Cancellation
from offload_core.ros.runtime import Runtime
from offload_core.work_queue import WorkQueue
from offload_planner.assembly import measured_pool
from offload_planner.nodes.other_processes import OtherProcess
from support import Running, noisy, request, save_map, walled

FAR = ((1.0, 1.0, 2.0), (190.0, 190.0, 3.0))


@pytest.fixture(scope="module")
def planner():
    walled_in = np.pad(np.zeros((20, 20)), 1, constant_values=100)
    return Planner(noisy(2000).updated(walled_in, at=(100, 100)))


@pytest.fixture(scope="module", params=["local", "remote", "action"])
def backend(request, planner, server, tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def own(thing):
            return stack.enter_context(contextlib.closing(thing))

        if request.param == "local":
            yield own(WorkQueue(1))
        elif request.param == "remote":
            pool = own(measured_pool(LinkSettings(cloud=(server.address,))))
            assert pool.wait_until_synced(30)
            yield pool.backend(pool.statuses()[0].name)
        else:
            namespace = f"/t{secrets.token_hex(4)}"
            file = save_map(planner.grid, tmp_path_factory.mktemp("map"))
            ros = "--ros-args", "-r", f"__ns:={namespace}"
            own(Running("drone", "--role", "local", "--map", file, *ros)).ready()
            runtime = own(Runtime(ros))
            other = OtherProcess(runtime.node("decision"), "local")
            runtime.start()
            assert other.client.ready(30)
            yield other


def test_it_gives_the_planners_own_route(backend, planner):
    answer = backend.submit(planner, request(*FAR), Cancellation()).result()
    expected = planner.plan(*FAR, shorten=True)
    assert np.array_equal(answer.result.points, expected.points)
    assert (answer.result.cost, answer.result.expanded) == (expected.cost, expected.expanded)
    assert answer.search_seconds > 0


def test_it_plans_on_the_map_and_settings_that_it_is_given(backend, planner):
    fence = Sensed.of(np.array([(5.0, y, 2.0) * 2 for y in np.arange(0, 6, 0.05)]))
    ends = (1.0, 1.0, 2.0), (9.0, 1.0, 2.0)
    versions = [
        planner,
        planner.updated(np.full((50, 1), 100), at=(50, 0)),
        planner.with_sensed(fence, Slab(*ends, 0.5, False)),
        Planner(walled()),
        Planner(walled(), cost_weight=9),
    ]
    costs = [
        backend.submit(each, request(*ends), Cancellation()).result().result.cost
        for each in versions
    ]
    assert costs == [each.plan(*ends).cost for each in versions]
    assert len(set(costs)) == len(versions)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"goal": (10.05, 10.05)}, GoalBlocked),
        ({"goal": (np.nan, 1)}, GoalOutsideMap),
        ({"goal": (11, 11)}, NoPath),
        ({"goal": FAR[1], "seconds": 0.01}, TimedOut),
    ],
)
def test_errors_keep_their_type(backend, planner, options, error):
    assert type(backend.submit(planner, request(**options), Cancellation()).exception(30)) is error


def test_a_cancel_ends_it(backend, planner):
    cancel = Cancellation()
    future = backend.submit(planner, request(*FAR), cancel)
    cancel.set()
    assert isinstance(future.exception(30), Cancelled)
