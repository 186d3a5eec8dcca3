"""Writes a Gazebo world: the obstacles, a walker, and a quadcopter with four rotors and a lidar."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from string import Template

from grid_planner import Grid
from offload_tools.sim.solids import Solids

HULL_RADIUS = 0.17  # to a rotor's tip
LIDAR_FRAME, LIDAR_POSE = "lidar", (0.05, 0.0, 0.06, 0.0, 0.0, math.pi / 2)
WALKER_RADIUS, WALKER_HEIGHT = 0.25, 3.0
_ARM = 0.08
# Each rotor's place, and whether it turns anticlockwise.
_ROTORS = ((_ARM, -_ARM, True), (-_ARM, _ARM, True), (_ARM, _ARM, False), (-_ARM, -_ARM, False))
_TEMPLATES = Path(__file__).parent


def write_world(
    folder: Path,
    grid: Grid,
    solids: Solids,
    start: Sequence[float],
    walker: Sequence[float] | None,
    speed: float,
) -> Path:
    """Write the world's files into a folder, and return the one that Gazebo opens."""

    def filled(name: str, **values: object) -> str:
        return Template((_TEMPLATES / name).read_text()).substitute(values)

    rotors, mixing = [], []
    for number, (x, y, anticlockwise) in enumerate(_ROTORS):
        rotors.append(
            filled(
                "rotor.sdf.in", number=number, x=x, y=y, turning="ccw" if anticlockwise else "cw"
            )
        )
        mixing.append(filled("mixing.sdf.in", number=number, direction=1 if anticlockwise else -1))
    (folder / "obstacles.obj").write_text(solids.mesh())
    shape = "<mesh><uri>obstacles.obj</uri></mesh>" if len(solids.boxes) else "<empty/>"
    place = walker and "{} {} {}".format(*walker)
    size = {"radius": WALKER_RADIUS, "height": WALKER_HEIGHT}
    text = filled(
        "world.sdf.in",
        speed=speed,
        origin="{} {} {} 0 0 {}".format(*grid.origin, grid.yaw),
        ground=f"{grid.width * grid.resolution / 2} {grid.height * grid.resolution / 2} -0.05",
        ground_size=f"{grid.width * grid.resolution} {grid.height * grid.resolution} 0.1",
        obstacles=shape,
        start="{} {} {}".format(*start),
        walker=filled("walker.sdf.in", start=place, **size) if walker else "",
        lidar_pose=" ".join(map(str, LIDAR_POSE)),
        rotors="".join(rotors),
        mixing="".join(mixing),
        beams=9,
        spread=math.radians(20 if grid.flat else 40),
    )
    (file := folder / "world.sdf").write_text(text)
    return file
