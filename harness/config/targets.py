"""The architectures that a kernel can be built for."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from harness.system.gpus import Gpu, Platform, visible_gpus


class Target(NamedTuple):
    name: str
    platform: Platform
    capability: tuple[int, int] | None = None
    # nvcc's "a" suffix unlocks instructions such as WGMMA, and ties the code to one capability.
    exact: bool = False

    @property
    def on_gpu(self) -> bool:
        return self.platform != "cpu"

    def runs_on(self, gpu: Gpu) -> bool:
        if self.capability is None:
            return gpu.gfx == self.name
        if self.exact:
            return gpu.capability == self.capability
        return gpu.capability[0] == self.capability[0] and gpu.capability >= self.capability

    @property
    def architecture(self) -> str:
        """As nvcc and CMake write it."""
        return self.name.removeprefix("sm") + "a" * self.exact

    def build_variables(self) -> dict[str, str]:
        """They tell torch's and CMake's builds to compile for it alone, with or without a GPU."""
        if self.capability:
            dotted = "{}.{}".format(*self.capability) + "a" * self.exact
            return {"TORCH_CUDA_ARCH_LIST": dotted, "CUDAARCHS": f"{self.architecture}-real"}
        return {"PYTORCH_ROCM_ARCH": self.name} if self.on_gpu else {}

    def gpus(self) -> list[Gpu]:
        """Those of this machine that can run the target."""
        return list(filter(self.runs_on, visible_gpus(self.platform)))

    def gpu(self) -> Gpu | None:
        return next(iter(self.gpus()), None)

    def runs_here(self) -> bool:
        return not self.on_gpu or self.gpu() is not None


TARGETS = {
    target.name: target
    for target in (
        Target("cpu", "cpu"),
        Target("sm80", "cuda", (8, 0)),
        Target("sm86", "cuda", (8, 6)),
        Target("sm89", "cuda", (8, 9)),
        Target("sm90", "cuda", (9, 0), exact=True),
        Target("sm100", "cuda", (10, 0), exact=True),
        Target("sm120", "cuda", (12, 0), exact=True),
        Target("gfx90a", "hip"),
        Target("gfx942", "hip"),
    )
}

if TYPE_CHECKING:
    TargetName = str
else:
    TargetName = Literal[tuple(TARGETS)]
