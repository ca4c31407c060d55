"""d = a b"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from harness.ops.op import Axis, Case, Dtype, Operand, Takes, combinations

if TYPE_CHECKING:
    from torch import Tensor

# (m, n, k): one row, a whole tile, just under and over one, skewed, deep, and unaligned.
_EDGES = [
    (1, 64, 8),
    (128, 128, 64),
    (127, 120, 56),
    (129, 264, 72),
    (8, 496, 192),
    (488, 8, 328),
    (24, 40, 2048),
    (33, 17, 65),
]
_TIMED_ON_CPU = [(64, 96, 128), (8, 256, 256)]
_TIMED_ON_GPU = [(128, 4096, 4096), (1024, 2048, 1024), (4096, 4096, 256), (4096, 4096, 4096)]


class Gemm:
    axes: Mapping[str, Axis] = {"dtype": Axis(Dtype)}

    def cases(self, takes: Takes, on_gpu: bool) -> Iterator[Case]:
        timed = _TIMED_ON_GPU if on_gpu else _TIMED_ON_CPU
        for choice in combinations(self.axes, takes):
            for m, n, k in _EDGES + timed:
                params = {**choice, "m": m, "n": n, "k": k}
                yield Case("{dtype}-m{m}-n{n}-k{k}".format(**params), params, (m, n, k) in timed)

    def arguments(self, case: Case) -> dict[str, Operand | int | float]:
        dtype, m, n, k = (case.params[name] for name in ("dtype", "m", "n", "k"))
        return {
            "a": Operand((m, k), dtype),
            "b": Operand((k, n), dtype, transposed=True),
            "d": Operand((m, n), dtype, output=True),
        }

    def reference(self, case: Case, inputs: Mapping[str, "Tensor"]) -> dict[str, "Tensor"]:
        return {"d": inputs["a"] @ inputs["b"]}

    def depth(self, case: Case) -> int:
        return int(case.params["k"])
