"""Lays clouds over the map, and knows when the drone has gone blind."""

from __future__ import annotations

import logging
import math
import threading
from dataclasses import dataclass

from grid_planner.compiled import Array
from grid_planner.maps.sensed import Sensed
from map_monitor.keeper import MapKeeper
from map_monitor.sensed_layer import Scan, SensedLayer
from map_monitor.sensor_view import SensorView
from map_monitor.settings import SensorSettings
from offload_core.clock import Clock
from offload_core.codes import SensorFault

_STREAM_SECONDS, _STREAM_CLOUDS = 0.9, 3  # fewer clouds, or for less long, are only reports
_MAX_SOURCES = 64
_LEAST_RANGE = 5.0  # metres that a sensor is trusted to see, before it has shown more
_log = logging.getLogger(__name__)


@dataclass
class _Source:
    """The clouds that name one frame."""

    began: float
    heard: float = -math.inf  # when the last usable one came
    clouds: int = 0  # in a row, since `began`
    streams: bool = False
    fault: str = ""
    is_touched: bool = False
    failed: float = -math.inf


class Sensors:
    """Keeps the sensed layer, and knows whether the clouds behind it can be trusted.

    One thread feeds it, and any may ask it.
    """

    def __init__(self, maps: MapKeeper, settings: SensorSettings, clock: Clock) -> None:
        self._maps, self._settings, self._clock = maps, settings, clock
        self.body_radius = settings.body(maps.settings.robot_radius)
        self._layer = SensedLayer(
            settings.obstacle_resolution, settings.obstacle_memory, self.body_radius
        )
        self.frame = ""  # that the layer is in
        self.clouds = self.lost = 0
        self._lock = threading.Lock()
        self._sources: dict[str, _Source] = {}
        self._heard = -math.inf

    def change_frame(self, frame: str, transform: Array | None) -> None:
        """Move what was sensed into another frame, or forget it if there is no transform."""
        self._layer.move(transform)
        self.frame = frame
        self._maps.set_sensed(self._layer.sensed, frame, self._settings.obstacle_band)

    def add(self, scan: Scan, fault: str = "") -> None:
        """Take a cloud. With a `fault` its points count, but not as a sign of life."""
        now, timeout = self._clock.now(), self._settings.sensor_timeout
        self._layer.add(scan, min(now - self._heard, timeout))
        self._maps.set_sensed(self._layer.sensed, self.frame, self._settings.obstacle_band)
        if scan.drone is not None:
            self._maps.drone_height = scan.drone[2]
        self.clouds += 1
        if fault:
            self.reject(scan.sensor, fault)
            return
        with self._lock:
            source = self._source(scan.sensor, now)
            if now - source.heard > timeout:
                source.began, source.clouds = now, 0
            self._heard = source.heard = now
            source.clouds, source.fault = source.clouds + 1, ""
            source.is_touched = self._layer.is_touched
            if not source.streams and source.clouds >= _STREAM_CLOUDS:
                source.streams = now - source.began >= _STREAM_SECONDS
                self._drop_replaced(source)

    def reject(self, sensor: str, fault: str) -> None:
        """Note a cloud that could not be used."""
        now = self._clock.now()
        with self._lock:
            source = self._source(sensor, now)
            is_new, source.fault, source.failed = not source.fault, fault, now
        if is_new:
            _log.error("A cloud on `obstacles` cannot be used: %s", fault)

    def in_view(self) -> Sensed:
        """Only those sensed things whose place a sensor can see now."""
        return self._layer.in_view()

    def reach(self) -> float:
        """The whole metres within which a sensor would see an obstacle; infinite with no sensor."""
        if not (views := self._streaming()):
            return math.inf
        seen = max(view.span[1] if view else 0.0 for view in views)
        return self._settings.sensor_range or max(math.floor(seen), _LEAST_RANGE)

    def sees_all_round(self) -> bool:
        """Whether it makes no difference to what is sensed which way the drone faces."""
        views = self._streaming()
        return not views or any(view and view.is_all_round() for view in views)

    def check(self) -> None:
        """Raise `SensorFault` if something may be there that the drone has not been told of."""
        now, timeout = self._clock.now(), self._settings.sensor_timeout
        with self._lock:
            for name, source in self._sources.items():
                # One bad cloud is outlived by good ones, whatever frame they name.
                if source.fault and self._heard < source.failed + timeout:
                    raise SensorFault(f"the clouds on `obstacles` cannot be used: {source.fault}")
                if source.is_touched and now - source.heard <= timeout:
                    raise SensorFault("something is touching the drone: it is within body_radius")
                if source.streams and now - source.heard > timeout:
                    raise SensorFault(
                        f"the sensor that sends `obstacles` in the frame {name!r} has been silent "
                        f"for longer than sensor_timeout ({timeout:g} s)"
                    )
        if self._settings.require_sensor and now - self._heard > timeout:
            raise SensorFault("require_sensor is on, but no clouds are coming on `obstacles`")

    def _streaming(self) -> list[SensorView | None]:
        with self._lock:
            is_required = self._settings.require_sensor
            names = [name for name, each in self._sources.items() if each.streams or is_required]
        return [self._layer.view_of(name) for name in names]

    def _source(self, name: str, now: float) -> _Source:
        if name not in self._sources and len(self._sources) >= _MAX_SOURCES:
            del self._sources[min(self._sources, key=lambda n: self._sources[n].heard)]
        return self._sources.setdefault(name, _Source(now))

    def _drop_replaced(self, newcomer: _Source) -> None:
        """A stream that began after all others had ended is the same sensor under a new name."""
        others = [source for source in self._sources.values() if source is not newcomer]
        if newcomer.streams and all(source.heard <= newcomer.began for source in others):
            for source in others:
                source.streams = False
