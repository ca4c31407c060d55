"""AMD's GPUs. This code builds, inspects and emulates kernels, but has never run on an AMD GPU."""

import os
from pathlib import Path

from harness.codes import Code
from harness.errors import UnavailableError
from harness.platforms.base import Gpu, Target
from harness.platforms.code import DeviceKernel
from harness.platforms.emulation import Abandon, Emulator, EmulatorTools
from harness.platforms.gpu_device import GpuPlatform
from harness.platforms.rocm.architectures import EMULATED_TARGETS, ROCM_TARGETS
from harness.platforms.rocm.driver import HipDriver, find_amd_gpus, hip_runtime, hip_version
from harness.platforms.rocm.toolchain import CLANG, ROCM, find_rocm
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

# clang 22 ignores -MD for device code, so these flags go straight to its front end.
_DEVICE_PASS = (
    *("--offload-device-only", "-E", "-Xclang", "-sys-header-deps"),
    *("-Xclang", "-MT", "-Xclang", "device", "-Xclang", "-dependency-file", "-Xclang"),
)


class _RocmPlatform(GpuPlatform):
    driver_type = HipDriver
    torch_backend = "hip"
    visibility_variables = "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
    flush_bytes = 1 << 30
    downloaded_toolchain = "clang and HIP from conda-forge"
    caveat = (
        "kernel-harness has never been run on an AMD GPU. Building, inspecting and emulating for "
        "AMD targets work, but testing and timing on a GPU are untried."
    )
    compilers = {"rocm": ROCM, "clang": CLANG}
    torch_compiler = "hipcc"
    container_options = "--device /dev/kfd --device /dev/dri --group-add video"
    resource_words = {
        "registers": ("VGPRs", ""),
        "scalar_registers": ("SGPRs", ""),
        "spill_bytes": ("spills", " bytes"),
        "scalar_spills": ("spilled SGPRs", ""),
        "stack_bytes": ("scratch", " bytes"),
        "shared_bytes": ("LDS", " bytes"),
        "occupancy": ("occupancy", " waves"),
    }

    def targets(self) -> list[Target]:
        return [Target(name, self, has_emulator=name in EMULATED_TARGETS) for name in ROCM_TARGETS]

    def toolchain(
        self, target: str, toolchains: Toolchains, cuda_headers: bool, pinned: Path | None
    ) -> Toolchain:
        host, rocm = toolchains.host_and("CXX", find_rocm, pinned)
        # g++ supplies the C++ library. conda-forge's clang would look for it under another triple.
        common = f"--target={os.uname().machine}-linux-gnu", "--rocm-path=rocm"
        language = "-x", "hip", f"--offload-arch={target}", "-std=c++17"
        macros = rocm.wave_macros(ROCM_TARGETS[target].simd.lanes)
        # Debug information would otherwise name the sandbox, which differs in every build.
        code = "-O3", "-fPIC", "-fvisibility=hidden", "-fdebug-compilation-dir=."
        portable = host.for_older_runners("-fPIC", "-Qunused-arguments")
        release = [pinned.name] if pinned else []  # Two releases may differ only in their bitcode.
        return Toolchain(
            command=(str(rocm.clang),),
            description=f"clang {rocm.clang_version} with HIP {rocm.hip_version}",
            identity=hash_value([rocm.banner, fingerprint(rocm.clang), host.identity, *release]),
            compile_flags=(*common, *language, *macros, *code),
            link_flags=(*common, "-shared", "-Lrocm/lib", "-lamdhip64", *portable),
            peak_memory=2 * GIB,
            kit=Kit("rocm", rocm.root, ("include",)),
            device_pass=_DEVICE_PASS,
        )

    def build_variables(self, target: str) -> dict[str, str]:
        return {"PYTORCH_ROCM_ARCH": target}

    def triton_target(self, target: str) -> tuple[str, int | str, int]:
        return "hip", target, ROCM_TARGETS[target].simd.lanes

    def disassembler(self, toolchains: Toolchains, is_pinned: bool = False) -> Disassembler:
        rocm = toolchains.once(find_rocm)
        objdump, cxxfilt = map(rocm.clang.with_name, ("llvm-objdump", "llvm-cxxfilt"))
        demangler = [str(cxxfilt)] if cxxfilt.is_file() else gnu_demangler()
        if not objdump.is_file():
            raise UnavailableError(Code.NO_COMPILER, f"{objdump} was not found")
        return Disassembler(objdump, demangler, libraries=rocm.root / "lib")

    def read_kernels(self, library: Path, target: str, tools: Disassembler) -> list[DeviceKernel]:
        from harness.platforms.rocm import disassembly  # Its ELF reader is slow to import.

        return disassembly.read_kernels(library, target, tools)

    def emulator_tools(self, toolchains: Toolchains) -> EmulatorTools:
        from harness.platforms.rocm.emulator.tools import emulator_tools  # Slow to import.

        return emulator_tools(toolchains, self.disassembler(toolchains))

    def open_emulator(self, target: str, tools: EmulatorTools, abandon: Abandon) -> Emulator:
        from harness.platforms.rocm.emulator.runtime import HipEmulator  # Slow to import.

        return HipEmulator(target, tools, abandon)

    def gpus(self) -> list[Gpu]:
        return find_amd_gpus(self)

    def has_driver(self) -> bool:
        return Path("/dev/kfd").exists() and bool(hip_runtime())

    def driver_version(self) -> str:
        return hip_version(hip_runtime())

    def why_torch_is_unfit(self, version: str) -> str | None:
        return None if "rocm" in version else "needs a ROCm build of torch"


PLATFORM = _RocmPlatform()
