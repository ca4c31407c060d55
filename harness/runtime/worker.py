"""The worker process: `python -m harness.runtime.worker TARGET`, with a socket as file 3."""

import contextlib
import ctypes
import faulthandler
import functools
import os
import resource
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import msgspec
from msgspec.structs import replace

from harness.codes import Code
from harness.errors import HarnessError
from harness.platforms import HOST, TARGETS
from harness.platforms.base import Action, Device, KernelError, Shared, Target
from harness.platforms.emulation import Abandon, Emulator, Region
from harness.runtime import fork_server, protocol
from harness.runtime.jit_code import FOLDER_VARIABLE, JitCode
from harness.runtime.layout import ALIGNMENT
from harness.runtime.library import Locate, SharedLibrary
from harness.runtime.memory import MemoryMeter
from harness.runtime.protocol import Buffer, Call, MemoryUse, Reply, Request
from harness.runtime.torch_import import import_torch
from harness.system import process
from harness.system.text import one_line

if TYPE_CHECKING:  # `entry` imports torch, which is slow and which a compiled kernel does not need.
    from harness.runtime.entry import PythonFunction

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # Options of glibc's `mallopt`.


@functools.cache
def _load(
    path: str, function: str, on_gpu: bool, emulator: Emulator | None
) -> "SharedLibrary | PythonFunction":
    if emulator:
        emulator.link(path)
    if not path.endswith(".py"):
        return SharedLibrary(path, function)
    from harness.runtime.entry import PythonFunction

    return PythonFunction(path, function, on_gpu)


class Session:
    def __init__(self, target: Target, abandon: Abandon) -> None:
        self._target, self._on_gpu, self._abandon = target, target.needs_gpu, abandon
        self._emulator: Emulator | None = None
        self._arena: Shared | None = None
        folder = os.environ.get(FOLDER_VARIABLE)
        self._jit_code = JitCode(Path(folder)) if folder else None

    def handle(self, request: Request) -> Reply:
        try:
            if not isinstance(request, protocol.Load | protocol.Launch | protocol.LaunchAndCopy):
                return self._do(request) or Reply()
            before, reply = _cpu_seconds(), self._do(request) or Reply()
            return replace(reply, cpu_seconds=_cpu_seconds() - before)
        except KernelError as error:
            return Reply(error.code, one_line(error.message))
        except (MemoryError, OSError) as error:
            return Reply(Code.NO_WORKER, str(error) or "the worker ran out of memory")

    def _do(self, request: Request) -> Reply | None:
        match request:
            case protocol.GetReady(for_python):
                self._target.gpus()  # Starts the driver, which serves one process at a time.
                if for_python:
                    import_torch()
            case protocol.StartDevice(_, tools) if tools:
                self._device: Device = HOST.open_device()
                name, platform = self._target.name, self._target.platform
                self._emulator = platform.open_emulator(name, tools, self._abandon)
            case protocol.StartDevice(for_python):
                if for_python:
                    process.meanwhile(self._target.platform.warm_up, import_torch)
                self._device = self._target.platform.open_device()
                if for_python:
                    from harness.runtime.entry import start_torch

                    start_torch(self._device.stream)
                self._meter = MemoryMeter(self._on_gpu)
            case protocol.Load(library, function):
                path = library if self._emulator else self._target.platform.loadable(library)
                self._library = _load(path, function, self._on_gpu, self._emulator)
                self._library_path = Path(library)
            case protocol.SizeWorkspace(arguments):
                return Reply(workspace_bytes=self._library.workspace_bytes(arguments))
            case protocol.Launch(call, "plain"):
                return self._measure(self._run, call)
            case protocol.LaunchAndCopy():
                return self._launch_and_copy(request)
            case protocol.MeasureGrowth(call, least):
                measure = self._meter.least_growth if least else self._meter.most_growth
                kept = measure(functools.partial(self._run, self._in_place(call)))
                return Reply(memory=MemoryUse(kept=kept))
            case protocol.Launch(call, "fenced"):
                self._run_on_copies(call)
            case protocol.Launch(call, "capture"):
                self._replay = self._device.capture(self._in_place(call))
            case protocol.Launch(_, "replay"):
                self._run(self._replay)
            case protocol.LaunchOnBusyStream(call, seconds):
                self._attach(call.arena)
                memory = range(self._base, self._base + call.workspace[1])
                self._device.launch_when_busy(functools.partial(self._on, call), memory, seconds)
            case protocol.Emulate(call, schedule, watch) if self._emulator:
                launch = self._in_place(call)
                return Reply(
                    hazards=self._emulator.run(launch, self._regions(call), schedule, watch)
                )
            case protocol.Detach():
                self._detach()
            case protocol.PrepareTiming(call, (start, end), core):
                if self._on_gpu:
                    _set_affinity({core})
                else:
                    _keep_freed_memory()
                self._core, self._timed = core, self._in_place(call)
                self._flush = range(self._base + start, self._base + end)
                self._run(self._timed)
            case protocol.Time(launches):
                # Move to the core, but do not stay pinned: the kernel's threads would be too.
                if not self._on_gpu:
                    _set_affinity(_set_affinity({self._core}))
                turn = self._device.time(self._timed, launches, self._flush)
                self._deliver()
                return Reply(turn=turn)
            case protocol.ListKernels():
                return Reply(kernels=self._device.kernels(self._timed))
        return None

    def _measure(self, run: Callable[[Action], None], call: Call) -> Reply:
        used = self._meter.of_one_call(functools.partial(run, self._in_place(call)))
        if self._jit_code:
            self._jit_code.keep(self._library_path, call)
        return Reply(memory=used)

    def _launch_and_copy(self, request: protocol.LaunchAndCopy) -> Reply:
        """The barriers keep the copies apart from the kernel's work, whatever stream that is on."""
        self._attach(request.call.arena)
        device, operands, size = self._device, self._base, request.size
        if request.is_first:
            device.copy(operands + request.spare, operands, size)
            device.barrier()
        # A Python function's results can be delivered only after a wait.
        is_compiled = isinstance(self._library, SharedLibrary)
        reply = self._measure(self._queue if is_compiled else self._run, request.call)
        device.barrier()
        device.copy(operands + request.copy, operands, size)
        device.write_word(operands + request.copy - protocol.STAMP_BYTES, request.stamp)
        device.copy(operands, operands + request.spare, size)
        device.barrier()
        return reply

    def _queue(self, launch: Action) -> None:
        try:
            launch()
        except KernelError:  # Even a call that is refused may have started something.
            self._device.synchronize()
            raise

    def _run(self, launch: Action) -> None:
        self._queue(launch)
        self._device.synchronize()
        self._deliver()

    def _deliver(self) -> None:
        if not isinstance(self._library, SharedLibrary) and self._library.deliver():
            self._device.synchronize()

    def _bind(self, call: Call, locate: Locate) -> Action:
        if isinstance(self._library, SharedLibrary):
            return self._library.bind(call.arguments, call.workspace, locate, self._device.stream)
        return self._library.bind(call, locate)

    def _on(self, call: Call, stream: int) -> None:
        """Launches on another stream than usual, and does not wait."""
        if isinstance(self._library, SharedLibrary):
            self._library.bind(call.arguments, call.workspace, self._base.__add__, stream)()
            return
        with self._library.launching_on(stream):
            self._library.bind(call, self._base.__add__)()
            self._library.deliver()

    def _in_place(self, call: Call) -> Action:
        self._attach(call.arena)
        return self._bind(call, self._base.__add__)

    def _regions(self, call: Call) -> list[Region]:
        named = zip(call.names, call.arguments, strict=True)
        spans = {name: (each.start, each.end) for name, each in named if isinstance(each, Buffer)}
        written = *call.outputs, "its workspace"
        return [
            Region(name, self._base + start, end - start, is_input=name not in written)
            for name, (start, end) in (spans | {"its workspace": call.workspace}).items()
        ]

    def _run_on_copies(self, call: Call) -> None:
        self._attach(call.arena)
        self._device.free_all()
        spans = [(arg.start, arg.end) for arg in call.arguments if isinstance(arg, Buffer)]
        copies, addresses = [], {}
        for start, end in (*spans, call.workspace):
            skew = start % ALIGNMENT  # The copy is as misaligned as the original.
            addresses[start] = self._device.allocate(skew + end - start) + skew
            self._device.copy(addresses[start], self._base + start, end - start)
            copies.append((self._base + start, addresses[start], end - start))
        self._device.synchronize()
        self._run(self._bind(call, addresses.__getitem__))
        for original, copy, size in copies:
            self._device.copy(original, copy, size)
        self._device.synchronize()
        self._device.free_all()

    def _attach(self, arena: Shared) -> None:
        if arena != self._arena:
            self._detach()
            self._base, self._arena = self._device.attach(arena), arena

    def _detach(self) -> None:
        self._device.detach()
        self._arena = None


def _cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _set_affinity(cores: set[int]) -> set[int]:
    """Restricts this process to `cores`. Returns the cores that were allowed before."""
    before = os.sched_getaffinity(0)
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, cores)
    return before


def _keep_freed_memory() -> None:
    """Stops glibc from returning a call's temporary buffers to the system.

    glibc does so only in some workers, and the page faults then make their calls much slower.
    """
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_TRIM_THRESHOLD, 1 << 30)
        set_option(_M_MMAP_THRESHOLD, 32 << 20)  # The most that glibc would raise it to by itself.


def main() -> None:
    if fork_server.FLAG in sys.argv:
        sys.argv.remove(fork_server.FLAG)
        fork_server.serve(3)
    channel = Connection(3)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()

    def abandon(error: HarnessError) -> NoReturn:
        channel.send_bytes(msgspec.msgpack.encode(Reply(error.code, one_line(error.message))))
        os._exit(0)

    session = Session(TARGETS[sys.argv[1]], abandon)
    requests = msgspec.msgpack.Decoder(Request)
    while True:
        try:
            request = requests.decode(channel.recv_bytes())
        except EOFError:
            return
        channel.send_bytes(msgspec.msgpack.encode(reply := session.handle(request)))
        if reply.error and isinstance(request, protocol.StartDevice):
            return  # Exit, so that a queued Load does not run the user's code without a device.


if __name__ == "__main__":
    main()
