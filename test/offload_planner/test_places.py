"""The contract of `Place`, over everything that implements it."""

import contextlib
import secrets

import numpy as np
import pytest
from offload_interfaces.action import PlanPath

from grid_planner import Cancelled, GoalBlocked, GoalOutsideMap, NoPath, Planner, TimedOut
from mos_monitor.fleet import Fleet
from offload_core.cancellation import Cancellation
from offload_core.settings import LinkSettings
from offload_core.work_queue import WorkQueue
from offload_planner.nodes.action_places import ActionPlace
from offload_tools.client import Client
from support import Running, noisy, request, save_map

FAR = ((1.0, 1.0, 2.0), (190.0, 190.0, 3.0))


@pytest.fixture(scope="module")
def planner():
    walled_in = np.pad(np.zeros((20, 20)), 1, constant_values=100)
    return Planner(noisy(2000).updated(walled_in, at=(100, 100)))


@pytest.fixture(scope="module", params=["local", "remote", "action"])
def place(request, planner, server, tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def own(thing):
            return stack.enter_context(contextlib.closing(thing))

        if request.param == "local":
            yield own(WorkQueue(1))
        elif request.param == "remote":
            fleet = own(Fleet(LinkSettings(cloud=(server.address,))))
            assert fleet.wait_until_synced(30)
            yield fleet.place(fleet.statuses()[0])
        else:
            namespace = f"/t{secrets.token_hex(4)}"
            file = save_map(planner.grid, tmp_path_factory.mktemp("map"))
            own(Running("drone", "--map", file, "--ros-args", "-r", f"__ns:={namespace}")).ready()
            yield ActionPlace(own(Client(namespace)).action("local/plan_path", PlanPath))


def test_it_gives_the_planners_own_route(place, planner):
    answer = place.submit(planner, request(*FAR), Cancellation()).result()
    expected = planner.plan(*FAR, shorten=True)
    assert np.array_equal(answer.route.points, expected.points)
    assert (answer.route.cost, answer.route.expanded) == (expected.cost, expected.expanded)
    assert answer.search_seconds > 0


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"goal": (10.05, 10.05)}, GoalBlocked),
        ({"goal": (np.nan, 1)}, GoalOutsideMap),
        ({"goal": (11, 11)}, NoPath),
        ({"goal": FAR[1], "seconds": 0.01}, TimedOut),
    ],
)
def test_errors_keep_their_type(place, planner, options, error):
    assert type(place.submit(planner, request(**options), Cancellation()).exception(30)) is error


def test_a_cancel_ends_it(place, planner):
    cancel = Cancellation()
    future = place.submit(planner, request(*FAR), cancel)
    cancel.set()
    assert isinstance(future.exception(30), Cancelled)
