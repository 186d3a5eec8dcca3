"""The planning server. It needs no ROS."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import zenoh

from cloud_bridge import job_messages, sessions, wire
from cloud_bridge.address import Address
from cloud_bridge.security.credentials import Credentials
from cloud_bridge.server.listener import Listener
from cloud_bridge.server.map_store import MAX_DRONES, MapStore
from cloud_bridge.server.packet_trains import PacketTrains
from cloud_bridge.server.preparer import Preparer
from cloud_bridge.server.table_cache import TableCache
from cloud_bridge.server.uploads import Reply, Uploads
from cloud_bridge.settings import ServerSettings
from grid_planner import InvalidSetting, Planner, PlanningError
from grid_planner.search.tables import half_of_memory
from grid_planner.warming import warm_up, warm_up_tours
from offload_core import work_queue
from offload_core.backend import Answer
from offload_core.cancellation import Cancellation
from offload_core.codes import InvalidRequest, Refused

MESSAGES_A_SECOND = 5000  # from one drone, and its largest burst
_UPLOADS_SHARE = 8  # uploads under way may take one part in this many of the memory


@dataclass
class _Drone:
    allowance: float = MESSAGES_A_SECOND
    last_heard: float = field(default_factory=time.perf_counter)
    requests: dict[int, Cancellation] = field(default_factory=dict)
    echoes: zenoh.Publisher | None = None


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
        warm_up_tours()

        workers = settings.workers or _cores()
        memory = settings.memory << 20 or half_of_memory()
        self._lock = threading.Lock()
        self._trains = PacketTrains()
        self._drones: dict[str, _Drone] = {}
        self.store = MapStore(memory - memory // _UPLOADS_SHARE, workers)
        with contextlib.ExitStack() as stack:
            self._uploads = stack.enter_context(
                contextlib.closing(Uploads(self.store, memory // _UPLOADS_SHARE))
            )
            self.queue = stack.enter_context(
                contextlib.closing(work_queue.WorkQueue(workers, search))
            )
            cache = TableCache(settings.cache_folder(), settings.cache_size << 20)
            preparer = Preparer(self.store, cache, workers, lambda: self.queue.free_workers)
            stack.callback(preparer.close)
            for number, planner in enumerate(maps, 1):
                self.store.admit(planner.grid.stored_cells)
                self.store.adopt(name := f"map {number}", planner)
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
            self.close = stack.pop_all().close

    def _declare(self, session: zenoh.Session) -> None:
        self._session = session
        for drone in list(self._drones.values()):
            drone.echoes = None
        key = functools.partial(wire.key, "*", self.name)
        self._declared = [
            session.declare_queryable(key("plan"), self._answering(self._job)),
            session.declare_queryable(key("map"), self._answering(self._piece)),
            session.declare_subscriber(key("cancel"), sessions.direct_callback(self._cancel)),
            session.declare_subscriber(key("probe"), sessions.direct_callback(self._probe)),
            session.declare_subscriber(
                key("train"), sessions.direct_callback(self._trains.receive)
            ),
            session.liveliness().declare_token(wire.presence(self.name, routed=self._routed)),
        ]

    def _sender(self, key: zenoh.KeyExpr) -> tuple[str, _Drone]:
        """Access control has vouched for the name in the key. This holds it to the rate limit."""
        name = wire.drone_of(str(key))
        now = time.perf_counter()
        with self._lock:
            known = self._drones.pop(name, None)
            drone = self._drones[name] = known or _Drone()
            if len(self._drones) > MAX_DRONES:
                del self._drones[next(iter(self._drones))]
            earned = max(now - drone.last_heard, 0) * MESSAGES_A_SECOND
            drone.allowance = min(drone.allowance + earned, MESSAGES_A_SECOND)
            drone.last_heard = now
            if drone.allowance < 1:
                raise Refused(f"a drone may send at most {MESSAGES_A_SECOND} messages a second")
            drone.allowance -= 1
        return name, drone

    def _answering(self, handle: Callable[[str, _Drone, bytes, Reply], None]) -> Any:
        def on_query(query: zenoh.Query) -> None:
            reply = functools.partial(_reply, query)
            try:
                payload = query.payload.to_bytes() if query.payload else b""
                handle(*self._sender(query.key_expr), payload, reply)
            except Exception as error:
                reply(error)

        return sessions.direct_callback(on_query)

    def _piece(self, name: str, _drone: _Drone, payload: bytes, reply: Reply) -> None:
        self._uploads.receive(name, wire.decode(payload, wire.PIECE), reply)

    def _job(self, name: str, drone: _Drone, payload: bytes, reply: Reply) -> None:
        submit = wire.decode(payload, wire.SUBMIT)
        request, cancel = job_messages.request_of(submit), Cancellation()
        if drone.requests.setdefault(submit.id, cancel) is not cancel:
            raise InvalidRequest("a request with that number is already under way")
        planner = functools.partial(self.store.planner_for, name, submit)

        def finish(future: Future[Answer]) -> None:
            del drone.requests[submit.id]
            reply(job_messages.reply_to(future))
            if not future.exception() and (base := self.store.base_of(name)):
                base.searches += 1
                base.search_seconds += future.result().search_seconds

        self.queue.submit_for(name, planner, request, cancel).add_done_callback(finish)

    def _cancel(self, sample: zenoh.Sample) -> None:
        with contextlib.suppress(PlanningError):
            number = wire.decode(sample.payload.to_bytes(), wire.CANCEL).id
            if cancel := self._sender(sample.key_expr)[1].requests.get(number):
                cancel.set()

    def _probe(self, sample: zenoh.Sample) -> None:
        now = time.perf_counter()
        with contextlib.suppress(PlanningError, zenoh.ZError):
            name, drone = self._sender(sample.key_expr)
            self._echo(name, drone, wire.decode(sample.payload.to_bytes(), wire.PROBE), now)

    def _echo(self, name: str, drone: _Drone, probe: wire.Probe, arrived: float) -> None:
        if drone.echoes is None:
            key = wire.key(name, self.name, "echo")
            drone.echoes = self._session.declare_publisher(key, **sessions.PROBING)
        arrivals = self._trains.report(name)
        wait, free_cores = self.queue.load_for(name)
        base = self.store.base_of(name)
        load = round(wait * 1e6), self.queue.workers, free_cores
        prepared = base is not None and base.drift.is_usable
        held_us = round((time.perf_counter() - arrived) * 1e6)
        drone.echoes.put(wire.encode(wire.Echo(probe.number, held_us, *load, prepared, arrivals)))


def _reply(query: zenoh.Query, outcome: wire.Message | Exception) -> None:
    if isinstance(outcome, Exception):
        outcome = job_messages.failure(outcome)
    with contextlib.suppress(zenoh.ZError), query:  # the session may have closed meanwhile
        query.reply(query.key_expr, wire.encode(outcome), express=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _name_for(settings: ServerSettings) -> str:
    if settings.name:
        return wire.checked_name(settings.name)
    if not settings.router:
        return "s"  # it is the only one at its address, and every request carries this
    return re.sub(r"\W", "_", f"s_{socket.gethostname()[:40]}_{os.getpid()}", flags=re.ASCII)
