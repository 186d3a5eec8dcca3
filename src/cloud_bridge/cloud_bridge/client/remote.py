"""One server, as a drone sees it."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec
import zenoh

from cloud_bridge import job_messages, sessions, wire
from cloud_bridge.client.map_sync import MapSync
from grid_planner import Cancelled, Planner, PlanningError, TimedOut
from offload_core.backend import Answer, Request, Tier
from offload_core.cancellation import Cancellation
from offload_core.codes import (
    InvalidRequest,
    ServerUnreachable,
    UnknownMap,
    UnsupportedJob,
    as_planning_error,
)
from offload_core.futures import settle

T = TypeVar("T")
SILENCE_SECONDS = 0.85  # with the checks 0.1 s apart, a silent link reads as down within a second
_PIECE_SECONDS = 60.0
_REPLY_GRACE_SECONDS = 0.05
_MAP_RETRIES = 2
_PACKET_BYTES, _HEADER_BYTES = 1120, 110  # of Zenoh, QUIC, UDP and IP, and an acknowledgement
_UNRELIABLE: tuple[wire.Verb, ...] = ("probe", "train")
_log = logging.getLogger(__name__)


class RemoteServer:
    """Runs jobs on one server.

    A `Backend`. It lasts across sessions, and is reachable while anything is heard from it.
    """

    def __init__(self, name: str, tier: Tier, drone: str, server: str, *, sees_loss: bool) -> None:
        self.name, self.tier, self.sees_loss = name, tier, sees_loss
        self._drone, self._server = drone, server
        self._session: zenoh.Session | None = None
        self._last_heard = -math.inf
        self.closed = False
        self.bytes_sent = self.bytes_received = 0
        self._unanswered: set[Future[Any]] = set()
        self._numbers = itertools.count(secrets.randbits(31))
        self.on_echo: Callable[[wire.Echo, float], None] = lambda _echo, _arrived: None
        self._unsupported: dict[str, str] = {}  # by kind of job, the server's refusal
        self._sender = ThreadPoolExecutor(1, "sender")
        self.sync = MapSync(self._send_piece)

    @property
    def reachable(self) -> bool:
        """Whether the server has been heard from within `SILENCE_SECONDS`."""
        return time.monotonic() - self._last_heard < SILENCE_SECONDS and not self.closed

    def attach(self, session: zenoh.Session) -> None:
        """Talk over this session from now on."""
        if session is not self._session:
            self._echoes = session.declare_subscriber(
                self._key("echo"), sessions.direct_callback(self._echo)
            )
            self._senders = {
                verb: session.declare_publisher(self._key(verb), **sessions.PROBING)
                for verb in _UNRELIABLE
            }
            self._session, self._unsupported = session, {}
            self._fail_unanswered()
        self.sync.recheck()

    def give_up_if_silent(self) -> None:
        """Fail every unanswered job, if the server is no longer reachable."""
        if not self.reachable:
            self._fail_unanswered()

    def close(self) -> None:
        """Fail every unanswered job, and stop talking to the server."""
        self._session, self.closed = None, True
        self._fail_unanswered()
        self._sender.shutdown(wait=False, cancel_futures=True)
        self.sync.close()

    def probe(self, verb: wire.Verb, *messages: bytes) -> None:
        """Send probe messages back to back, and never again if they are lost."""
        with contextlib.suppress(zenoh.ZError):
            for message in messages if self._session else ():
                self._senders[verb].put(message)
                self.bytes_sent += _on_the_wire(len(message))

    def submit(self, planner: Planner, request: Request, cancel: Cancellation) -> Future[Answer]:
        """Start a job on the server. Neither blocks nor raises."""
        future: Future[Answer] = Future()
        self._track(future)
        cancel.on_set(lambda: settle(future, Cancelled("the request was cancelled")))
        if refusal := self._unsupported.get(request.job.kind):
            settle(future, UnsupportedJob(refusal))
        self._send_soon(future, planner, request, _MAP_RETRIES)
        return future

    def _send_soon(
        self, future: Future[Answer], planner: Planner, request: Request, retries: int
    ) -> None:
        """Hashing a map takes a while, and Zenoh blocks a query while the link is congested."""

        def send() -> None:
            if (change := self.sync.change_to_carry(planner.grid)) is None:
                threading.Thread(target=guarded, args=(send_once_held,), daemon=True).start()
            else:
                self._ask(future, planner, request, change, retries)

        def send_once_held() -> None:
            ended = Cancellation()
            future.add_done_callback(lambda _: ended.set())
            self.sync.wait_until_held(planner, request.deadline, ended)
            self._ask(future, planner, request, b"", retries)

        def guarded(step: Callable[[], None]) -> None:
            try:
                if not future.done():
                    step()
            except Exception as error:
                settle(future, as_planning_error(error))

        with contextlib.suppress(RuntimeError):  # it has closed, which has failed the future
            self._sender.submit(guarded, send)

    def _ask(
        self,
        future: Future[Answer],
        planner: Planner,
        request: Request,
        change: bytes,
        retries: int,
    ) -> None:
        submit = job_messages.submission(next(self._numbers), planner, request, change)
        priority, seconds = zenoh.Priority.INTERACTIVE_HIGH, submit.timeout + _REPLY_GRACE_SECONDS
        reply = self._query("plan", submit, wire.REPLY, seconds, priority)

        def on_reply(_: object) -> None:
            try:
                answer = job_messages.answer_of(reply.result(), request)
                self.sync.note_held(planner.grid)
                settle(future, answer)
            except UnknownMap as error:
                self.sync.recheck(forget=True)
                if retries:
                    self._send_soon(future, planner, request, retries - 1)
                else:
                    settle(future, error)
            except PlanningError as error:
                if isinstance(error, UnsupportedJob) and request.job.kind not in self._unsupported:
                    self._unsupported[request.job.kind] = str(error)
                    _log.warning("%s: %s; the drone runs them itself", self.name, error)
                late = request.seconds_left <= 0
                settle(future, TimedOut(f"{self.name} did not answer in time") if late else error)

        def on_end(_: object) -> None:
            # Zenoh would tell the server nothing, and it would search on.
            if not reply.done() and (session := self._session):
                with contextlib.suppress(zenoh.ZError):
                    session.put(
                        self._key("cancel"), wire.encode(wire.Cancel(submit.id)), priority=priority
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
                self.bytes_received += _on_the_wire(len(reply.ok.payload))
                answer = wire.decode(reply.ok.payload.to_bytes(), decoder, wire.LARGEST_REPLY_BYTES)
                failed = isinstance(answer, wire.Failed)
                settle(future, job_messages.error_of(answer) if failed else answer)
            except Exception as error:
                settle(future, as_planning_error(error))

        def on_done() -> None:
            if not future.done():
                settle(future, self._unreachable())

        try:
            if not future.done() and (session := self._session):
                self.bytes_sent += _on_the_wire(len(payload := wire.encode(message)))
                session.get(
                    self._key(verb),
                    sessions.direct_callback(on_reply, on_done),
                    payload=payload,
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
        self.bytes_received += _on_the_wire(len(sample.payload))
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


def _on_the_wire(payload_bytes: int) -> int:
    return payload_bytes + _HEADER_BYTES * math.ceil(payload_bytes / _PACKET_BYTES)
