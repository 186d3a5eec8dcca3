"""Prepared tables, across changes to the map, and in less memory."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grid_planner import Grid, InvalidSetting, NoPath, Planner
from grid_planner.maps.sensed import Sensed, Slab
from grid_planner.search import span_workspace
from offload_tools.emulation import generated
from support import BARE, KINDS, dijkstra, noisy, random_cells

ENDS = (1, 1), (29, 20)


@given(st.integers(0, 2**32), st.sampled_from(KINDS), st.booleans(), st.integers(0, 4))
def test_paths_stay_the_cheapest_whatever_changes_after_preparing(seed, kind, flat, halvings):
    rng = np.random.default_rng(seed)
    shape = rng.choice([(70, 70), (20, 200)]) if flat else rng.integers(4, 16, 3)
    planner = Planner(Grid(random_cells(rng, shape, kind), 1.0), **BARE)
    bordered = math.prod(shape + 2)
    planner.prepare(memory=bordered * ((128 >> halvings) + 29), threads=int(rng.integers(1, 4)))
    for _ in range(3):
        size = rng.integers(1, np.minimum(shape, rng.choice([3, 30])) + 1)
        patch = rng.choice([0, 0, 1]) * random_cells(rng, size, rng.choice(KINDS))
        at = rng.integers(0, shape - size + 1)
        planner = planner.updated(patch, at=at[::-1])
        cells = planner.grid.cells
        blocked = cells.view(np.uint8) >= 65
        assert planner.prepared
        if blocked.all():
            continue
        ends = [*rng.choice(np.argwhere(~blocked), 5), *[at] * (not blocked[tuple(at)])]
        start, *goals = map(tuple, rng.permutation(ends))
        best = dijkstra(cells, blocked, start)
        for goal in goals:
            try:
                cost = planner.plan(np.add(start[::-1], 0.5), np.add(goal[::-1], 0.5)).cost
            except NoPath:
                cost = math.inf
            assert cost == pytest.approx(best[goal], rel=1e-6)


@pytest.fixture(scope="module")
def plain():
    return Planner(noisy(300))


@pytest.fixture(scope="module")
def prepared(plain):
    made = Planner(plain.grid)
    made.prepare()
    return made


def test_tables_still_cut_the_work_after_obstacles_come_and_go(plain, prepared):
    before = prepared.grid.cells[100:104, 150:154]
    blocked = prepared.updated(np.full((4, 4), 100), at=(150, 100))
    sensed = Sensed.of(np.array([[9.0, 9, 0, 9.2, 9.2, 1]]))
    seen = prepared.with_sensed(sensed, Slab((0, 0, 0.0), (0, 0, 1.0), 0.5, False))
    for version in (prepared, blocked, blocked.updated(before, at=(150, 100)), seen):
        assert version.prepared and not version.drift().cheaper
        assert version.plan(*ENDS).expanded < plain.plan(*ENDS).expanded / 3


def test_tables_still_cut_the_work_where_a_place_has_got_cheaper(plain, prepared):
    cleared = prepared.updated(np.zeros((8, 8)), at=(5, 5))  # round the start, as in SLAM
    route, unprepared = cleared.plan(*ENDS), Planner(cleared.grid).plan(*ENDS)
    assert cleared.drift().cheaper and route.cost == pytest.approx(unprepared.cost, rel=1e-9)
    assert route.expanded < unprepared.expanded / 3
    cleared.prepare()
    assert cleared.drift() == (0, 0, True) and cleared.tables is not prepared.tables


def test_tables_are_not_used_on_a_map_that_is_cheaper_all_over_or_priced_otherwise(prepared):
    assert not prepared.updated(np.zeros((300, 300)), at=(0, 0)).prepared
    assert not Planner(prepared.grid, cost_weight=1.0).using(prepared.tables).prepared
    assert Planner(prepared.grid, robot_radius=0.3).using(prepared.tables).prepared


@pytest.mark.parametrize(("bytes_a_cell", "width"), [(150, 32), (100, 16), (25, 2)])
def test_tables_shrink_to_fit_the_memory(plain, bytes_a_cell, width):
    planner = Planner(plain.grid)
    planner.prepare(memory=bytes_a_cell * plain.grid.size)
    assert planner.tables.width == width
    assert planner.plan(*ENDS).expanded < plain.plan(*ENDS).expanded


def test_too_little_memory_is_refused_with_what_it_needs(plain):
    with pytest.raises(InvalidSetting, match="needs at least 2 MB"):
        Planner(plain.grid).prepare(memory=1e6)


def test_a_site_costs_the_same_from_either_end_and_with_tables(monkeypatch):
    planner = Planner(generated.valley(150, 3), climb_cost=0.5)
    requests = generated.random_requests(planner, 30, 3)

    def costs_and_work():
        routes = [planner.plan(*ends) for ends in requests]
        assert all(planner.is_safe(route.points) for route in routes)
        return [route.cost for route in routes], sum(route.expanded for route in routes)

    monkeypatch.setattr(span_workspace, "_FIRST_SLICE", 10**9)
    forward, plain_work = costs_and_work()
    monkeypatch.setattr(span_workspace, "_FIRST_SLICE", 1)
    monkeypatch.setattr(span_workspace, "_SLICE", 20)
    assert costs_and_work()[0] == pytest.approx(forward, rel=2e-6)
    planner.prepare()
    costs, work = costs_and_work()
    assert costs == pytest.approx(forward, rel=2e-6) and work < plain_work


def test_claiming_memory_between_searches_changes_no_answer():
    planner = Planner(noisy(300))
    before = planner.plan((1, 1), (28, 27))
    planner.claim_memory()
    after = planner.plan((1, 1), (28, 27))
    assert (after.cost, after.expanded) == (before.cost, before.expanded)
