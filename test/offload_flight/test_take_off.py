"""The supervisor's part in an autopilot's take-off, by a driven clock."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from offload_flight.vehicles.vehicle import Manoeuvre, Phase, VehicleState
from simulated import STEP, Box, Sim, beams, wall


class TakingOff(Sim):
    """It climbs at 0.5 m/s toward each top that it is given, and settles there for a second."""

    def __init__(self, *arguments, **options):
        self.tops, self.settled = [], 0.0
        super().__init__(*arguments, start=(1, 4, 0), **options)

    def vehicle(self):
        if self.settled > 1:
            return VehicleState(True)
        return VehicleState(True, Phase.TAKING_OFF if self.position[2] else Phase.ON_GROUND)

    def restart(self):
        super().restart()
        pass_on = self.heard.on_vouch
        self.heard.on_vouch = lambda vouch: (self.climb(vouch), pass_on(vouch))

    def climb(self, vouch):
        if vouch and vouch.manoeuvre is Manoeuvre.TAKE_OFF:
            self.tops.append(top := tuple(vouch.setpoints[0][1:4]))
            self.position = (*self.position[:2], min(self.position[2] + 0.5 * STEP, top[2]))
            self.settled += STEP * (self.position[2] == top[2])


@settings(max_examples=10)
@given(st.floats(0, 3), st.floats(0, 0.5), st.sampled_from([1.0, 2.5]))
@example(0.4, 0.3, 2.5)
@example(2.4, 0.0, 1.0)
def test_a_way_that_is_planned_again_meanwhile_keeps_its_climb(after, planning, acceleration):
    sim = TakingOff(acceleration=acceleration, speed=3.0)
    sim.planning_seconds = planning
    sim.go((11, 4, 1.5), take_off=True)
    sim.until(lambda: sim.tops)
    sim.run(after)
    sim.add(wall(6, 2, 6.5, 6))
    assert sim.finish().error is None and sim.least_gap() > 0.2
    assert all(top[:2] == (1, 4) and 0.9 <= top[2] <= 1 for top in sim.tops)


@pytest.mark.parametrize(("roof", "top"), [(0.85, None), (1.3, 0.7)])
def test_it_stops_short_of_a_roof_and_needs_some_room_under_it(roof, top):
    boxes = [Box((-9, -9, roof), (20, 20, 3), mapped=False)]
    sim = TakingOff(boxes, lidar=beams(elevations=range(0, 91, 6)))
    ended = sim.go((11, 4, top or 0.25), take_off=True)
    sim.until(lambda: ended.done() or sim.tops)
    if top:
        assert sim.tops[0] == pytest.approx((1, 4, top), abs=0.02)
    else:
        assert "no room above" in sim.reason and not sim.tops
