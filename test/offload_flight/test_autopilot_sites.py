"""An autopilot over a site: by latitude and longitude, within its own fence, and home again."""

import json
import math

import numpy as np
import pytest
from offload_interfaces.action import PlanPath
from pymavlink.dialects.v20 import ardupilotmega as mav

from grid_planner import Site
from grid_planner.sites.geodesy import Anchor
from grid_planner.sites.site_files import write_site
from mavlink_vehicle import ALTITUDE, LATITUDE, LONGITUDE, MockVehicle
from ros_support import Pilot
from support import eventually, offload

RULES = "--clearance", 3, "--zone-margin", 2, "--speed", 6, "--acceleration", 4, "--yaw-rate", 3
RULES += "--climb-rate", 4, "--descent-rate", 4
STANDS_AT = np.array([-30.0, 20.0])  # east and north of the anchor


@pytest.fixture
def site(tmp_path):
    anchor = Anchor(*Anchor(LATITUDE, LONGITUDE).to_geographic(*-STANDS_AT))
    made = Site.of_heights(np.full((150, 150), ALTITUDE), 1, (-75, -75), anchor, is_known=True)
    write_site(made, tmp_path / "field.site")
    return tmp_path / "field.site"


def started(own, mock, site):
    return own(Pilot()).start("--map", site, "--autopilot", mock.url, *RULES)


def true_track(mock):
    """East, north and up on the site."""
    north, east, down = np.array(mock.track).T
    return np.column_stack([STANDS_AT + np.column_stack([east, north]) / mock.scale, -down])


def test_it_corrects_its_altitude_keeps_out_of_its_fence_and_lands_at_a_rally_point(own, site):
    mock = own(MockVehicle("ardupilot", "tcp"))
    mock.altitude_error, mock.scale = -4.0, 1.02  # its own metres would be 0.7 m out at the goal
    mock.stored[mav.MAV_MISSION_TYPE_FENCE] = [(mav.MAV_CMD_NAV_FENCE_CIRCLE_EXCLUSION, 4, 0, 17)]
    mock.stored[mav.MAV_MISSION_TYPE_RALLY] = [(mav.MAV_CMD_NAV_RALLY_POINT, 0, 4, 36)]
    pilot = started(own, mock, site)
    result = pilot.navigate((5, 20, ALTITUDE + 5), take_off=True).result(60)
    assert result.error_code == 0, result.error_msg
    track = true_track(mock)
    assert track[-1] == pytest.approx((5, 20, 5), abs=0.25)
    assert np.hypot(*(track[:, :2] - (-13, 20)).T).min() > 5.5
    assert track[abs(track[:, 0] + 30) > 2, 2].min() > 2.9

    mock.charge = 20
    eventually(lambda: pilot.is_in("arrived", "landed at the goal (rally point 1)"), 60)
    assert true_track(mock)[-1] == pytest.approx((6, 24, 0), abs=0.3) and not mock.armed
    refused = pilot.navigate((5, 20, ALTITUDE + 5), take_off=True).result(30)
    assert refused.error_code == PlanPath.Result.LOW_BATTERY and not mock.armed


@pytest.mark.parametrize(("height", "cause"), [(0, "at most 5 m"), (5, "armed before")])
def test_an_altitude_that_cannot_be_corrected_is_refused_until_it_is_given(
    own, site, height, cause
):
    mock = own(MockVehicle("px4", height=height))
    mock.altitude_error = 48.0  # as above the ellipsoid
    pilot = started(own, mock, site)
    result = pilot.navigate((-28, 20, ALTITUDE + 5), take_off=True).result(30)
    assert cause in result.error_msg and "altitude_offset" in result.error_msg and not mock.orders()
    assert pilot.set(altitude_offset=-48.0).successful
    assert pilot.navigate((-28, 20, ALTITUDE + 5), take_off=True).result(60).error_code == 0
    assert true_track(mock)[-1] == pytest.approx((-28, 20, 5), abs=0.25)
    if not height:
        return
    mock.parameters |= {"GF_ACTION": 2, "GF_MAX_HOR_DIST": 30.0, "GF_MAX_VER_DIST": 0.0}
    beyond = (20, 20, ALTITUDE + 5)
    eventually(lambda: "the fence 'autopilot" in pilot.plan(None, beyond).error_msg)


@pytest.mark.long
def test_offload_fly_takes_a_simulator_over_a_site_from_where_it_stands(own, site):
    mock = own(MockVehicle("ardupilot", "tcp", pace=2))
    mock.is_simulated = True
    goal = "--to", LATITUDE, LONGITUDE + 25 / 76_056, "--autopilot", mock.url, *RULES, "--json"
    done = offload("fly", site, "--from", LATITUDE + 1e-4, LONGITUDE, *goal)
    assert done.returncode == 1 and "start it where the route does" in done.stderr
    done = offload("fly", site, "--from", LATITUDE, LONGITUDE, *goal)
    assert done.returncode == 0, done.stderr
    assert (
        json.loads(done.stdout)["min_clearance_m"] > 0.3
        and math.dist(mock.position, (0, 25, 0)) < 0.3
    )
    assert max(abs(north) for north, _, _ in mock.track) > 0.8  # it went round the pillar
