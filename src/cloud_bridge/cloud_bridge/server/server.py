"""The planning server. It needs no ROS."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import socket
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import msgspec
import zenoh

from cloud_bridge import job_messages, sessions, wire
from cloud_bridge.address import Address
from cloud_bridge.security.credentials import Credentials
from cloud_bridge.server.drones import Drone, Drones
from cloud_bridge.server.listener import Listener
from cloud_bridge.server.map_store import MapStore
from cloud_bridge.server.packet_trains import PacketTrains
from cloud_bridge.server.preparer import Preparer
from cloud_bridge.server.table_cache import TableCache
from cloud_bridge.server.uploads import Reply, Uploads
from cloud_bridge.settings import ServerSettings
from cloud_bridge.status import MapStatus, Status
from grid_planner import InvalidSetting, Planner, PlanningError
from grid_planner.search.tables import all_cores, half_of_memory
from grid_planner.warming import warm_up, warm_up_tables, warm_up_tours
from offload_core import __version__, work_queue
from offload_core.backend import Answer
from offload_core.cancellation import Cancellation
from offload_core.codes import InvalidRequest

_UPLOADS_SHARE = 8  # uploads under way may take one part in this many of the memory


class Server:
    """Runs drones' jobs on their maps, from the moment it is made until it is closed."""

    def __init__(
        self,
        settings: ServerSettings,
        search: work_queue.Runner = work_queue.run_job,
        maps: Sequence[Planner] = (),
    ):
        """It first gives tables to those `maps`, which drones with maps like them will use."""
        credentials = Credentials.read(settings.certs, "server")
        self.name = _name_for(settings)
        self._routed = bool(settings.router)
        if self._routed and settings.listen:
            raise InvalidSetting("a server either listens or joins a router, not both")
        if maps and not settings.prepare:
            raise InvalidSetting("--map prepares a map, so it cannot go with --no-prepare")
        for text in filter(None, (*settings.listen, settings.router)):
            Address.parse(text).endpoint(certified=bool(credentials), dialling=False)
        warm_up()
        warm_up_tables()
        warm_up_tours()

        workers = settings.workers or all_cores()
        memory = settings.memory << 20 or half_of_memory()
        self._trains = PacketTrains()
        self._drones, self._began = Drones(), time.monotonic()
        self._expires = f"{credentials.expires:%Y-%m-%d}" if credentials else ""
        self.store = MapStore(memory - memory // _UPLOADS_SHARE, workers)
        with contextlib.ExitStack() as stack:
            self._uploads = stack.enter_context(
                contextlib.closing(Uploads(self.store, memory // _UPLOADS_SHARE))
            )
            self.queue = stack.enter_context(
                contextlib.closing(work_queue.WorkQueue(workers, search))
            )
            cache = TableCache(settings.cache_folder(), settings.cache_size << 20)
            preparer = Preparer(
                self.store, cache, workers, lambda: self.queue.free_workers, self._drones.absent
            )
            stack.callback(preparer.close)
            for number, planner in enumerate(maps, 1):
                self.store.admit(planner.grid.stored_cells)
                self.store.adopt(name := f"the server (--map {number})", planner)
                preparer.provide(self.store.rebase(name, planner))
            if settings.prepare:
                preparer.start()
            if self._routed:
                router = Address.parse(settings.router)
                self._declare(sessions.dial(router, credentials))
                stack.callback(self._session.close)
                self.where = f"behind the router at {router}"
            else:
                listener = Listener(settings.listen, credentials, self._declare)
                stack.callback(listener.close)
                self.where = "on " + ", ".join(map(str, listener.addresses))
            if settings.metrics:
                from cloud_bridge.server.metrics import Metrics  # late, as few need it

                (metrics := Metrics(settings.metrics, credentials, self.status)).start()
                stack.callback(metrics.close)
            self.close = stack.pop_all().close

    def status(self, drone: str | None = None) -> Status:
        """Its figures; for a drone, without those of any other."""
        maps: dict[str, MapStatus] = {}
        for base in self.store.bases():
            if drone in (None, base.drone):
                grid, landmarks = base.planner.grid, base.tables.width * base.drift.is_usable
                name = grid.content_hash.hex()[:12]
                entry = maps.setdefault(name, MapStatus(name, repr(grid)[1:-1], [], landmarks))
                entry.users.append(base.drone)
        return Status(
            *(self.name, __version__, wire.VERSION, time.monotonic() - self._began),
            *(self.queue.workers, *self.queue.load, self.store.used_bytes()),
            *(self.store.budget_bytes, self._expires, list(maps.values())),
            [each.status() for each in self._drones.all() if drone in (None, each.name)],
        )

    def _declare(self, session: zenoh.Session) -> None:
        self._session = session
        for drone in self._drones.all():
            drone.echoes = None
        key = functools.partial(wire.key, "*", self.name)
        self._declared = [
            session.declare_queryable(key("plan"), self._answering(self._job)),
            session.declare_queryable(key("map"), self._answering(self._piece)),
            *(
                session.declare_queryable(
                    where,
                    sessions.direct_callback(functools.partial(self._tell_status, whole=whole)),
                )
                for where, whole in ((key("status"), False), (wire.status_key(self.name), True))
            ),
            session.declare_subscriber(key("cancel"), sessions.direct_callback(self._cancel)),
            session.declare_subscriber(key("probe"), sessions.direct_callback(self._probe)),
            session.declare_subscriber(
                key("train"), sessions.direct_callback(self._trains.receive)
            ),
            session.liveliness().declare_token(wire.presence(self.name, routed=self._routed)),
        ]

    def _sender(self, key: zenoh.KeyExpr) -> Drone:
        """Access control has vouched for the name in the key."""
        return self._drones.heard(wire.drone_of(str(key)))

    def _answering(self, handle: Callable[[Drone, bytes, Reply], None]) -> Any:
        def on_query(query: zenoh.Query) -> None:
            reply, drone = functools.partial(_reply, query), None
            try:
                drone = self._sender(query.key_expr)
                handle(drone, query.payload.to_bytes() if query.payload else b"", reply)
            except Exception as error:
                reply(error)
                if drone is not None:
                    drone.count_error(error)

        return sessions.direct_callback(on_query)

    def _tell_status(self, query: zenoh.Query, *, whole: bool) -> None:
        with contextlib.suppress(PlanningError, zenoh.ZError), query:
            status = self.status(None if whole else self._sender(query.key_expr).name)
            query.reply(query.key_expr, msgspec.json.encode(status))

    def _piece(self, drone: Drone, payload: bytes, reply: Reply) -> None:
        self._uploads.receive(drone.name, wire.decode(payload, wire.PIECE), reply)

    def _job(self, drone: Drone, payload: bytes, reply: Reply) -> None:
        submit = wire.decode(payload, wire.SUBMIT)
        request, cancel = job_messages.request_of(submit), Cancellation()
        if drone.requests.setdefault(submit.id, cancel) is not cancel:
            raise InvalidRequest("a request with that number is already under way")
        planner = functools.partial(self.store.planner_for, drone.name, submit)

        def finish(future: Future[Answer]) -> None:
            del drone.requests[submit.id]
            reply(job_messages.reply_to(future))
            drone.count(submit.kind, future)
            if not future.exception() and (base := self.store.base_of(drone.name)):
                base.searches += 1
                base.search_seconds += future.result().search_seconds

        self.queue.submit_for(drone.name, planner, request, cancel).add_done_callback(finish)

    def _cancel(self, sample: zenoh.Sample) -> None:
        with contextlib.suppress(PlanningError):
            number = wire.decode(sample.payload.to_bytes(), wire.CANCEL).id
            if cancel := self._sender(sample.key_expr).requests.get(number):
                cancel.set()

    def _probe(self, sample: zenoh.Sample) -> None:
        now = time.perf_counter()
        with contextlib.suppress(PlanningError, zenoh.ZError):
            self._echo(
                self._sender(sample.key_expr),
                wire.decode(sample.payload.to_bytes(), wire.PROBE),
                now,
            )

    def _echo(self, drone: Drone, probe: wire.Probe, arrived: float) -> None:
        if drone.echoes is None:
            key = wire.key(drone.name, self.name, "echo")
            drone.echoes = self._session.declare_publisher(key, **sessions.PROBING)
        arrivals = self._trains.report(drone.name)
        wait, free_cores = self.queue.load_for(drone.name)
        base = self.store.base_of(drone.name)
        load = round(wait * 1e6), self.queue.workers, free_cores
        prepared = base is not None and base.drift.is_usable
        held_us = round((time.perf_counter() - arrived) * 1e6)
        drone.echoes.put(wire.encode(wire.Echo(probe.number, held_us, *load, prepared, arrivals)))


def _reply(query: zenoh.Query, outcome: wire.Message | Exception) -> None:
    if isinstance(outcome, Exception):
        outcome = job_messages.failure(outcome)
    with contextlib.suppress(zenoh.ZError), query:  # the session may have closed meanwhile
        query.reply(query.key_expr, wire.encode(outcome), express=True)


def _name_for(settings: ServerSettings) -> str:
    if settings.name:
        return wire.checked_name(settings.name)
    if not settings.router:
        return "s"  # it is the only one at its address, and every request carries this
    return re.sub(r"\W", "_", f"s_{socket.gethostname()[:40]}_{os.getpid()}", flags=re.ASCII)
