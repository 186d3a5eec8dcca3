"""Smooths a path: it is bent, timed and checked, with more care each time wherever that fails."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from grid_planner import errors
from grid_planner.compiled import Array
from grid_planner.trajectory import timing
from grid_planner.trajectory.band import Band, Tuning, relaxed
from grid_planner.trajectory.limits import MotionSettings, Window
from grid_planner.trajectory.seed import NEAR_WAYPOINT, Lead, Path, divided, least_distance
from grid_planner.trajectory.spline import at_knots
from grid_planner.validator import Heights, Validator

MAX_KNOTS = 2_000_000
SPACING = 0.35  # metres between nodes
_ROUNDING = 0.01  # metres by which an arc may cut its corner
_GIVE = 0.03  # metres of clearance that may be lost where the path had less than is wanted
_CREEP = 0.4  # m/s, with no room at all
_EXACT = 1e-9
# A node's degrees of care: its turn is taken more gently, then it is pinned, then stopped at.
_EFFORTS = np.array([1.0, 0.5, 0.2, 0.2, 0.2])
_PINNED, _STOPPED = 3, 4
_EXCUSED = -1.0  # in place of a need
_ROUNDS = 10
_AROUND = 30  # nodes either side of a new pin that are bent again
_STRIDES = 7  # that a node may move in all


class Curve(NamedTuple):
    """A trajectory that has no yaw yet."""

    control: Array
    along: Array
    needs: Array


class Smoother:
    """Smooths paths that have `columns` coordinates, on one version of the map.

    It keeps them within `heights`, but for where the drone's own motion takes them.
    """

    def __init__(
        self,
        validator: Validator,
        limits: MotionSettings,
        columns: int,
        in_ground: float,
        heights: Heights,
    ) -> None:
        self._validator, self._limits, self._columns = validator, limits, columns
        self._obstacles, self._in_ground = validator.obstacles(columns), in_ground
        self.window, (low, high) = Window.of(limits), heights
        self._levels = (0.0, 0.0, 1.0, low), (0.0, 0.0, -1.0, -high)
        self._radius = self._obstacles.terms.radius
        self._roomy = self._radius + limits.margin
        # Arcs and the moving average both cut corners, so the band keeps that much further off.
        self._cut = min(limits.acceleration * self.window.shift, SPACING) + 2 * _ROUNDING
        spacing = max(SPACING, validator.grid.resolution / 2)
        turn = limits.speed**2 / limits.acceleration  # the tightest radius at full speed
        tether = min(3 * spacing + 0.4 * turn, 30 * spacing)
        stride = min(max(0.035 * turn, spacing), 3 * spacing)
        self._tuning = Tuning(spacing, tether, stride, self._roomy + self._cut + _GIVE)

    def is_safe(self, points: Array) -> bool:
        """Whether the validator allows all of a path, though it may end as near as it began."""
        return self._safe_lines(points) >= len(points) - 1

    def smooth(self, seed: Path, lead: Lead) -> Curve | None:
        """The curve along a path that begins at the lead's end; None if there is no safe one."""
        if len(seed.points) == 1:
            return self._coming_to_rest(lead)
        if seed.along[-1] / self._limits.speed > MAX_KNOTS * self.window.step:
            raise self._too_long()
        path = divided(seed, self._tuning.spacing)
        needs, care = self._needs(path)
        bounds = np.array([*self._edges(path.points), *self._levels], float)
        # A moving drone cannot be stopped sooner than it brakes, so there it is only slowed.
        lengths = np.sqrt((np.diff(path.points, axis=0) ** 2).sum(axis=1))
        is_committed = np.append(0.0, np.cumsum(lengths)) < lead.speed**2 / (
            2 * self._limits.acceleration
        )
        utmost = np.where(is_committed, _PINNED - 1, _STOPPED)
        nodes, gaps, held = path.points.copy(), np.zeros(len(needs)), None
        for round_number in range(_ROUNDS):
            care = np.maximum(care, utmost) if round_number == _ROUNDS - 1 else care
            stops = path.stops | (care == _STOPPED)
            stale = np.ones(len(care), bool) if held is None else held != (care >= _PINNED)
            self._bend(
                Band(path.points, path.pinned, stops, needs, bounds), care, stale, nodes, gaps
            )
            held = care >= _PINNED
            chain = timing.Chain(nodes, self._speeds(gaps), _EFFORTS[care], stops)
            if (rows := self._time(chain, lead)) is None:
                return None
            control = timing.averaged(rows, self.window.knots)
            knots = at_knots(control)
            along = np.interp(knots[:, 3], np.arange(-1, len(nodes)), np.append(0.0, path.along))
            kept, fails = self._check(knots, control, along, needs, care >= utmost)
            faults = [*np.flatnonzero(fails), *self._missed_waypoints(knots, path)]
            if not faults:
                return Curve(np.ascontiguousarray(control[:, :3]), along, kept)
            # A knot is made of all the rows under the average.
            ends = np.minimum(np.add(faults, self.window.knots + 2), len(rows) - 1)
            first, last = np.floor(rows[faults, 3]).clip(0), np.ceil(rows[ends, 3]).clip(0)
            blamed = _covered(first.astype(int), last.astype(int) + 1, len(care)) & (care < utmost)
            if not blamed.any():
                return None
            care += blamed
        return None

    def _coming_to_rest(self, lead: Lead) -> Curve | None:
        rows = np.pad(lead.history, ((0, self.window.knots + 1), (0, 0)), "edge")
        control = timing.averaged(rows, self.window.knots)
        curve = Curve(control, np.zeros(len(control) - 2), np.zeros(len(control) - 3))
        return curve if self._in_ground or self.is_safe(at_knots(control)) else None

    def _gaps(self, points: Array, limits: Array) -> Array:
        return self._validator.gaps(points, limits, self._columns)

    def _needs(self, path: Path) -> tuple[Array, Array]:
        """The gap that each line must keep, and the care that each node begins with."""
        gaps = self._gaps(path.points, np.full(len(path.points) - 1, self._roomy))
        needs = np.where(gaps < self._roomy, np.maximum(gaps - _GIVE, self._radius), gaps)
        care = np.zeros(len(path.points), np.int64)
        # While the drone is still too near to something, the validator alone says what it may do.
        is_out = (gaps >= self._radius) & (path.along[:-1] >= self._in_ground)
        if inside := int(is_out.argmax()) if is_out.any() else len(gaps):
            needs[:inside], care[: inside + 1] = 0.0, _PINNED
        # Likewise on the vertical lines that join a site's flyable space.
        excused = np.flatnonzero(self._joining(path.points, gaps))
        needs[excused], care[excused], care[excused + 1] = _EXCUSED, _PINNED, _PINNED
        return needs, care

    def _joining(self, points: Array, gaps: Array) -> Array:
        """Which lines are outside the flyable space, or go straight on from its edge."""
        if not (is_outside := gaps < 0).any():
            return is_outside
        is_upright = np.abs(np.diff(points[:, :2], axis=0)).max(axis=1) < 1e-6
        runs = np.cumsum(~is_upright)
        room = self._validator.excused_gaps(points, np.full(len(gaps), self._roomy), self._columns)
        goes_on = is_upright & np.isin(runs, runs[is_outside & is_upright]) & (room > gaps)
        return is_outside | goes_on

    def _bend(self, band: Band, care: Array, stale: Array, nodes: Array, gaps: Array) -> None:
        """Set the nodes near the `stale` ones, and their lines' gaps.

        Where the band loses room, it is pinned to the path, and `care` says so.
        """
        low, high = band.path[:, 2].min(), band.path[:, 2].max()
        for round_number in range(_ROUNDS + 1):
            if not len(changed := np.flatnonzero(stale)):
                return
            if round_number == _ROUNDS:
                care.clip(_PINNED, out=care)
                changed = np.arange(len(care))
            held, stale = band.pinned | (care >= _PINNED), np.zeros(len(care), bool)
            for near in np.split(changed, np.flatnonzero(np.diff(changed) > 3 * _AROUND) + 1):
                first, end = max(near[0] - _AROUND, 0), min(near[-1] + _AROUND + 1, len(care))
                part, lines = slice(first, end), slice(first, end - 1)
                # Two nodes at each end keep their place, so that it joins the rest smoothly.
                ends = [0, 1] * bool(first) + [-2, -1] * bool(end < len(care))
                path, pinned, needs = band.path[part].copy(), held[part].copy(), band.needs[lines]
                path[ends], pinned[ends] = nodes[part][ends], True
                if not pinned.all():
                    piece = Band(path, pinned, band.hinged[part], needs + self._cut, band.bounds)
                    path = relaxed(self._obstacles, piece, self._tuning)
                    path[:, 2].clip(low, high, out=path[:, 2])
                nodes[part], gaps[lines] = path, self._room(path, needs)
                # Two walls that meet at a fine angle can squeeze a node far along them.
                strays = np.abs(path - band.path[part]).max(axis=1) > _STRIDES * self._tuning.stride
                loses = ((gaps[lines] < needs) | strays[1:]) & ~(held[part][:-1] & held[part][1:])
                stale[lines] |= loses
                stale[first + 1 : end] |= loses
            care[stale] = care[stale].clip(_PINNED)

    def _room(self, nodes: Array, needs: Array) -> Array:
        """Each line's gap, as far as it counts."""
        roomy = np.full(len(needs), self._roomy)
        gaps = self._gaps(nodes, roomy)
        if (is_excused := needs == _EXCUSED).any():
            gaps[is_excused] = self._validator.excused_gaps(nodes, roomy, self._columns)[is_excused]
        return gaps

    def _edges(self, points: Array) -> list[tuple[float, float, float, float]]:
        """Planes that keep nodes off those edges of the map that the path comes near."""
        grid, planes = self._validator.grid, []
        left, bottom, _, cos, sin, size = grid.placement
        for x, y, side in ((cos, sin, grid.width * size), (-sin, cos, grid.height * size)):
            first, spread = x * left + y * bottom, points[:, 0] * x + points[:, 1] * y
            for way, edge, least in ((1, first, spread.min()), (-1, -first - side, -spread.max())):
                if least - edge < 10 * self._tuning.stride:
                    planes.append((way * x, way * y, 0.0, min(edge + 2 * self._cut, least)))
        return planes

    def _speeds(self, gaps: Array) -> Array:
        """A drone strays more the faster it flies, so it slows in step with the margin it lacks."""
        speed, margin = self._limits.speed, self._limits.margin
        at_nodes = np.minimum(np.append(gaps, gaps[-1]), np.append(gaps[0], gaps))
        shares = (at_nodes - self._radius + _EXACT) / (margin + _EXACT)
        creep = min(_CREEP, speed)
        return creep + (speed - creep) * shares.clip(0, 1)

    def _time(self, chain: timing.Chain, lead: Lead) -> Array | None:
        """Rows of x, y, z and place, a step apart, with enough at each end for the average."""
        limits, (step, knots) = self._limits, self.window
        rates = (
            max(limits.climb_rate, lead.velocity[2]),
            max(limits.descent_rate, -lead.velocity[2]),
        )
        terms = *map(float, rates), lead.speed, _ROUNDING, (knots + 3) * step
        pieces = np.zeros(2 * len(chain.nodes) - 2, timing.PIECE)
        seconds = timing.schedule(
            chain, timing.Dynamics(float(limits.acceleration), *terms), pieces
        )
        if not math.isfinite(seconds):
            return None
        if seconds > MAX_KNOTS * step:
            raise self._too_long()
        rows = np.empty((math.ceil(seconds / step) + 2 * knots + 3, 4))
        rows[: knots + 1, :3] = lead.history[:-1]
        rows[: knots + 1, 3] = np.arange(-knots - 1, 0) * (step / self.window.lag)
        timing.sample(pieces, step, rows[knots + 1 :])
        return rows

    def _check(
        self, knots: Array, control: Array, along: Array, needs: Array, is_spent: Array
    ) -> tuple[Array, Array]:
        """The gap that each line between knots must keep, and which of them fail."""
        points, last = np.ascontiguousarray(knots[:, :3]), len(needs) - 1
        behind = (knots[:-1, 3] - _EXACT).astype(int).clip(0, last)
        ahead = (knots[1:, 3] + _EXACT).astype(int).clip(0, last)
        wanted = np.minimum(needs[behind], needs[ahead])
        # Where the drone's own motion sets the way, or no more care can be taken, safe is enough.
        is_given = (knots[:-1, 3] < 0) | (is_spent[behind] & is_spent[ahead + 1])
        wanted[is_given] = np.minimum(wanted[is_given], self._radius)
        limits = np.where(wanted > 0, wanted + timing.bulges(control), 0.0)
        first = int(np.searchsorted(along, self._in_ground))
        fails = (self._gaps(points, limits) < limits - _EXACT) & (wanted != _EXCUSED)
        fails[:first] = False
        if not fails.any() and first < len(fails):
            safe = first + max(self._safe_lines(points[first:]), 0)
            fails[safe : safe + 1] = True
        return wanted, fails

    def _missed_waypoints(self, knots: Array, path: Path) -> Iterator[int]:
        """The knot at each waypoint that is passed too far off."""
        reach, nodes = self.window.knots + 2, np.flatnonzero(path.waypoints)
        for node, knot in zip(nodes, np.searchsorted(knots[:, 3], nodes), strict=True):
            around = knots[max(knot - reach, 0) : knot + reach, :3]
            if least_distance(around, path.points[node]) > NEAR_WAYPOINT:
                yield min(knot, len(knots) - 2)

    def _safe_lines(self, points: Array) -> int:
        """How many of a path's first lines the validator allows."""
        metres = self._validator.safe_length(points[:, : self._columns])
        if metres == math.inf:
            return len(points)
        lengths = np.sqrt((np.diff(points, axis=0) ** 2).sum(axis=1))
        is_usable = metres > 0 or self._validator.is_in_free_cell(points[0])
        return int(np.searchsorted(np.cumsum(lengths), metres + _EXACT)) if is_usable else -1

    def _too_long(self) -> errors.PlanningError:
        hours = MAX_KNOTS * self.window.step / 3600
        return errors.InvalidSetting(f"a trajectory may last at most {hours:.0f} hours")


def _covered(firsts: Array, ends: Array, count: int) -> Array:
    """Which of that many indices lie in any of those ranges."""
    opened = np.bincount(firsts, minlength=count + 2) - np.bincount(ends, minlength=count + 2)
    return np.cumsum(opened)[:count] > 0
