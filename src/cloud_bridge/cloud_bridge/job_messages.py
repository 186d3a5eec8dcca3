"""Jobs and their results as messages. It knows no kind of job but through the registry."""

from __future__ import annotations

import functools
import time
from concurrent.futures import Future
from typing import Any, Literal

import msgspec
import numpy as np

from cloud_bridge import wire
from grid_planner import Cancelled, Planner, PlanningError, TimedOut
from offload_core import jobs
from offload_core.backend import LONGEST_TIMEOUT, Answer, Request
from offload_core.codes import (
    InvalidRequest,
    UnsupportedJob,
    as_planning_error,
    code_of,
    error_for,
)

_PackedArray = tuple[Literal["<f8", "<i8"], tuple[wire.Count, ...], bytes]


def submission(number: int, planner: Planner, request: Request, change: bytes) -> wire.Submit:
    """The message that asks for a request to be run. Raises `TimedOut` if it is already late."""
    if (seconds := min(request.seconds_left, LONGEST_TIMEOUT)) <= 0:
        raise TimedOut("the request's time ran out before it was sent")
    version, job = (planner.grid.content_hash, planner.settings), request.job
    return wire.Submit(number, *version, job.kind, _packed(job), seconds, request.urgent, change)


def request_of(submit: wire.Submit) -> Request:
    """The request in a message. Raises `UnsupportedJob` for a kind that this release lacks."""
    if (kind := jobs.KINDS.get(submit.kind)) is None:
        known = ", ".join(jobs.KINDS)
        raise UnsupportedJob(f"the server cannot run {submit.kind!r} jobs, only {known}")
    return Request(_unpacked(submit.job, kind), time.monotonic() + submit.timeout, submit.urgent)


def reply_to(future: Future[Answer]) -> wire.Done | wire.Failed:
    """The message that tells how a job has ended."""
    try:
        result, search_seconds, queue_seconds, prepared = future.result()
        return wire.Done(_packed(result), search_seconds, queue_seconds, prepared)
    except Exception as error:
        return failure(error)


def failure(error: BaseException) -> wire.Failed:
    """The message that tells of an error."""
    known = as_planning_error(error)
    progress = (known.expanded, known.seconds) if isinstance(known, Cancelled) else (0, 0.0)
    return wire.Failed(code_of(known), str(known)[: wire.LONGEST_ERROR], *progress)


def error_of(failed: wire.Failed) -> PlanningError:
    """The error that a message tells of."""
    error = error_for(failed.code, failed.text)
    if isinstance(error, Cancelled):
        error.expanded, error.seconds = failed.expanded, failed.seconds
    return error


def answer_of(reply: wire.Done | wire.Failed, request: Request) -> Answer:
    """The answer in a reply to that request. Raises the error that it tells of, if any."""
    if isinstance(reply, wire.Failed):
        raise error_of(reply)
    result = _unpacked(reply.result, request.job.result_type)
    if not 0 <= result.expanded <= wire.LARGEST_COUNT:
        raise InvalidRequest(f"a result claims to have expanded {result.expanded} cells")
    return Answer(result, reply.search_seconds, reply.queue_seconds, reply.prepared)


def _packed(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.msgpack.encode(value, enc_hook=_pack_array))


def _unpacked(raw: msgspec.Raw, kind: type) -> Any:
    return wire.checked(_decoder(kind), raw)


@functools.cache
def _decoder(kind: type) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_unpack_array)


def _pack_array(value: Any) -> object:
    if isinstance(value, np.generic):
        return value.item()
    kind = "<f8" if value.dtype.kind == "f" else "<i8"
    return kind, value.shape, value.astype(kind).tobytes()


def _unpack_array(_type: type, packed: object) -> object:
    kind, shape, data = msgspec.convert(packed, _PackedArray)
    return np.frombuffer(data, kind).reshape(shape)
