from pathlib import Path

from grid_planner import PlannerSettings
from offload_planner.settings import DecisionSettings
from offload_tools.emulation.emulated_link import Conditions
from offload_tools.emulation.rig import Rig, RiggedDrone
from support import eventually, walled


def test_closed_drones_leave_no_sockets_behind(own):
    def sockets():
        return sum("socket:" in str(fd.resolve()) for fd in Path("/proc/self/fd").iterdir())

    rig, counts = own(Rig(Conditions(1))), []
    for _ in range(3):
        with RiggedDrone(rig.link, 1, PlannerSettings(), DecisionSettings()) as drone:
            drone.show(walled())
            assert drone.client.timed((1, 1), (9, 1))[0].cost > 0
        counts.append(sockets())
    eventually(lambda: sockets() <= counts[0])  # Zenoh closes its own in the background
