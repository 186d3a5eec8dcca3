"""One server, as a drone sees it."""

from __future__ import annotations

import contextlib
import itertools
import math
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import msgspec
import numpy as np
import zenoh

from cloud_bridge import sessions, wire
from cloud_bridge.map_sync import MapSync
from grid_planner import Cancelled, Planner, PlanningError, Route, TimedOut
from offload_core.cancellation import Cancellation
from offload_core.codes import (
    InvalidRequest,
    ServerUnreachable,
    UnknownMap,
    as_planning_error,
    error_for,
)
from offload_core.futures import settle
from offload_core.place import Answer, Request, Tier
from offload_core.settings import LONGEST_TIMEOUT

T = TypeVar("T")
SILENCE_SECONDS = 0.85  # with the checks 0.1 s apart, a silent link reads as down within a second
_PIECE_SECONDS = 60.0
_REPLY_GRACE_SECONDS = 0.05
_MAP_RETRIES = 2
_UNRELIABLE: tuple[wire.Verb, ...] = ("probe", "train")


class RemoteServer:
    """A `Place`. It lasts across sessions, and is reachable while anything is heard from it."""

    def __init__(self, name: str, tier: Tier, drone: str, server: str, *, sees_loss: bool) -> None:
        self.name, self.tier, self.sees_loss = name, tier, sees_loss
        self._drone, self._server = drone, server
        self._session: zenoh.Session | None = None
        self._last_heard = -math.inf
        self.closed = False
        self._unanswered: set[Future[Any]] = set()
        self._numbers = itertools.count(secrets.randbits(31))
        self.on_echo: Callable[[wire.Echo, float], None] = lambda _echo, _arrived: None
        self.sync = MapSync(self._send_piece)

    @property
    def reachable(self) -> bool:
        return time.monotonic() - self._last_heard < SILENCE_SECONDS and not self.closed

    def attach(self, session: zenoh.Session) -> None:
        """Talk over this session from now on."""
        if session is not self._session:
            self._echoes = session.declare_subscriber(
                self._key("echo"), sessions.at_once(self._echo)
            )
            self._senders = {
                verb: session.declare_publisher(self._key(verb), **sessions.PROBING)
                for verb in _UNRELIABLE
            }
            self._session = session
            self._fail_unanswered()
        self.sync.recheck()

    def give_up_if_silent(self) -> None:
        if not self.reachable:
            self._fail_unanswered()

    def close(self) -> None:
        self._session, self.closed = None, True
        self._fail_unanswered()
        self.sync.close()

    def probe(self, verb: wire.Verb, *messages: bytes) -> None:
        """Send them back to back, and never again if they are lost."""
        with contextlib.suppress(zenoh.ZError):
            for message in messages if self._session else ():
                self._senders[verb].put(message)

    def submit(self, planner: Planner, request: Request, cancel: Cancellation) -> Future[Answer]:
        future: Future[Answer] = Future()
        self._track(future)
        cancel.on_set(lambda: settle(future, Cancelled("the request was cancelled")))
        self._attempt(future, planner, request, _MAP_RETRIES)
        return future

    def _attempt(
        self, future: Future[Answer], planner: Planner, request: Request, retries: int
    ) -> None:
        def after_sync() -> None:
            ended = Cancellation()
            future.add_done_callback(lambda _: ended.set())
            try:
                self.sync.wait_until_held(planner, request.deadline, ended)
                self._ask(future, planner, request, b"", retries)
            except PlanningError as error:
                settle(future, error)

        if future.done():
            return
        if (change := self.sync.change_to_carry(planner.grid)) is None:
            threading.Thread(target=after_sync, daemon=True).start()
        else:
            self._ask(future, planner, request, change, retries)

    def _ask(
        self,
        future: Future[Answer],
        planner: Planner,
        request: Request,
        change: bytes,
        retries: int,
    ) -> None:
        if (seconds := min(request.seconds_left, LONGEST_TIMEOUT)) <= 0:
            settle(future, TimedOut("the request's time ran out before it was sent"))
            return
        number = next(self._numbers)
        ends = (_point(request.start), _point(request.goal))
        version, flags = (planner.grid.name, planner.settings), (request.urgent, request.shorten)
        plan = wire.Plan(number, *version, *ends, seconds, *flags, change)
        priority = zenoh.Priority.INTERACTIVE_HIGH
        reply = self._query("plan", plan, wire.PLANNED, seconds + _REPLY_GRACE_SECONDS, priority)

        def on_reply(_: object) -> None:
            try:
                settle(future, _answer(reply.result()))
            except UnknownMap as error:
                self.sync.recheck(forget=True)
                if retries:
                    self._attempt(future, planner, request, retries - 1)
                else:
                    settle(future, error)
            except PlanningError as error:
                late = request.seconds_left <= 0
                settle(future, TimedOut(f"{self.name} did not answer in time") if late else error)

        def on_end(_: object) -> None:
            # Zenoh would tell the server nothing, and it would search on.
            if not reply.done() and (session := self._session):
                with contextlib.suppress(zenoh.ZError):
                    session.put(
                        self._key("cancel"), wire.encode(wire.Cancel(number)), priority=priority
                    )

        reply.add_done_callback(on_reply)
        future.add_done_callback(on_end)

    def _send_piece(self, piece: wire.Piece) -> Future[wire.Received]:
        return self._query("map", piece, wire.RECEIVED, _PIECE_SECONDS, zenoh.Priority.BACKGROUND)

    def _query(
        self,
        verb: wire.Verb,
        message: wire.Message,
        decoder: msgspec.msgpack.Decoder[Any],
        seconds: float,
        priority: zenoh.Priority,
    ) -> Future[Any]:
        future: Future[Any] = Future()
        self._track(future)

        def on_reply(reply: zenoh.Reply) -> None:
            if reply.ok is None:
                return
            self._last_heard = time.monotonic()
            try:
                answer = wire.decode(reply.ok.payload.to_bytes(), decoder, wire.LARGEST_REPLY_BYTES)
                failed = isinstance(answer, wire.Failed)
                settle(future, error_for(answer.code, answer.text) if failed else answer)
            except Exception as error:
                settle(future, as_planning_error(error))

        def on_done() -> None:
            if not future.done():
                settle(future, self._unreachable())

        try:
            if not future.done() and (session := self._session):
                session.get(
                    self._key(verb),
                    sessions.at_once(on_reply, on_done),
                    payload=wire.encode(message),
                    consolidation=zenoh.ConsolidationMode.NONE,
                    timeout=seconds,
                    priority=priority,
                    express=True,
                )
        except zenoh.ZError:
            on_done()
        return future

    def _echo(self, sample: zenoh.Sample) -> None:
        arrived = time.monotonic()
        with contextlib.suppress(InvalidRequest):
            self.on_echo(wire.decode(sample.payload.to_bytes(), wire.ECHO), arrived)
            self._last_heard = arrived

    def _track(self, future: Future[Any]) -> None:
        self._unanswered.add(future)
        future.add_done_callback(self._unanswered.discard)
        if not self.reachable:
            settle(future, self._unreachable())

    def _fail_unanswered(self) -> None:
        for future in self._unanswered.copy():
            settle(future, self._unreachable())

    def _unreachable(self) -> ServerUnreachable:
        return ServerUnreachable(f"the server {self.name} does not answer")

    def _key(self, verb: wire.Verb) -> str:
        return wire.key(self._drone, self._server, verb)


def _point(point: Any) -> tuple[float, ...]:
    return tuple(map(float, point))


def _answer(planned: wire.Planned) -> Answer:
    if len(planned.points) % (8 * planned.columns) or len(planned.points) < 16 * planned.columns:
        raise InvalidRequest("the server's path is malformed")
    points = np.frombuffer(planned.points, "<f8").reshape(-1, planned.columns)
    route = Route(points, planned.cost, planned.expanded)
    return Answer(route, planned.search_seconds, planned.queue_seconds, planned.prepared)
