"""A real server gives tables to the maps that drones fly on, and keeps them on its disk."""

import numpy as np
import pytest

from cloud_bridge.server import base_map, drones, preparer
from cloud_bridge.server.server import Server
from cloud_bridge.server.table_cache import TableCache
from cloud_bridge.settings import LinkSettings, ServerSettings
from grid_planner import Grid, Planner
from grid_planner.maps.sensed import Sensed, Slab
from offload_planner.assembly import measured_pool
from offload_tools.emulation import generated
from offload_tools.emulation.emulated_link import Conditions, EmulatedLink
from offload_tools.emulation.server_process import ServerProcess, free_port
from support import ask, eventually, noisy, save_map

ENDS = (1, 1), (29, 29)
ANY_HEIGHT = Slab((0.0, 0.0, 0.0), (0.0, 0.0, 1.0), 0.5, False)


@pytest.fixture
def start(own, tmp_path, monkeypatch):
    """Starts a server in this process, and a drone's link to it."""
    monkeypatch.setattr(preparer, "SETTLE_SECONDS", 0)

    def started(planner, **changes):
        address = f"127.0.0.1:{free_port()}"
        settings = ServerSettings(listen=(address,), workers=2, cache=str(tmp_path / "tables"))
        server = own(Server(settings.changed(changes)))
        return server, connected(own, address, planner)

    return started


def connected(own, address, planner):
    pool = own(measured_pool(LinkSettings(cloud=(address,))))
    pool.follow(planner)
    assert pool.wait_until_synced(60)
    return pool


def is_exact_and_prepared(pool, planner, ends=ENDS):
    answer = ask(pool, planner, *ends).result()
    assert answer.result.cost == pytest.approx(planner.plan(*ends).cost, rel=1e-6)
    return answer.prepared


def sensing(planner, points, earlier=None):
    boxes = np.array([(x, y, 0, x + 0.2, y + 0.2, 1) for x, y in points])
    return planner.with_sensed(Sensed.of(boxes), ANY_HEIGHT, earlier)


def test_tables_come_while_sensed_points_never_hold_still_and_outlast_them(start):
    planner, rng = Planner(noisy(300)), np.random.default_rng(0)
    server, pool = start(planner)
    eventually(lambda: is_exact_and_prepared(pool, sensing(planner, rng.uniform(5, 25, (9, 2)))))
    (base,), tables = server.store.bases(), server.store.bases()[0].tables
    for _ in range(20):  # more versions than a server keeps
        assert is_exact_and_prepared(pool, sensing(planner, rng.uniform(5, 25, (9, 2))))
    assert is_exact_and_prepared(pool, planner) and pool.statuses()[0].prepared
    assert base.drift == (0, 0, True) and base.tables is tables


def test_a_map_that_gets_cheaper_keeps_its_tables_until_it_has_new_ones(start):
    planner = Planner(noisy(300))
    server, pool = start(planner)
    eventually(lambda: is_exact_and_prepared(pool, planner))
    pool.follow(explored := planner.updated(np.zeros((40, 40)), at=(100, 140)))
    assert pool.wait_until_synced(30)
    (base,) = server.store.bases()
    assert base.drift.cheaper

    def is_whole_again():
        assert is_exact_and_prepared(pool, explored)
        return not base.drift.cheaper

    eventually(is_whole_again)


def test_tables_do_not_count_on_things_that_move():
    empty = Planner(noisy(200))
    versions = [empty.updated(np.full((4, 4), 100), at=(20 * n, 50)) for n in (1, 3, 5)]
    base = base_map.BaseMap("drone", versions[0])
    base.follow(versions[1])
    (still := base.without_movers()).prepare()
    base.take(still.tables)
    base.follow(versions[2])
    assert base.drift.is_usable and base.drift.dearer and not base.drift.cheaper


def test_a_large_map_is_prepared_unasked_and_a_restart_finds_it_on_disk(start, monkeypatch):
    planner = Planner(generated.valley(120, 1))
    with monkeypatch.context() as patch:
        patch.setattr(preparer, "WORTH_AT_ONCE", 120**2)
        server, pool = start(planner)
        eventually(lambda: pool.statuses()[0].prepared)
        server.close()
    _, pool = start(planner)
    eventually(lambda: pool.statuses()[0].prepared)
    assert is_exact_and_prepared(pool, planner, generated.random_requests(planner, 1)[0])


def test_serve_prepares_a_file_for_a_drone_whose_map_is_like_it(own, tmp_path):
    file = save_map(grid := noisy(300), tmp_path)
    server = own(
        ServerProcess("--map", str(file), "--cache", str(tmp_path / "t"))
    ).wait_until_ready()
    assert len(list((tmp_path / "t").glob("*.tables"))) == 1
    as_ros_carries_it = Grid(grid.cells, float(np.float32(grid.resolution)))
    planner = Planner(as_ros_carries_it).updated(np.full((5, 5), 100), at=(70, 70))
    pool = connected(own, server.address, planner)
    eventually(lambda: pool.statuses()[0].prepared)
    assert is_exact_and_prepared(pool, planner)


def test_tables_are_fewer_where_memory_is_short(start):
    planner = Planner(noisy(300))
    server, pool = start(planner, memory=10)
    eventually(lambda: is_exact_and_prepared(pool, planner))
    assert 2 <= server.store.bases()[0].tables.width <= 8
    assert server.store.used_bytes() <= server.store.budget_bytes


def test_drones_that_have_left_make_room_for_a_new_ones_tables(own, start, monkeypatch):
    monkeypatch.setattr(drones, "ABSENT_SECONDS", 1.0)
    server, pool = start(first := Planner(noisy(300)), memory=24)
    eventually(lambda: is_exact_and_prepared(pool, first))
    pool.close()
    eventually(server._drones.absent)
    pool = connected(own, server.where.removeprefix("on "), second := Planner(noisy(301)))
    eventually(lambda: is_exact_and_prepared(pool, second))
    assert [base.tables.width for base in server.store.bases()] == [32]


def test_what_has_been_sensed_crosses_once(own, server):
    planner, rng = Planner(noisy(1000, seed=5)), np.random.default_rng(1)
    link = own(EmulatedLink(server.port, Conditions(1)))
    pool, points, seen, sizes = connected(own, link.address, planner), [], None, []
    for _ in range(12):
        points += rng.uniform(40, 99, (150, 2)).tolist()
        seen, before = sensing(planner, points, seen), link.carried()[0]
        assert not is_exact_and_prepared(pool, seen)
        sizes.append(link.carried()[0] - before)
    assert min(sizes[-4:]) < 2 * min(sizes[:2])


def tables_of(seed):
    (planner := Planner(noisy(100, seed))).prepare()
    return planner.tables


def loaded(cache, key):
    return [cache.load(file, key, basis, 1 << 30) for file, basis in cache.bases(key)]


def test_the_disk_keeps_the_most_recent_tables_that_fit(tmp_path):
    cache, made = TableCache(tmp_path, 3 << 20), [tables_of(seed) for seed in range(3)]
    for tables in made:
        cache.save(tables)
    kept = {each.distances.tobytes() for each in loaded(cache, made[0].key)}
    assert kept == {each.distances.tobytes() for each in made[1:]}


@pytest.mark.parametrize("place", [0.0, 0.003, 0.5, None])
def test_damaged_tables_are_deleted_and_never_used(tmp_path, place):
    cache, tables = TableCache(tmp_path, 3 << 20), tables_of(0)
    cache.save(tables)
    data = bytearray((file := next(tmp_path.iterdir())).read_bytes())
    if place is not None:
        data[int(place * len(data))] ^= 1
    file.write_bytes(data[: 1000 if place is None else None])
    assert not any(loaded(cache, tables.key)) and not file.exists()


def test_a_folder_that_cannot_be_written_is_only_logged(tmp_path, caplog):
    (tmp_path / "file").touch()
    TableCache(tmp_path / "file" / "tables", 3 << 20).save(tables_of(0))
    assert "could not be kept" in caplog.text
