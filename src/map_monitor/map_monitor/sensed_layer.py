"""What the sensors have seen and not since seen through. It does not depend on the base map.

Each cube of space that has been hit keeps one box, round its hits. The boxes stay sorted by cube,
so a cloud is sorted too and merged in with one pass, which also drops what has gone.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, kernel, signed, unsigned
from grid_planner.maps import lines
from grid_planner.maps.lines import Vector
from grid_planner.maps.sensed import NOTHING_SENSED, Sensed, bucket_of
from map_monitor import sensor_view
from map_monitor.sensor_view import HIDDEN, SEEN_THROUGH, UNSEEN, SensorView, moved
from offload_core.transforms import point_of

MAX_BOXES = 300_000  # past that, the farthest go
_MAX_SENSORS = 16
_IN_VIEW_SECONDS = 0.5
_FARTHEST = 1e9
# A return from a mapped wall's very face belongs in the wall's cell, not the free one before it.
_PAST_SURFACE = 5e-4  # metres
_RANGE_NOISE = 0.02  # metres
_TOUCHING = 0.75  # of body_radius
_NOWHERE = (math.nan, math.nan, math.nan)
_CUBE_BITS = 50  # of a key; its bucket is above them


class Scan(NamedTuple):
    """One cloud, and where things were when it was taken. Poses are 4 × 4 matrices, to the map."""

    points: Array  # rows of x, y, z; those that are not finite are passed over
    frame_pose: Array  # of the frame that the points are in
    sensor_pose: Array | None  # if it is not known, the cloud adds points but clears none
    drone: Vector | None
    sensor: str = ""


class _Store(NamedTuple):
    boxes: Array
    keys: Array
    unseen: Array  # seconds in plain view, since its last hit
    unwatched: Array  # seconds since its place was last in plain view

    @staticmethod
    def of_size(rows: int) -> _Store:
        unseen, unwatched = np.empty((2, rows), np.float32)
        return _Store(np.empty((rows, 6)), np.empty(rows, np.int64), unseen, unwatched)

    def first(self, rows: int) -> _Store:
        return _Store(*(column[:rows] for column in self))


class _Rules(NamedTuple):
    size: float  # of a cube
    body: float
    memory: float
    seconds: float  # since the last cloud
    reach: float  # from the drone, within which boxes are kept


class SensedLayer:
    """Adds each cloud's points, and removes those that it shows to have gone. One thread adds.

    A point goes when a ray passes through it, or when its place has been in plain view for `memory`
    seconds with no return. Points within `body_radius` are the drone itself, unless something
    reaches in from outside, and they lie farther out than the drone's own returns ever have.
    """

    def __init__(self, resolution: float, memory: float, body_radius: float) -> None:
        self._rules = _Rules(float(resolution), float(body_radius), float(memory), 0.0, math.inf)
        self._store = _Store.of_size(0)
        self._views: dict[str, SensorView] = {}
        self._centre = _NOWHERE
        self._own_reach = math.nan  # of returns from the drone, once it has been seen in the open
        self.is_touched = False  # by something other than the ground, in the last cloud
        self.sensed: Sensed = NOTHING_SENSED  # replaced, never changed

    def add(self, scan: Scan, seconds: float) -> None:
        """Take in a cloud, which comes `seconds` after the last."""
        points = np.require(scan.points, float, ["C", "W"])
        to_map, sensor = np.array(scan.frame_pose, float, order="C"), scan.sensor_pose
        drone = _NOWHERE if scan.drone is None else point_of(scan.drone)
        rules = self._rules._replace(seconds=float(seconds))
        view, from_map, eye = self._view(scan.sensor), np.full((4, 4), np.nan), _NOWHERE
        if sensor is not None:
            from_map, eye = np.ascontiguousarray(np.linalg.inv(sensor)), point_of(sensor[:3, 3])
            sensor_view.look(view, points, from_map @ to_map)
        hits, nearest = self._hits(points, to_map, eye, drone)
        self.is_touched = nearest < _TOUCHING * rules.body
        self._centre = self._centre if scan.drone is None else drone
        old, new = self._store, _Store.of_size(len(self._store.keys) + len(hits.keys))
        places = from_map, drone, self._centre
        count, changed = _merge(old, hits, np.argsort(hits.keys), view, *places, rules, new)
        self._store = new.first(count)
        if changed:
            self.sensed = Sensed.of_sorted(self._store.boxes)
        self._bound()

    def in_view(self) -> Sensed:
        """Only those things whose place a sensor can see now. Any thread may ask."""
        store = self._store
        return Sensed.of_sorted(store.boxes[store.unwatched < _IN_VIEW_SECONDS])

    def view_of(self, sensor: str) -> SensorView | None:
        """What has been learned of one sensor's view. Any thread may ask."""
        return self._views.get(sensor)

    def move(self, transform: Array | None) -> None:
        """Take everything into another frame, or forget it if there is no transform."""
        corners = self._store.boxes.reshape(-1, 3)
        self._store, self._centre, self.sensed = _Store.of_size(0), _NOWHERE, NOTHING_SENSED
        if transform is not None:
            self.add(Scan(corners, transform, None, None), 0.0)

    def _hits(
        self, points: Array, to_map: Array, eye: Vector, drone: Vector
    ) -> tuple[_Store, float]:
        """A cloud's boxes, and the metres to the nearest that is not beneath the drone."""
        rules, hits = self._rules, _Store.of_size(len(points))
        count, inside, outside, aside = _gather(points, to_map, eye, drone, rules, hits)
        if outside > rules.body + rules.size:
            if len(points) and drone is not _NOWHERE:
                self._own_reach = float(np.fmax(self._own_reach, inside))
        elif inside > self._own_reach + _RANGE_NOISE:
            rules = rules._replace(body=max(self._own_reach + _RANGE_NOISE, rules.body / 2))
            count, _, _, aside = _gather(points, to_map, eye, drone, rules, hits)
        return hits.first(count), aside

    def _view(self, sensor: str) -> SensorView:
        view = self._views.get(sensor) or SensorView.blank()
        others = [each for each in self._views.items() if each[0] != sensor]
        self._views = dict([*others, (sensor, view)][-_MAX_SENSORS:])
        return view

    def _bound(self) -> None:
        """Draw in the reach while there are too many boxes, and let it out again after."""
        boxes, reach = self._store.boxes, self._rules.reach
        if len(boxes) > MAX_BOXES:
            sample = boxes[:: max(len(boxes) // 4000, 1), :3]
            if math.isnan(self._centre[0]):
                self._centre = point_of(np.median(sample, axis=0))
            apart = np.linalg.norm(sample - self._centre, axis=1)
            reach = float(np.quantile(apart, 0.9 * MAX_BOXES / len(boxes)))
        elif len(boxes) < 0.9 * MAX_BOXES:
            reach = reach * 1.05 + 1.0 if len(boxes) > MAX_BOXES / 2 else math.inf
        self._rules = self._rules._replace(reach=reach)


def warm_up() -> None:
    """Compile the kernels, or load them from the cache."""
    SensedLayer(0.1, 5.0, 0.2).add(Scan(np.ones((9, 3)), np.eye(4), np.eye(4), (0, 0, 0)), 0.1)


@inlined
def _key(point: Vector, size: float) -> int:
    mixed = unsigned(0)
    for value in point:
        mixed = (mixed ^ unsigned(math.floor(value / size))) * unsigned(0x9E3779B97F4A7C15)
        mixed ^= mixed >> unsigned(29)
    return bucket_of(point[0], point[1]) << _CUBE_BITS | signed(mixed >> unsigned(64 - _CUBE_BITS))


@inlined
def _copy(source: Array, row: int, target: Array, into: int) -> None:
    for column in range(6):
        target[into, column] = source[row, column]


@kernel
def _gather(
    points: Array, to_map: Array, eye: Vector, drone: Vector, rules: _Rules, hits: _Store
) -> tuple[int, float, float, float]:
    """Write a box in the map's frame for each run of points in one cube.

    Returns their count, and the metres to the farthest point in the body, to the nearest beyond it,
    and to the nearest of those that is not beneath the drone.
    """
    last, inside, outside, aside = -1, 0.0, np.inf, np.inf
    for index in range(len(points)):
        point = moved(to_map, (points[index, 0], points[index, 1], points[index, 2]))
        if not abs(point[0]) + abs(point[1]) + abs(point[2]) < _FARTHEST:
            continue
        if not math.isnan(eye[0]):
            ray = point[0] - eye[0], point[1] - eye[1], point[2] - eye[2]
            if not sensor_view.is_return(ray):
                continue
            past = _PAST_SURFACE / lines.distance(point, eye)
            point = point[0] + past * ray[0], point[1] + past * ray[1], point[2] + past * ray[2]
        apart = lines.distance(point, drone)
        if apart <= rules.body:
            inside = max(inside, apart)
            continue
        outside = min(outside, apart)
        aside = min(aside, apart if point[2] >= drone[2] else np.inf)
        key = _key(point, rules.size)
        is_new = last < 0 or key != hits.keys[last]
        last += is_new
        hits.keys[last] = key
        for axis, value in enumerate(point):
            low, high = hits.boxes[last, axis], hits.boxes[last, axis + 3]
            hits.boxes[last, axis] = value if is_new else min(low, value)
            hits.boxes[last, axis + 3] = value if is_new else max(high, value)
    return last + 1, inside, outside, aside


@kernel
def _merge(
    old: _Store,
    hits: _Store,
    order: Array,
    view: SensorView,
    from_map: Array,
    drone: Vector,
    centre: Vector,
    rules: _Rules,
    new: _Store,
) -> tuple[int, bool]:
    """Write the next store. Returns its size, and whether any box has come, gone or grown."""
    row = hit = count = 0
    changed, boxes, end = False, new.boxes, 1 << 62
    while row < len(old.keys) or hit < len(order):
        old_key = old.keys[row] if row < len(old.keys) else end
        key = min(old_key, hits.keys[order[hit]] if hit < len(order) else end)
        was_known, first_hit = key == old_key, hit
        _copy(
            old.boxes if was_known else hits.boxes, row if was_known else order[hit], boxes, count
        )
        while hit < len(order) and hits.keys[order[hit]] == key:
            for axis in range(3):
                low, high = hits.boxes[order[hit], axis], hits.boxes[order[hit], axis + 3]
                changed |= (low < boxes[count, axis]) | (high > boxes[count, axis + 3])
                boxes[count, axis] = min(boxes[count, axis], low)
                boxes[count, axis + 3] = max(boxes[count, axis + 3], high)
            hit += 1
        box = boxes[count]
        middle = (box[0] + box[3]) / 2, (box[1] + box[4]) / 2, (box[2] + box[5]) / 2
        has_gone = lines.distance(middle, centre) > rules.reach
        unseen = unwatched = 0.0
        if hit == first_hit:
            verdict = sensor_view.verdict(view, moved(from_map, middle), rules.size)
            in_view = verdict == UNSEEN
            unseen = 0.0 if verdict == HIDDEN else old.unseen[row] + rules.seconds * in_view
            unwatched = 0.0 if in_view else old.unwatched[row] + rules.seconds
            has_gone |= verdict == SEEN_THROUGH or (in_view and unseen >= rules.memory)
            has_gone |= lines.distance(middle, drone) < rules.body / 2
        new.keys[count], new.unseen[count], new.unwatched[count] = key, unseen, unwatched
        changed |= has_gone == was_known
        row, count = row + was_known, count + (not has_gone)
    return count, changed
