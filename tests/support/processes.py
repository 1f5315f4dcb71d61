"""Starts servers on loopback for the tests, and ends them."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil

# Below the ports that the system hands out, any of which may be taken before a server has started.
_PORTS = iter(range(20_000, 32_768))
_reservations = []


def free_port():
    """Never the same twice. Holding the UDP port of that number keeps other test runs off it."""
    for port in _PORTS:
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port
    raise AssertionError("No port is free")


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}"
        time.sleep(0.1)
    return result


@contextlib.contextmanager
def serve(command, port, log_path, env=None, **options):
    """Run `command` for the length of the block, once it listens on `port` (None: do not wait)."""
    with open(log_path, "ab") as log:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
            start_new_session=True,
            **options,
        )

    def is_up():
        assert process.poll() is None, f"{command[0]} ended:\n{Path(log_path).read_text()[-3000:]}"
        return port is None or is_listening(port)

    try:
        wait_until(is_up, f"{command[0]} to listen on {port}")
        yield process
    finally:
        _end(process)


def _end(process):
    """Ask the process's group to stop, then end whatever is left of it."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(10)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
