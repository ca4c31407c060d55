"""The coordinator's end of a worker. Whatever becomes of the worker comes back as an Outcome."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

import msgspec

from harness.config.targets import Target
from harness.ops.op import Case
from harness.results.checks import Side
from harness.runtime.protocol import Code, Outcome, Prepare, Request, Verify
from harness.system import process
from harness.system.text import one_line

_SET_UP_SECONDS = 600  # Importing torch from a cold network disk can take minutes.
_OUTPUT_BYTES = 4000


class Worker:
    """Starts when first needed, and again after a fault."""

    def __init__(self, gpu_selector: str | None, timeout: float) -> None:
        self._gpu_selector, self._timeout = gpu_selector, timeout
        self._running: contextlib.ExitStack | None = None

    def start(self) -> None:
        """Returns at once, so that two workers can import torch at the same time."""
        if self._running:
            return
        command, variables = process.python("harness.runtime.worker")
        variables |= {"CUDA_VISIBLE_DEVICES": self._gpu_selector or "", "OMP_NUM_THREADS": "1"}
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as stack:
            self._channel = stack.enter_context(Connection(ours.detach()))
            self._output = stack.enter_context(tempfile.TemporaryFile())
            self._child = process.Child(
                [*command, "cuda" if self._gpu_selector else "cpu"],
                stdout=theirs,
                stderr=self._output,
                env=os.environ | variables,
            )
            stack.callback(self._child.kill)
            self._running = stack.pop_all()

    def stop(self) -> None:
        if self._running:
            self._running.close()
            self._running = None

    def verify(self, library: Path, op: str, case: Case) -> Outcome:
        prepared = self.ask(Prepare(op, case), _SET_UP_SECONDS)
        if prepared.code == "ok":
            return self.ask(Verify(str(library)))
        last_words = one_line(prepared.output.strip().rpartition("\n")[2])
        cause = ": ".join(filter(None, (prepared.message, last_words)))
        return Outcome(
            "unavailable", f"the worker could not set up: {cause}", output=prepared.output
        )

    def ask(self, request: Request, timeout: float | None = None) -> Outcome:
        self.start()
        timeout = timeout or self._timeout
        try:
            self._channel.send_bytes(msgspec.msgpack.encode(request))
            if self._channel.poll(timeout):
                outcome = msgspec.msgpack.decode(self._channel.recv_bytes(), type=Outcome)
            else:
                outcome = self._lost("hang", f"no answer in {timeout:g} s")
        except (EOFError, OSError, msgspec.DecodeError):
            outcome = self._lost(*self._ending())
        if outcome.spoils_worker:
            self.stop()
        return outcome

    def _ending(self) -> tuple[Code, str]:
        try:
            returncode = self._child.process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            return "crash", "it stopped answering"
        if returncode in (-signal.SIGKILL, -signal.SIGTERM):
            return "unavailable", "the worker was killed from outside, perhaps for lack of memory"
        return "crash", process.describe_exit(returncode)

    def _lost(self, code: Code, message: str) -> Outcome:
        descriptor = self._output.fileno()
        start = max(0, os.fstat(descriptor).st_size - _OUTPUT_BYTES)
        output = os.pread(descriptor, _OUTPUT_BYTES, start).decode(errors="replace")
        return Outcome(code, message, output=output)


class Workers:
    """One worker for each side and device."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._workers: dict[tuple[Side, str | None], Worker] = {}

    def get(self, side: Side, target: Target) -> Worker:
        gpu = target.gpu()
        key = side, gpu.selector if gpu else None
        return self._workers.setdefault(key, Worker(key[1], self._timeout))

    def close(self) -> None:
        for worker in self._workers.values():
            worker.stop()
