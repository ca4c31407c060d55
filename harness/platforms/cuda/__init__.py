"""NVIDIA's GPUs."""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from harness.platforms.base import Gpu, Sanitizer
from harness.platforms.code import DeviceKernel
from harness.platforms.cuda.architectures import CUDA_TARGETS
from harness.platforms.cuda.driver import CudaDriver, driver_version, find_nvidia_gpus, read_state
from harness.platforms.cuda.releases import CUDA
from harness.platforms.cuda.toolchain import (
    WHEELS_VERSION,
    download_readers,
    find_cuda,
    find_readers,
    require_suitable_glibc,
    require_working,
)
from harness.platforms.gpu_device import GpuPlatform
from harness.platforms.launches import StandInRuntime
from harness.platforms.toolchain import (
    GIB,
    Disassembler,
    Kit,
    Toolchain,
    Toolchains,
    fingerprint,
    gnu_demangler,
)
from harness.system.files import hash_value

# Without padding, an overrun might land in the next allocation and go unnoticed.
_SANITIZER_OPTIONS = (
    "--tool memcheck --padding 4096 --report-api-errors no --show-backtrace no "
    "--print-limit 2 --launch-timeout 300"
)
# Such as "Invalid __global__ read of size 16 bytes".
_BAD_ACCESS = re.compile(r"^=+ ((?:Invalid|Out-of-range|Misaligned|Illegal) .*)", re.MULTILINE)


class _CudaPlatform(GpuPlatform):
    target_names = tuple(CUDA_TARGETS)
    driver_type = CudaDriver
    driver_version = staticmethod(driver_version)
    gpu_state = staticmethod(read_state)
    torch_backend = "cuda"
    visibility_variables = ("CUDA_VISIBLE_DEVICES",)
    # The driver creates and destroys a context three times as fast with one work queue, not eight.
    one_stream_variables = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    flush_bytes = 256 << 20
    downloaded_toolchain = f"nvcc {WHEELS_VERSION} from NVIDIA's wheels"
    compilers = {"cuda": CUDA}
    torch_compiler = "nvcc"
    container_options = "--gpus all"
    has_dry_run = True
    resource_words = {
        "registers": ("registers", ""),
        "spill_bytes": ("spills", " bytes"),
        "stack_bytes": ("stack", " bytes"),
        "shared_bytes": ("shared memory", " bytes"),
        "occupancy": ("occupancy", " warps"),
    }

    def toolchain(
        self, target: str, toolchains: Toolchains, cuda_headers: bool, pinned: Path | None
    ) -> Toolchain:
        host, cuda = toolchains.host_and("NVCC_CCBIN", find_cuda, pinned)
        (require_working if pinned else require_suitable_glibc)(cuda, host)
        runtime = ["-Lcuda/lib"] if cuda.from_wheels else []
        number = CUDA_TARGETS[target].number
        generate = f"-gencode=arch=compute_{number},code=sm_{number}"
        programs = [fingerprint(path) for path in (cuda.nvcc, *cuda.back_ends)]
        release = [pinned.name] if pinned else []  # Two releases may differ only in the runtime.
        return Toolchain(
            command=(str(cuda.nvcc),),
            description=f"nvcc {cuda.version} with {host.description}",
            identity=hash_value([cuda.version, programs, host.identity, *release]),
            compile_flags=("-std=c++17", "-O3", generate, "-Xcompiler=-fPIC,-fvisibility=hidden"),
            link_flags=("-shared", generate, *runtime, *host.for_older_runners("-Xcompiler=-fPIC")),
            peak_memory=7 * GIB // 2,  # An sm90 GEMM peaks at 3.4 GB.
            kit=Kit("cuda", cuda.root, cuda.include),
            quote=lambda value: value.replace(",", r"\,"),  # nvcc splits its options at commas.
        )

    def warm_up(self) -> None:
        CudaDriver()  # Makes the primary context, which all threads share.

    def build_variables(self, target: str) -> dict[str, str]:
        architecture = CUDA_TARGETS[target]
        dotted = "{}.{}".format(*architecture.capability) + architecture.suffix
        return {"TORCH_CUDA_ARCH_LIST": dotted, "CUDAARCHS": f"{architecture.number}-real"}

    def triton_target(self, target: str) -> tuple[str, int | str, int]:
        return "cuda", int(target.removeprefix("sm")), 32

    def cute_variables(self, target: str) -> dict[str, str]:
        return {"CUTE_DSL_ARCH": f"sm_{CUDA_TARGETS[target].number}"}

    def disassembler(self, toolchains: Toolchains, is_pinned: bool = False) -> Disassembler:
        folder = toolchains.once(download_readers if is_pinned else find_readers)
        return Disassembler(folder / "nvdisasm", gnu_demangler())

    def read_kernels(self, library: Path, target: str, tools: Disassembler) -> list[DeviceKernel]:
        from harness.platforms.cuda import disassembly  # Its ELF reader is slow to import.

        return disassembly.read_kernels(library, target, tools)

    def stand_in(
        self,
        target: str,
        library: Path,
        kernels: Mapping[str, DeviceKernel],
        give_up: Callable[[str], NoReturn],
    ) -> StandInRuntime:
        from harness.platforms.cuda.stand_in import CudaStandIn  # Slow to import.

        return CudaStandIn(CUDA_TARGETS[target], library, kernels, give_up)

    def gpus(self) -> list[Gpu]:
        return find_nvidia_gpus(self)

    def has_driver(self) -> bool:
        return Path("/dev/nvidiactl").exists()

    def why_torch_is_unfit(self, version: str) -> str | None:
        return "needs a CUDA build of torch" if re.search(r"\+(cpu|rocm)", version) else None

    def sanitizer(self) -> Sanitizer | None:
        home = os.environ.get("CUDA_HOME") or "/usr/local/cuda"
        program = shutil.which("compute-sanitizer") or shutil.which(f"{home}/bin/compute-sanitizer")
        return Sanitizer([program, *_SANITIZER_OPTIONS.split()], _BAD_ACCESS) if program else None


PLATFORM = _CudaPlatform()
