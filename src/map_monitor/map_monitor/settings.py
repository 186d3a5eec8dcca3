"""Where the map comes from, and how sensed points are laid over it."""

from __future__ import annotations

from typing import Annotated, Literal

from grid_planner import InvalidSetting
from grid_planner.settings import Settings, about

_USUAL_BODY, _BODY_SHARE = 0.2, 0.8  # metres, and of robot_radius


class MapSettings(Settings, frozen=True):
    """Where the base map comes from."""

    map: Annotated[str, about("A map file to load and publish on `map`")] = ""
    map_source: Annotated[
        Literal["auto", "map", "voxels", "octomap_binary"],
        about("The one topic to take maps from; auto is the file, or else the first to give one"),
    ] = "auto"
    map_frame: Annotated[str, about("The frame of that file, and of a map that names none")] = "map"
    map_resolution: Annotated[
        float, about("For a .npy or .pcd file; 0 is the usual", "m", 0, 1e6)
    ] = 0.0
    map_origin: Annotated[tuple[float, ...], about("Likewise, its origin's x, y and z")] = ()
    voxel_bounds: Annotated[
        tuple[float, ...], about("What `voxels` covers: x, y, z least, then x, y, z most")
    ] = ()
    voxel_size: Annotated[float, about("The side of those voxels", "m", 0.001, 1000)] = 0.25


class SensorSettings(Settings, frozen=True):
    """How clouds become obstacles, and how long the drone may fly without one."""

    obstacle_band: Annotated[
        float, about("On a flat map, a sensed point counts this far above and below", "m", 0, 1000)
    ] = 0.5
    obstacle_memory: Annotated[
        float, about("A point goes once unseen for this long, in plain view", "s", 0, 86_400)
    ] = 5.0
    obstacle_resolution: Annotated[
        float, about("Points in one cube of this side are kept as one", "m", 0.01, 10)
    ] = 0.1
    body_radius: Annotated[
        float,
        about("Nearer points are the drone; 0 is min(0.2, 0.8 × robot_radius)", "m", 0, 100),
    ] = 0.0
    sensor_frame: Annotated[str, about("The sensor's own frame, if tf2 does not know it")] = ""
    sensor_pose: Annotated[
        tuple[float, ...], about("Where it is on the drone: x, y, z, and perhaps roll, pitch, yaw")
    ] = ()
    sensor_range: Annotated[
        float,
        about("The drone can always stop within this; 0 is as far as it has seen", "m", 0, 1e4),
    ] = 0.0
    sensor_timeout: Annotated[
        float, about("A sensor that is silent for this long stops the drone", "s", 0.01, 3600)
    ] = 1.0
    require_sensor: Annotated[bool, about("Never fly without clouds on `obstacles`")] = False

    def body(self, robot_radius: float) -> float:
        """The body's radius in metres. Raises `InvalidSetting` if it would hide obstacles."""
        if self.body_radius and self.body_radius >= robot_radius:
            raise InvalidSetting(
                f"body_radius ({self.body_radius:g} m) must be less than robot_radius "
                f"({robot_radius:g} m)"
            )
        return self.body_radius or min(_USUAL_BODY, _BODY_SHARE * robot_radius)
