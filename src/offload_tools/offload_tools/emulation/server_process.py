"""A real server in a process of its own, for the demo, the experiments and the tests."""

from __future__ import annotations

import argparse
import os
import signal
import socket
import subprocess
import sys
import threading

from offload_planner.process import run_and_exit
from offload_tools.emulation.relay import LOOPBACK


def free_port() -> int:
    """A UDP port on loopback that nothing is using."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


class ServerProcess:
    """`offload serve` with those flags, on loopback. It cannot outlive this process."""

    def __init__(self, *flags: str, port: int = 0, slowdown: float = 1.0) -> None:
        self.port = port or free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        listen = [] if "--router" in flags else ["--listen", self.address]
        command = [sys.executable, "-m", __spec__.name, str(slowdown), *listen]
        command += ["--log-level", "warning", *flags]
        command += [] if "--cache" in flags else ["--cache-size", "0"]  # it leaves nothing behind
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self._ready = False

    def wait_until_ready(self) -> ServerProcess:
        """Block until it serves. Raises `ChildProcessError` if it could not start."""
        assert self.process.stdout
        if not (self._ready or self.process.stdout.readline()):
            raise ChildProcessError("the planning server could not start")
        self._ready = True
        return self

    def close(self) -> None:
        """Ask it to stop, and wait until it has."""
        if self.process.poll() is None:
            self.process.terminate()
        self.process.communicate()

    def kill(self) -> None:
        """End it at once, as a crash would."""
        self.process.kill()
        self.process.wait()


def _serve() -> None:
    from offload_tools.commands import serve
    from offload_tools.emulation.slowed import SlowedCpu

    def end_with_parent() -> None:
        sys.stdin.buffer.read()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=end_with_parent, daemon=True).start()
    parser = argparse.ArgumentParser()
    serve.add_arguments(parser)
    serve.run(parser.parse_args(sys.argv[2:]), SlowedCpu(float(sys.argv[1])))


if __name__ == "__main__":
    run_and_exit("offload serve", _serve)
