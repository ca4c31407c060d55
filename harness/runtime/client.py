"""The coordinator's handle on a worker. Every failure of the worker is raised as a StoppedError."""

import contextlib
import os
import signal
import socket
import tempfile
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import msgspec

from harness.codes import Code
from harness.platforms.base import Sanitizer
from harness.platforms.emulation import EmulatorTools
from harness.runtime.fork_server import ForkedChild, ForkServer
from harness.runtime.outcome import Outcome, StoppedError
from harness.runtime.protocol import (
    Detach,
    GetReady,
    Load,
    Reply,
    Request,
    StartDevice,
    Time,
)
from harness.system import process
from harness.system.linker import symbol_error
from harness.system.secrets import mask
from harness.system.text import one_line

_START_SECONDS = 300  # Allows for a cold network disk, or a GPU without persistence mode.
_EXIT_SECONDS = 10
_OUTPUT_BYTES = 4000
# The socket is passed as stdout, which the child's watcher does not keep open. The shell moves the
# socket to file 3, so that nothing that a kernel or a sanitizer prints goes into it.
_SOCKET_ON_3 = "/bin/sh", "-c", 'exec "$@" 3>&1 >&2', "sh"


class WorkerCommand(NamedTuple):
    """How one side's workers are started."""

    arguments: list[str]
    variables: Mapping[str, str]
    folder: Path | None = None
    # Extra time that an untimed request gets for JIT compilation. None for compiled kernels.
    jit_seconds: float | None = None
    emulator: EmulatorTools | None = None
    only_load: Load | None = None  # If there is just one thing to load, that begins at once.

    def fork_server(self) -> ForkServer:
        return ForkServer([*_SOCKET_ON_3, *self.arguments], self.variables, self.folder)


class Worker:
    """A worker process. It starts when first needed, and again after a fault."""

    def __init__(self, command: WorkerCommand, sanitizer: Sanitizer | None = None) -> None:
        self._command, self._sanitizer = command, sanitizer
        self.fork_server: ForkServer | None = None  # Is used until it closes or fails.
        self._running: contextlib.ExitStack | None = None
        self._loaded: Load | None = None
        self._is_getting_ready = False  # Whether the reply to GetReady has yet to be read.
        self.has_device = self._has_started = False
        self.cpu_seconds = 0.0  # Of all its loads and launches so far.

    def start_early(self) -> None:
        """Does the part of `start` that needs no device."""
        self._spawn()
        self._send(GetReady(self._is_for_python))
        self._is_getting_ready = True

    def open_device(self) -> None:
        """Does the part of `start` that runs none of the user's code."""
        if not self.has_device:
            self._spawn()
            self._send(StartDevice(self._is_for_python, self._command.emulator))
            self.has_device = True

    def start(self) -> None:
        """Returns at once, so that workers can start at the same time."""
        if self._has_started:
            return
        if self._running and self._child.wait(0) is not None:  # It died while it waited.
            self.stop()
        self.open_device()
        self._has_started = True
        if self._command.only_load:
            self._send(self._command.only_load)

    @property
    def _is_for_python(self) -> bool:
        return self._command.jit_seconds is not None

    def _spawn(self) -> None:
        if self._running:
            return
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as stack:
            self._channel = stack.enter_context(Connection(ours.detach()))
            self._output = stack.enter_context(tempfile.TemporaryFile("a+b"))
            self._child = self._new_child(theirs.fileno(), self._output.fileno())
            stack.callback(self._child.kill)
            self._running = stack.pop_all()

    def _new_child(self, channel: int, output: int) -> process.Child | ForkedChild:
        if self.fork_server and not self.fork_server.is_closed:
            return self.fork_server.fork(channel, output)
        wrapper = self._sanitizer.command if self._sanitizer else []
        return process.Child(
            [*_SOCKET_ON_3, *wrapper, *self._command.arguments],
            stdout=channel,
            stderr=output,
            env=self._command.variables,
            cwd=self._command.folder,
        )

    def send_kill(self) -> None:
        """Does not wait, unlike `stop`, so that several workers can release the GPU at once."""
        if self._running:
            self._child.send_kill()

    def stop(self) -> None:
        if self._running:
            self._running.close()
        self._running = self._loaded = None
        self.has_device = self._has_started = self._is_getting_ready = False

    def load(self, library: Path, function: str, timeout: float) -> None:
        self.start()
        if not self._loaded:
            self._await_start()
            if self._command.only_load:
                self._receive(self._with_jit(timeout))
                self._loaded = self._command.only_load
        if self._loaded != (request := Load(str(library), function)):
            self.ask(request, timeout)
            self._loaded = request

    def detach(self) -> None:
        if self._loaded:
            with contextlib.suppress(StoppedError):
                self.ask(Detach(), _EXIT_SECONDS)

    def ask(self, request: Request, timeout: float) -> Reply:
        self._send(request)
        if not isinstance(request, Time | Detach):
            timeout = self._with_jit(timeout)
        return self._receive(timeout)

    def ask_each(self, requests: Sequence[Request], timeout: float) -> list[Reply]:
        """Sends all the requests at once, so that the worker does not pause between them."""
        for request in requests:
            self._send(request)
        replies, refusals = list[Reply](), list[StoppedError]()
        for _ in requests:
            try:
                replies.append(self._receive(self._with_jit(timeout)))
            except StoppedError as error:
                if not self._running:
                    raise
                refusals.append(error)  # The other replies still have to be read.
        if refusals:
            raise refusals[0]
        return replies

    def _with_jit(self, timeout: float) -> float:
        return timeout + (self._command.jit_seconds or 0)

    def _await_start(self) -> None:
        try:
            if self._is_getting_ready:
                self._receive(_START_SECONDS)
                self._is_getting_ready = False
            self._receive(_START_SECONDS)
        except StoppedError as error:
            # The fork has run none of the user's code, so a second start hides no fault.
            if isinstance(self._child, ForkedChild):
                print("A worker could not be forked, so it imports torch itself.", flush=True)
                self.fork_server = None
                self.start()
                self._await_start()
                return
            output = error.outcome.output
            last_line = one_line(output.strip().rpartition("\n")[2])
            cause = ": ".join(filter(None, (error.outcome.message, last_line)))
            outcome = Outcome(Code.NO_WORKER, f"the worker could not start: {cause}", output=output)
            raise StoppedError(outcome) from None

    def _send(self, request: Request) -> None:
        with contextlib.suppress(OSError):  # If the worker is gone, `_receive` reports the cause.
            self._channel.send_bytes(msgspec.msgpack.encode(request))

    def _receive(self, timeout: float) -> Reply:
        try:
            if not self._channel.poll(timeout):
                raise self._lost(Code.HANG, f"no answer in {timeout:.0f} s")
            reply = msgspec.msgpack.decode(self._channel.recv_bytes(), type=Reply)
        except (EOFError, OSError, msgspec.DecodeError):
            raise self._lost(*self._wait_for_exit()) from None
        if reply.error in (Code.REFUSED, Code.UNTRACED):
            raise StoppedError(Outcome(reply.error, mask(reply.message)))
        if reply.error == Code.UNMODELLED:  # The worker has left, which is no fault of the kernel.
            self.stop()
            raise StoppedError(Outcome(reply.error, reply.message))
        if reply.error:
            if self._sanitizer:  # A sanitizer prints its reports when it exits.
                self._channel.close()
                self._wait_for_exit()
            message = reply.error == Code.LOAD_ERROR and symbol_error(reply.message)
            raise self._lost(reply.error, message or mask(reply.message))
        self.cpu_seconds += reply.cpu_seconds
        return reply

    def _wait_for_exit(self) -> tuple[Code, str]:
        if (returncode := self._child.wait(_EXIT_SECONDS)) is None:
            return Code.CRASH, "the worker stopped answering"
        if returncode in (-signal.SIGKILL, -signal.SIGTERM):
            return Code.NO_WORKER, "the worker was killed from outside, perhaps for lack of memory"
        return Code.CRASH, process.describe_exit(returncode)

    def _lost(self, code: Code, message: str) -> StoppedError:
        """Stops the worker. Returns the error to raise, with the end of the worker's output."""
        descriptor = self._output.fileno()
        # Read twice what is kept, so that a secret that straddles the cut is still masked.
        start = max(0, os.fstat(descriptor).st_size - 2 * _OUTPUT_BYTES)
        tail = os.pread(descriptor, 2 * _OUTPUT_BYTES, start).decode(errors="replace")
        output = mask(tail)[-_OUTPUT_BYTES:]
        self.stop()
        if self._sanitizer and (report := self._sanitizer.report.search(output)):
            message = report[1].strip()
        return StoppedError(Outcome(code, message, output=output, ended_worker=True))


class Implementation(NamedTuple):
    """One side's library, and the workers that run it."""

    library: Path
    function: str  # The name of an op or of an entry point.
    worker: Worker
    memchecker: Worker | None  # None if this machine cannot check memory accesses.
