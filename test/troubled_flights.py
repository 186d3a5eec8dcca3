"""One seeded flight through random troubles, and its judgement."""

import collections
import math
from typing import NamedTuple

import numpy as np

from grid_planner import TimedOut
from simulated import HULL, STEP, STOP, Box, Sim, beams, wall

SIZE = (10, 8, 3)
TIME_TO_SEE = 1.0  # seconds for which a thing must have been in the drone's way
LONGEST_FLIGHT = 240.0
_BEAMS = beams(np.arange(0, 360, 3.0), (-25, -12, 0, 12, 25))


class Verdict(NamedTuple):
    state: str
    reason: str
    seconds: float
    least_gap: float  # from the hull to anything that stood still
    faults: list
    troubles: collections.Counter


class TroubledFlight:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        flat = rng.random() < 0.8
        boxes = [self._box(flat, mapped=rng.random() < 0.7) for _ in range(rng.integers(2, 9))]
        points = [self._open_place(boxes) for _ in range(rng.integers(2, 5))]
        if rng.random() < 0.2:
            points[0] = (*points[0][:2], 0.03)  # on the ground
            boxes = [box for box in boxes if box.gap(points[0]) > 0.3]
        speed = rng.choice([1.0, 1.5, 1.5, 2.5])
        size, resolution = (SIZE[:2], 0.1) if flat else (SIZE, 0.2)
        self.sim = sim = Sim(
            boxes, points[0], size, resolution, _BEAMS, speed=speed, wait_timeout=8
        )
        sim.lag, sim.scan_every = rng.uniform(0.12, 0.3), rng.choice([2, 4])
        sim.planning_seconds = rng.choice([0, 0, 0.1, 0.5])
        lateness = [(0.0, 1), (0.0, 1), (0.1, 1), (0.15, 2), (0.3, 3)]
        sim.dead_time, sim.runs_every = lateness[rng.spawn(1)[0].integers(5)]
        self._time_to_see = TIME_TO_SEE + sim.dead_time + STEP * (sim.runs_every - 1)
        self._flat, self._later, self.troubles = flat, [], collections.Counter()
        self._blind_until = self._pushed_until = -math.inf
        sim.run(1.2)  # by now the lidar is known to stream
        sim.go(*points[1:], skip_blocked=rng.random() < 0.3, tolerance=rng.choice([0, 0, 0.5]))

    def fly(self):
        sim, faults, least, still_since = self.sim, [], math.inf, None
        began, after = sim.clock.time, 20  # steps, in which it must come to rest untouched
        touching = set()  # a walker may walk into the drone, and on through it
        while after and not faults:
            now = sim.clock.time
            after -= sim.ending.done()
            if now - began < 20 and not sim.ending.done() and self.rng.random() < 0.6 * STEP:
                self._trouble()
            for due in [each for each in self._later if each[0] <= now]:
                self._later.remove(due)
                due[1]()
            sim.step()
            for box in sim.boxes:
                gap = box.gap(sim.position) - HULL
                if box.velocity == STOP and now > self._pushed_until:
                    least = min(least, gap)
                if gap <= 0 and box not in touching and self._is_to_blame(box):
                    faults.append(f"touched {box} at {sim.position}, {now:.2f} s")
                (touching.add if gap <= 0 else touching.discard)(box)
            claims_to_fly = sim.state == "flying" and not sim.frozen
            is_still = claims_to_fly and math.hypot(*sim.velocity, sim.turning) < 0.02
            still_since = (still_since or now) if is_still else None
            if not sim.reason or (still_since and now - still_since > 1.0):
                faults.append(f"still without a reason at {sim.position}, {now:.2f} s")
            if now - began > LONGEST_FLIGHT:
                faults.append("the flight never ended")
        if not faults and sim.state not in ("arrived", "failed"):
            faults.append(f"it ended as {sim.state}")
        return Verdict(sim.state, sim.reason, sim.clock.time - began, least, faults, self.troubles)

    def _is_to_blame(self, box):
        """Whether the drone's own motion brought it against something that it had time to see."""
        sim, now = self.sim, self.sim.clock.time
        toward = box.offset(sim.position)
        motion = sim.command if now < self._pushed_until else sim.velocity
        closes = np.dot(motion, toward) > 0.02 * math.hypot(*toward)
        was_in_the_way = math.hypot(*box.offset(sim.position, self._time_to_see)) <= HULL
        was_known = now - box.since > self._time_to_see and (box.mapped or now > self._blind_until)
        return closes and was_in_the_way and was_known

    def _box(self, flat, *, mapped):
        rng = self.rng
        x, y = rng.uniform(0, SIZE[:2])
        wide, deep = rng.permutation([rng.uniform(0.2, 0.8), rng.uniform(0.2, 4)])
        if flat or not mapped or rng.random() < 0.5:
            return wall(x, y, x + wide, y + deep, mapped=mapped)
        z = rng.choice([0, rng.uniform(0, 2)])
        return Box((x, y, z), (x + wide, y + deep, z + rng.uniform(0.3, 1.5)))

    def _open_place(self, boxes):
        while True:
            point = (
                *self.rng.uniform(0.5, np.subtract(SIZE[:2], 0.5)),
                self.rng.choice([1.5, 1.5, 1.0, 2.2]),
            )
            if all(box.gap(point) > 0.45 for box in boxes):
                return tuple(map(float, point))

    def _for(self, seconds, name, value):
        """Set one of the simulation's attributes for a while."""
        if not any(each[2:] == (name,) for each in self._later):
            usual = getattr(self.sim, name)
            setattr(self.sim, name, value)
            self._later.append(
                (self.sim.clock.time + seconds, lambda: setattr(self.sim, name, usual), name)
            )

    def _after(self, seconds, action):
        self._later.append((self.sim.clock.time + seconds, action))

    def _trouble(self):
        kinds = [name for name in dir(self) if name.startswith("_trouble_")]
        kind = self.rng.choice(kinds)
        self.troubles[kind.removeprefix("_trouble_").replace("_", " ")] += 1
        getattr(self, kind)()

    def _sideways(self, low, high):
        bearing, metres = self.rng.uniform(0, math.tau), self.rng.uniform(low, high)
        return metres * math.cos(bearing), metres * math.sin(bearing), 0.0

    def _trouble_push(self):
        sim = self.sim
        if self.rng.random() < 0.5:  # a gust
            sim.velocity = tuple(np.add(sim.velocity, self._sideways(0.5, 3)).tolist())
        else:
            there = tuple(np.add(sim.position, self._sideways(0.2, 1.8)).tolist())
            is_inside = 0.2 < there[0] < SIZE[0] - 0.2 and 0.2 < there[1] < SIZE[1] - 0.2
            if is_inside and all(box.gap(there) > HULL + 0.02 for box in sim.boxes):
                sim.position = there
        self._pushed_until = sim.clock.time + 1.5 + sim.dead_time

    def _trouble_pose_glitch(self):
        self._for(self.rng.choice([1, 1, 2, 4]) * STEP - 1e-6, "pose_error", self._sideways(0.7, 8))

    def _trouble_pose_gap(self):
        self._for(self.rng.uniform(0.1, 2), "poses_come", False)

    def _trouble_estimator_reset(self):
        """The position is far out for a second; an operator resumes once it is right again."""
        self._for(1.0, "pose_error", self._sideways(15, 40))
        self._after(2.0, lambda: self.sim.pose_error == STOP and self.sim.supervisor.resume())

    def _trouble_clock_step(self):
        self.sim.clock.offset += self.rng.choice([-1, 1]) * self.rng.choice([0.5, 30, 1e6])

    def _trouble_walker(self):
        """It makes for where the drone will soon be, and may stop there for a while."""
        sim, rng = self.sim, self.rng
        seconds, velocity = rng.uniform(1, 3), self._sideways(0.3, 1.5)
        x, y, _ = np.add(sim.position, np.subtract(sim.velocity, velocity) * seconds).tolist()
        walker = wall(x - 0.2, y - 0.2, x + 0.2, y + 0.2, mapped=False, velocity=velocity)
        if walker.gap(sim.position) > 0.5:
            sim.add(walker)
            if rng.random() < 0.5:
                self._after(seconds * rng.uniform(0.5, 1), lambda: self._walk(walker, STOP))
                self._after(seconds + rng.uniform(1, 5), lambda: self._walk(walker, velocity))

    def _walk(self, walker, velocity):
        walker.velocity, walker.since = velocity, self.sim.clock.time

    def _trouble_map_change(self):
        sim, box = self.sim, self._box(self._flat, mapped=True)
        if self.rng.random() < 0.5 and (mapped := [each for each in sim.boxes if each.mapped]):
            sim.remove(mapped[self.rng.integers(len(mapped))])
        elif box.gap(sim.position) > 0.3:
            sim.add(box)
            self._after(self.rng.uniform(0.3, 12), lambda: box in sim.boxes and sim.remove(box))

    def _trouble_sensor_gap(self):
        seconds = self.rng.uniform(0.3, 3)
        self._for(seconds, "lidar", None)
        self._blind_until = self.sim.clock.time + min(seconds, 1.0) + self._time_to_see

    def _trouble_planner_fault(self):
        def raises(error):
            def sabotage(_leg):
                raise error

            return sabotage

        def sunk(leg):
            middle = np.mean([leg.points[0], leg.points[-1]], axis=0).tolist()
            return leg._replace(points=[leg.points[0], (*middle[:2], -50.0), leg.points[-1]])

        sabotages = [
            raises(ZeroDivisionError()),
            raises(TimedOut("no path was found in time")),
            lambda leg: leg._replace(points=[leg.points[0], leg.points[-1]]),
            lambda leg: leg._replace(points=[(math.nan, 0.0, 0.0), *leg.points]),
            sunk,
        ]
        if self.rng.random() < 0.2:
            self._for(2.0, "planning_seconds", self.rng.uniform(1, 4))
        else:
            self._for(self.rng.uniform(0.5, 4), "sabotage", sabotages[self.rng.integers(5)])

    def _trouble_planner_freeze(self):
        self._for(self.rng.uniform(0.2, 3), "frozen", True)
