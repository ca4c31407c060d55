"""The architectures that a kernel can be built for."""

from typing import NamedTuple

from harness.system.gpus import Gpu, visible_gpus


class Target(NamedTuple):
    name: str
    toolchain: str
    capability: tuple[int, int] | None = None
    # nvcc's "a" suffix unlocks instructions such as WGMMA, and ties the code to one capability.
    exact: bool = False

    @property
    def on_gpu(self) -> bool:
        return self.capability is not None

    def runs_on(self, gpu: Gpu) -> bool:
        if self.capability is None or self.exact:
            return gpu.capability == self.capability
        return gpu.capability[0] == self.capability[0] and gpu.capability >= self.capability

    def gpus(self) -> list[Gpu]:
        """Those of this machine that can run the target."""
        return list(filter(self.runs_on, visible_gpus())) if self.on_gpu else []

    def gpu(self) -> Gpu | None:
        return next(iter(self.gpus()), None)

    def runs_here(self) -> bool:
        return not self.on_gpu or self.gpu() is not None


TARGETS = {
    target.name: target
    for target in (
        Target("cpu", "g++"),
        Target("sm80", "nvcc", (8, 0)),
        Target("sm86", "nvcc", (8, 6)),
        Target("sm89", "nvcc", (8, 9)),
        Target("sm90", "nvcc", (9, 0), exact=True),
        Target("sm100", "nvcc", (10, 0), exact=True),
        Target("sm120", "nvcc", (12, 0), exact=True),
    )
}
