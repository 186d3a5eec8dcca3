import contextlib
import math
from concurrent.futures import Future

import msgspec
import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from cloud_bridge import changes, job_messages, wire
from cloud_bridge.server.map_store import VERSIONS_A_DRONE, MapStore
from grid_planner import Grid, InvalidMap, Planner, PlannerSettings, PlanningError
from offload_core.backend import Answer, Request
from offload_core.codes import InvalidRequest, Refused, UnknownMap
from offload_core.jobs import PathJob
from support import noisy, random_cells, walled

seeds = st.integers(0, 2**32)
numbers = st.floats(allow_nan=False)
points = st.tuples(numbers, numbers) | st.tuples(numbers, numbers, numbers)
PLANNER = Planner(walled())
requests = st.builds(
    Request, st.builds(PathJob, points, points, st.booleans()), st.just(math.inf), st.booleans()
)
plans = st.builds(
    job_messages.submission,
    st.integers(0, 2**53),
    st.just(PLANNER),
    requests,
    st.binary(max_size=20),
)
V = bytes([wire.VERSION])
DECODERS = [
    wire.SUBMIT,
    wire.CANCEL,
    wire.PIECE,
    wire.ECHO,
    wire.PROBE,
    wire.TRAIN_PACKET,
    wire.REPLY,
    wire.RECEIVED,
]


def mangled(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(data) + 1)
        data[at : at + rng.integers(0, 3)] = rng.bytes(rng.integers(0, 3))
    return bytes(data)


@given(requests)
def test_a_job_survives_the_wire(request):
    sent = wire.encode(job_messages.submission(7, PLANNER, request, b""))
    arrived = job_messages.request_of(wire.decode(sent, wire.SUBMIT))
    assert (arrived.job, arrived.urgent) == (request.job, request.urgent)


@settings(max_examples=500)
@given(seeds)
def test_a_fuzzed_job_or_result_is_read_or_gets_a_clear_error(seed):
    rng = np.random.default_rng(seed)
    request = Request(PathJob((1, 1), (9, 1)), math.inf)
    done = Future()
    done.set_result(Answer(route := PLANNER.plan((1, 1), (9, 1), shorten=True), 0.1))
    sent, reply = job_messages.submission(7, PLANNER, request, b""), job_messages.reply_to(done)
    assert np.array_equal(job_messages.answer_of(reply, request).result.points, route.points)
    with contextlib.suppress(PlanningError):
        job_messages.request_of(wire.decode(mangled(wire.encode(sent), rng), wire.SUBMIT))
    with contextlib.suppress(PlanningError):
        reply = wire.decode(mangled(wire.encode(reply), rng), wire.REPLY)
        request.job.check(job_messages.answer_of(reply, request).result, PLANNER.validator)


@settings(max_examples=500)
@given(plans, seeds, st.binary())
def test_fuzzed_messages_decode_or_get_a_clear_error(plan, seed, noise):
    for data in (mangled(wire.encode(plan), np.random.default_rng(seed)), V + noise):
        for decoder in DECODERS:
            with contextlib.suppress(InvalidRequest):
                assert isinstance(wire.decode(data, decoder), wire.Message)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x01\x90", "wire version 1, but this end has 2"),
        (V + bytes(70_000), "past the limit"),
        (V + b"\x91" * 60_000, "malformed"),
        (
            wire.encode(wire.Submit(1, bytes(16), PlannerSettings(-1.0), "path", [], 1, False)),
            "malformed",
        ),
    ],
    ids=range(4),
)
def test_bad_messages_name_their_cause(data, cause):
    with pytest.raises(InvalidRequest, match=cause):
        wire.decode(data, wire.SUBMIT)


@given(seeds)
def test_changes_rebuild_every_version_of_a_map_that_grows_and_moves(seed):
    rng = np.random.default_rng(seed)
    ours = Grid(random_cells(rng, rng.integers(1, 200, 2), "noisy"), 0.05, yaw=rng.choice([0, 1.0]))
    theirs = changes.apply(changes.decode(changes.encode(ours, None)), None)
    for _ in range(4):
        base = ours
        if rng.random() < 0.5:
            size = rng.integers(1, np.add(ours.cells.shape, 1))
            at = rng.integers(0, ours.cells.shape - size + 1)[::-1]
            ours = ours.updated(random_cells(rng, size, "plateaus"), at)
        else:
            pads = rng.integers(0, 70, (2, 2))
            origin = ours.to_metres(*rng.choice([-pads[::-1, 0], rng.normal(0, 300, 2)]))
            ours = Grid(np.pad(ours.cells, pads, constant_values=-1), 0.05, origin, ours.yaw)
        theirs = changes.apply(changes.decode(changes.encode(ours, base)), theirs)
        assert np.array_equal(theirs.cells, ours.cells)
        assert theirs.content_hash == ours.content_hash


def test_small_changes_and_growth_cost_few_bytes():
    grid = noisy(4000)
    patch = np.random.default_rng(1).integers(-1, 101, (64, 64))
    assert len(changes.encode(grid.updated(patch, at=(1000, 1000)), grid)) < 4000
    grown = Grid(np.pad(grid.cells, ((37, 0), (91, 5)), constant_values=-1), 0.1, (-9.1, -3.7))
    assert len(changes.encode(grown, grid)) < 200


@settings(max_examples=500)
@given(seeds)
def test_a_fuzzed_change_never_puts_a_wrong_map_under_a_name(seed):
    store, base = MapStore(20 << 20, workers=1), walled()
    store.add("a", base.content_hash, changes.encode(base, None))
    grid = base.updated([[1, 2], [3, 4]], at=(63, 63))
    try:
        store.add(
            "a", grid.content_hash, mangled(changes.encode(grid, base), np.random.default_rng(seed))
        )
    except PlanningError:
        assert grid.content_hash not in store
    else:
        assert np.array_equal(
            store.planner("a", grid.content_hash, PlannerSettings()).grid.cells, grid.cells
        )


def test_a_compression_bomb_is_not_unpacked():
    change = changes.decode(changes.encode(walled(), None))
    bomb = msgspec.structs.replace(change, cells=zstandard.compress(bytes(200 << 20)))
    assert changes.apply(bomb, None).size == walled().size
    with pytest.raises(InvalidMap, match="more cells than its map"):
        changes.apply(msgspec.structs.replace(bomb, boxes=change.boxes * 2), None)


def test_the_store_keeps_recent_versions_within_its_budget():
    store, versions = MapStore(8 << 20, workers=1), [walled()]
    store.add("keeper", versions[0].content_hash, changes.encode(versions[0], None))
    for value in range(1, VERSIONS_A_DRONE + 2):
        versions.append(versions[-1].updated([[value]], at=(0, 0)))
        store.add("changer", versions[-1].content_hash, changes.encode(versions[-1], versions[-2]))
    assert [version.content_hash in store for version in versions[:3]] == [True, False, True]
    with pytest.raises(UnknownMap):
        store.planner("changer", versions[1].content_hash, PlannerSettings())
    with pytest.raises(Refused, match="--memory"):
        store.admit(1000 * 1000)
    for seed in range(5):
        store.add("big", noisy(500, seed).content_hash, changes.encode(noisy(500, seed), None))
        store.planner("big", noisy(500, seed).content_hash, PlannerSettings())
        assert store.used_bytes() <= store.budget_bytes
