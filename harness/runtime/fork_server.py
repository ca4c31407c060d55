"""A process that imports torch once and then forks workers, since timing takes up to 11 workers.

Each worker's parent is a watcher process, which reports its exit code and kills it on request.
"""

import contextlib
import ctypes
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from harness.runtime.torch_import import import_torch
from harness.system import process

FLAG = "--fork-server"  # Makes a worker's command start a server.
_EXIT_CODE = struct.Struct("i")
_PR_SET_PDEATHSIG = 1
_KILL_SECONDS = 60  # A driver can take long to stop a kernel that hangs.


class ForkedChild:
    """Like a `process.Child`. It is killed when `to_watcher` closes, so it never outlives us."""

    def __init__(self, to_watcher: socket.socket) -> None:
        self._to_watcher = to_watcher
        self._returncode: int | None = None

    def wait(self, timeout: float) -> int | None:
        if self._returncode is None and select.select([self._to_watcher], [], [], timeout)[0]:
            try:
                [self._returncode] = _EXIT_CODE.unpack(self._to_watcher.recv(_EXIT_CODE.size))
            except (OSError, struct.error):  # The watcher was killed too, or never started.
                self._returncode = -signal.SIGKILL
        return self._returncode

    def send_kill(self) -> None:
        with contextlib.suppress(OSError):
            self._to_watcher.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        with self._to_watcher:
            self.send_kill()
            self.wait(_KILL_SECONDS)


class ForkServer:
    """The server starts at the first `fork`. Its `command` gets the request socket as stdout."""

    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str], folder: Path | None
    ) -> None:
        self._command, self._variables, self._folder = [*command, FLAG], variables, folder
        self._server: process.Child | None = None
        self._lock, self.is_closed = threading.Lock(), False

    def fork(self, channel: int, output: int) -> ForkedChild:
        """Returns at once. If the server has ended, the child seems to have been killed."""
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            if not self._server:
                self._start()
            with contextlib.suppress(OSError):
                socket.send_fds(self._requests, [b"f"], [channel, output, theirs.fileno()])
        return ForkedChild(ours)

    def close(self) -> None:
        """Stops the server. The workers that it has forked keep running."""
        if self._server and not self.is_closed:
            self._server.kill()
            self._requests.close()
        self.is_closed = True

    def _start(self) -> None:
        self._requests, theirs = socket.socketpair()
        with theirs:
            self._server = process.Child(
                self._command,
                self._variables,
                cwd=self._folder,
                stdout=theirs,
                stderr=subprocess.DEVNULL,  # An ordinary worker will meet any error again.
            )


def serve(descriptor: int) -> None:
    """Returns only in a new worker, where `descriptor` is then that worker's channel."""
    import_torch()
    if len(list(Path("/proc/self/task").iterdir())) > 1:
        sys.exit("a fork would lose a thread, perhaps a GPU driver's")
    channel, output, to_client = given = _fork_on_request(descriptor)
    os.setsid()  # The watcher must survive the server, and the signals that the worker sends.
    if worker := os.fork():
        os.close(channel)
        _watch(worker, socket.socket(fileno=to_client))
    os.setsid()
    # Only the watcher can kill this worker, so the worker must die if the watcher does.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for source, target in ((channel, descriptor), (output, 1), (output, 2)):
        os.dup2(source, target)
    for each in given:
        os.close(each)


def _fork_on_request(descriptor: int) -> list[int]:
    """Returns only in a new process, with the files of its request."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Nobody waits for these processes.
    with socket.socket(fileno=descriptor) as requests:
        while given := socket.recv_fds(requests, 1, 3)[1]:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return given
            for each in given:
                os.close(each)
    sys.exit()


def _watch(worker: int, to_client: socket.socket) -> NoReturn:
    def kill_on_request() -> None:
        with contextlib.suppress(OSError):
            to_client.recv(1)
        os.kill(worker, signal.SIGKILL)

    try:
        threading.Thread(target=kill_on_request).start()
        _, status = os.waitpid(worker, 0)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(worker, signal.SIGKILL)  # Whatever the worker has started.
        to_client.send(_EXIT_CODE.pack(os.waitstatus_to_exitcode(status)))
    finally:
        os._exit(0)
