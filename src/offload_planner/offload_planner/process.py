"""How every command starts and ends: one line for an error, and a prompt exit on a signal."""

from __future__ import annotations

import gc
import logging
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

from cloud_bridge import heap


def run_and_exit(name: str, job: Callable[[], int | None]) -> NoReturn:
    """Run a job that cleans up after itself. Ctrl-C and SIGTERM raise KeyboardInterrupt in it."""
    heap.share_among_threads()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    logging.getLogger("matplotlib").setLevel(logging.WARNING)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    sys.unraisablehook = _on_unraisable
    try:
        status = job() or 0
    except SystemExit as request:
        status = request.code if isinstance(request.code, int) else 1
    except BaseException as error:
        status = _report(name, error)
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # A handshake on a dead link cannot be interrupted, and Python would wait for its thread.
        os._exit(status)


def log_as_a_service(level: str) -> None:
    """Give each line its time and its level, and leave out those under that level."""
    form, dates = "%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"
    logging.basicConfig(
        level=max(getattr(logging, level.upper()), logging.INFO),
        format=form,
        datefmt=dates,
        force=True,
    )
    logging.getLogger("cloud_bridge").setLevel(level.upper())  # Numba's own debugging is a flood


def freeze_garbage_collector() -> None:
    """Keep all that start-up loaded out of collections, which would stall requests for 0.1 s."""
    gc.freeze()


def wait_for_signal(until: Callable[[], bool] = bool) -> None:
    """Block until Ctrl-C or SIGTERM, which for a serving job is no failure, or `until` holds."""
    freeze_garbage_collector()
    try:
        while not until():
            time.sleep(0.25)
    except KeyboardInterrupt:
        return


_CLEAN_UP_SECONDS = 3
_interrupted = _was_signalled = False


def _interrupt(_number: int, _frame: object) -> None:
    # A terminal and `ros2 launch` each send one; the second must not break into the clean-up.
    global _interrupted, _was_signalled
    if not _interrupted:
        _interrupted = _was_signalled = True
        # The compiler can swallow the exception, and nothing else may hold the exit up either.
        signal.signal(signal.SIGALRM, lambda *_: os._exit(128 + signal.SIGINT))
        signal.alarm(_CLEAN_UP_SECONDS)
        raise KeyboardInterrupt


def _on_unraisable(event: sys.UnraisableHookArgs) -> None:
    """An interrupt that lands in a finaliser is lost, so it is raised again a moment later."""
    global _interrupted
    if event.exc_type is KeyboardInterrupt:
        _interrupted = False
        signal.signal(signal.SIGALRM, _interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
    elif not _was_signalled:  # a signal leaves objects half made, and their finalisers then fail
        sys.__unraisablehook__(event)


def _report(name: str, error: BaseException) -> int:
    if _interrupted:
        return 128 + signal.SIGINT
    if isinstance(error, ModuleNotFoundError):
        advice = "after deploy/install, source install/offload.bash in each shell"
        print(f"{name}: {sys.executable} has no module {error.name}; {advice}", file=sys.stderr)
        return 1
    from grid_planner.errors import PlanningError  # late, as it loads Numba

    if isinstance(error, BrokenPipeError):
        return 128 + signal.SIGPIPE
    if isinstance(error, OSError) and error.filename:
        print(f"{name}: {error.filename}: {error.strerror}", file=sys.stderr)
    elif isinstance(error, MemoryError):
        print(f"{name}: out of memory", file=sys.stderr)
    elif isinstance(error, PlanningError | OSError):
        print(f"{name}: {error}", file=sys.stderr)
    else:
        traceback.print_exception(error)
    return 1
