"""What the sensors have seen and not since seen through. It does not depend on the base map."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from grid_planner import lines
from grid_planner.compiled import Array, inlined, kernel, signed, unsigned
from grid_planner.lines import Vector
from grid_planner.sensed import NOTHING_SENSED, Sensed
from map_monitor import sensor_view
from map_monitor.sensor_view import HIDDEN, SEEN_THROUGH, UNSEEN, SensorView, moved

MOST_BOXES = 500_000  # past that, the farthest tenth goes
_MOST_SENSORS = 16
_IN_VIEW_SECONDS = 0.5
_JUST_SEEN = -1.0
_FARTHEST = 1e9
# A return from a mapped wall's very face belongs in the wall's cell, not the free one before it.
_PAST_SURFACE = 5e-4  # metres
_NOWHERE = (math.inf, math.inf, math.inf)


class Scan(NamedTuple):
    """One cloud, and where things were when it was taken. Poses are 4 × 4 matrices, to the map."""

    points: Array  # rows of x, y, z; those that are not finite are passed over
    frame_pose: Array  # of the frame that the points are in
    sensor_pose: Array | None  # if it is not known, the cloud adds points but clears none
    drone: Vector | None
    sensor: str = ""


class _Store(NamedTuple):
    boxes: Array  # for each cube that has been hit, the box round its hits
    keys: Array
    unseen: Array  # seconds in plain view, since its last hit
    unwatched: Array  # seconds since its place was last in plain view
    table: Array  # rows by key, with open addressing; -1 where free

    @staticmethod
    def with_room(rows: int) -> _Store:
        slots = 1 << (2 * rows).bit_length()
        boxes, keys = np.empty((slots // 2, 6)), np.empty(slots // 2, np.int64)
        unseen, unwatched = np.empty((2, slots // 2), np.float32)
        return _Store(boxes, keys, unseen, unwatched, np.full(slots, -1, np.int32))


class SensedLayer:
    """Adds each cloud's points, and removes those that it shows to have gone. For one thread.

    A point goes when a ray passes through it, or when its place has been in plain view for `memory`
    seconds with no return. Points within `body_radius` are the drone itself.
    """

    def __init__(self, resolution: float, memory: float, body_radius: float) -> None:
        self._size, self._memory, self._body = float(resolution), float(memory), float(body_radius)
        self._store, self._count = _Store.with_room(1024), 0
        self._views: dict[str, SensorView] = {}
        self.sensed: Sensed = NOTHING_SENSED  # replaced, never changed

    def add(self, scan: Scan, seconds: float) -> None:
        """Take in a cloud, which comes `seconds` after the last."""
        points = np.require(scan.points, float, ["C", "W"])
        to_map, sensor = np.array(scan.frame_pose, float, order="C"), scan.sensor_pose
        drone = _NOWHERE if scan.drone is None else _vector(scan.drone)
        eye = _NOWHERE if sensor is None else _vector(sensor[:3, 3])
        self._make_room(len(points))
        store, count = self._store, self._count
        count, changed = _mark(store, count, points, to_map, eye, drone, self._size, self._body)
        view, from_map = self._view(scan.sensor), np.full((4, 4), np.nan)
        if sensor is not None:
            from_map = np.ascontiguousarray(np.linalg.inv(sensor))
            sensor_view.look(view, points, from_map @ to_map)
        rules = self._size, self._body, self._memory, float(seconds)
        self._count = _sweep(store, count, view, from_map, drone, *rules)
        if self._count > MOST_BOXES:
            self._keep_nearest(to_map[:3, 3] if scan.drone is None else drone)
        if changed or self._count != count:
            self.sensed = Sensed.of(store.boxes[: self._count])

    def in_view(self) -> Sensed:
        """Only those things whose place a sensor can see now."""
        store, count = self._store, self._count
        return Sensed.of(store.boxes[:count][store.unwatched[:count] < _IN_VIEW_SECONDS])

    def move(self, transform: Array | None) -> None:
        """Take everything into another frame, or forget it if there is no transform."""
        corners = self._store.boxes[: self._count].reshape(-1, 3).copy()
        self._store, self._count, self.sensed = _Store.with_room(1024), 0, NOTHING_SENSED
        if transform is not None:
            self.add(Scan(corners, transform, None, None), 0.0)

    def _view(self, sensor: str) -> SensorView:
        view = self._views[sensor] = (
            self._views.pop(sensor) if sensor in self._views else SensorView.blank()
        )
        if len(self._views) > _MOST_SENSORS:
            del self._views[next(iter(self._views))]
        return view

    def _make_room(self, rows: int) -> None:
        if self._count + rows >= len(self._store.keys):
            self._keep(slice(self._count), _Store.with_room(self._count + rows))

    def _keep_nearest(self, point: Vector | Array) -> None:
        apart = np.linalg.norm(self._store.boxes[: self._count, :3] - point, axis=1)
        kept = MOST_BOXES * 9 // 10
        self._keep(np.argpartition(apart, kept)[:kept], self._store)

    def _keep(self, rows: slice | Array, store: _Store) -> None:
        for old, new in zip(self._store[:-1], store[:-1], strict=True):
            kept = old[rows]
            new[: len(kept)] = kept
        self._store, self._count = store, len(kept)
        _index(store, self._count)


def warm_up() -> None:
    """Compile the kernels, or load them from the cache."""
    layer = SensedLayer(0.1, 5.0, 0.2)
    layer.add(Scan(np.ones((2000, 3)), np.eye(4), np.eye(4), (0, 0, 0)), 0.1)


def _vector(point: Vector | Array) -> Vector:
    return float(point[0]), float(point[1]), float(point[2])


@inlined
def _key(point: Vector, size: float) -> int:
    key = unsigned(0)
    for axis in range(3):
        key = (key ^ unsigned(math.floor(point[axis] / size))) * unsigned(0x9E3779B97F4A7C15)
        key ^= key >> unsigned(29)
    return signed(key)


@inlined
def _slot(store: _Store, key: int) -> int:
    """Where that key is in the table, or should go."""
    mask = len(store.table) - 1
    slot = key & mask
    while store.table[slot] >= 0 and store.keys[store.table[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def _index(store: _Store, count: int) -> None:
    store.table[:] = -1
    for row in range(count):
        store.table[_slot(store, store.keys[row])] = row


@kernel
def _mark(
    store: _Store,
    count: int,
    points: Array,
    to_map: Array,
    eye: Vector,
    drone: Vector,
    size: float,
    body: float,
) -> tuple[int, bool]:
    """Add the hits. Returns the new count, and whether any box is new or has grown."""
    changed, last_key, row = False, 0, -1
    for index in range(len(points)):
        point = moved(to_map, (points[index, 0], points[index, 1], points[index, 2]))
        if not abs(point[0]) + abs(point[1]) + abs(point[2]) < _FARTHEST:
            continue
        if math.isfinite(eye[0]):
            ray = point[0] - eye[0], point[1] - eye[1], point[2] - eye[2]
            if not sensor_view.is_return(ray):
                continue
            past = _PAST_SURFACE / lines.distance(point, eye)
            point = point[0] + past * ray[0], point[1] + past * ray[1], point[2] + past * ray[2]
        if lines.distance(point, drone) <= body:
            continue
        key = _key(point, size)
        if row < 0 or key != last_key:  # neighbours in a cloud often share a cube
            slot, last_key = _slot(store, key), key
            if store.table[slot] < 0:
                store.table[slot], store.keys[count] = count, key
                store.boxes[count, :3], store.boxes[count, 3:] = np.inf, -np.inf
                count += 1
            row = signed(store.table[slot])
            store.unseen[row] = _JUST_SEEN
        for axis in range(3):
            low, high = store.boxes[row, axis], store.boxes[row, axis + 3]
            changed |= (point[axis] < low) | (point[axis] > high)
            store.boxes[row, axis] = min(low, point[axis])
            store.boxes[row, axis + 3] = max(high, point[axis])
    return count, changed


@kernel
def _sweep(
    store: _Store,
    count: int,
    view: SensorView,
    from_map: Array,
    drone: Vector,
    size: float,
    body: float,
    memory: float,
    seconds: float,
) -> int:
    """Remove the boxes that have gone, and return how many are left."""
    kept = 0
    for row in range(count):
        box, unseen = store.boxes[row], float(store.unseen[row])
        unwatched = 0.0
        if unseen == _JUST_SEEN:
            unseen = 0.0
        else:
            centre = (box[0] + box[3]) / 2, (box[1] + box[4]) / 2, (box[2] + box[5]) / 2
            verdict = sensor_view.verdict(view, moved(from_map, centre), size)
            unseen = 0.0 if verdict == HIDDEN else unseen + seconds * (verdict == UNSEEN)
            unwatched = 0.0 if verdict == UNSEEN else store.unwatched[row] + seconds
            has_expired = verdict == UNSEEN and unseen >= memory
            if verdict == SEEN_THROUGH or has_expired or lines.distance(centre, drone) < body / 2:
                continue
        for column in range(6):
            store.boxes[kept, column] = box[column]
        store.keys[kept], store.unseen[kept] = store.keys[row], unseen
        store.unwatched[kept] = unwatched
        kept += 1
    if kept < count:
        _index(store, kept)
    return kept
